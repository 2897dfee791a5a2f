"""Variants of a layer that keep its weights as the file stores them."""

from dataclasses import replace

import numpy as np

from glfuse.faults import weighted
from glfuse.ir import ops
from glfuse.ir.groups import ungrouped
from glfuse.ir.layout import LANES, divide_up, with_size
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.rule import Site, floats, rule

_UNROUNDED = "it runs in floats; the CPU rounds its input to 8 bits, now perhaps in finer steps"
_MOST_REPEATED = 1 << 20  # multiply-adds that are worth repeating, to keep the CPU's numbers
# By the slot of each constant: the axis that becomes the last of the result.
_CHANNEL_AXES = {"EMBEDDING_LOOKUP": {1: 1}, "FULLY_CONNECTED": {1: 0, 2: 0}, "GATHER": {0: 1}}


def _has_activation(operator: FileOperator) -> bool:
    return bool(getattr(operator.options, "fusedActivationFunction", 0))


def _activated(site: Site, x: Tensor) -> Tensor:
    """By the operator's activation, as an operator of its own."""
    return site.emit_like(site.output, site.operator.parts[-1].op, [x], x.shape)


@rule(Stored, "made its activation an operator of its own", cures=[weighted.ACTIVATION_IGNORED])
def separate_activation(site: Site, stored: Stored) -> Tensor:
    return _activated(site, site.emit_stored(stored.with_options(fusedActivationFunction=0)))


@rule(ops.Convolution, "wrote its groups out as one convolution", cures=[weighted.GROUPS_IGNORED])
def ungroup(site: Site, op: ops.Convolution) -> Tensor | None:
    x, stored = site.x, site.stored
    if not stored or x.shape[3] == op.weights.shape[3]:
        return None
    if x.dtype == np.uint8:
        is_pointwise = op.window.size == op.window.stride == (1, 1)
        return _groups_as_pixels(site, stored, op) if is_pointwise else None
    site.needs_finite(x)  # 0 times an infinity of another group is NaN
    values, old = ungrouped(op.weights, x.shape[3]), stored.operator.inputs[1]
    weights = floats(values)
    if old and old.scales is not None:  # with float weights, the CPU would no longer round an input
        steps = np.rint(values.T / np.where(old.scales, old.scales, 1)).T
        weights = replace(Tensor.constant(steps.astype(np.int8), old.name), scales=old.scales)
    elif x.quantization:
        return None
    return site.emit_stored(stored.with_operands({1: weights}))


def _groups_as_pixels(site: Site, stored: Stored, op: ops.Convolution) -> Tensor:
    """Keeps uint8 weights as they are stored: all of them are applied to every group."""
    (batch, height, width, inputs), (channels, _, _, depth) = site.x.shape, op.weights.shape
    groups = inputs // depth
    pixels = site.reshape(site.x, (batch, height, width * groups, depth))
    shape = with_size(pixels.shape, 3, channels)
    products = site.emit_stored(stored.with_operands({0: pixels}), shape)
    products = site.reshape(products, (batch, height, width, groups * channels))
    size = channels // groups
    site.description = "ran it on each group as a pixel, and picked the group's own channels"
    return site.concat(
        [site.take(products, 3, n * (channels + size), size) for n in range(groups)], 3
    )


@rule(ops.Convolution, cures=[weighted.STRIDE_IGNORED])
def stride_as_slice(site: Site, op: ops.Convolution) -> Tensor:
    assert site.stored
    x, shape = site.x, site.output.shape
    stored = site.stored.with_options(strideH=1, strideW=1)
    subsampling = ops.Slice((0,) * 4, (1, *op.window.stride, 1))
    # The CPU quantizes a float input by its range, which leaving out pixels may change.
    if not x.quantization and site.output.size * x.shape[3] < _MOST_REPEATED:
        site.description = "moved its stride into a STRIDED_SLICE after it"
        return site.emit(subsampling, [site.emit_stored(stored, (*x.shape[:3], shape[3]))], shape)
    site.description = "moved its stride into a STRIDED_SLICE before it"
    site.condition = None if x.quantization else _UNROUNDED
    pixels = site.emit(subsampling, [x], with_size(shape, 3, x.shape[3]))
    return site.emit_stored(stored.with_operands({0: pixels}))


@rule(Stored, "moved its bias into an ADD", cures=[weighted.RUNTIME_OPERAND_BIAS])
def add_bias_afterwards(site: Site, stored: Stored) -> Tensor | None:
    operator, bias = stored.operator, stored.operator.inputs[2]
    if site.output.quantization or bias is None:
        return None
    if operator.origin.name == "FULLY_CONNECTED":
        stored = replace(stored, operator=replace(operator, inputs=operator.inputs[:2]))
    else:  # the CPU's convolutions insist on one
        stored = stored.with_operands({2: floats(np.zeros(bias.shape))})
    if _has_activation(operator):
        stored = stored.with_options(fusedActivationFunction=0)
    total = site.elementwise("add", site.emit_stored(stored), bias)
    return _activated(site, total) if _has_activation(operator) else total


@rule(
    Stored,
    "stored the constants that were unpacked or computed for it",
    cures=[
        weighted.DEQUANTIZED_CONSTANT_SHAPE,
        weighted.RUNTIME_OPERAND_BIAS,
        weighted.SPARSE_WEIGHTS_LOST,
    ],
)
def store_constants(site: Site, stored: Stored) -> Tensor | None:
    """The operators that made them go with their last reader."""
    model = site.around.model
    assert model
    unpacked = {
        x for operator in model.file_operators if not operator.parts for x in operator.outputs
    }
    slots = enumerate(stored.operator.inputs)
    dense = {slot: replace(x, index=None) for slot, x in slots if x and x in unpacked}
    return site.emit_stored(stored.with_operands(dense)) if dense else None


@rule(Stored, "split it by its output channels", cures=[weighted.WEIGHTS_TOO_LARGE])
def split_by_channels(site: Site, stored: Stored) -> Tensor | None:
    operator, shape = stored.operator, site.output.shape
    axes = _CHANNEL_AXES[operator.origin.name]
    operands = {slot: x for slot, x in enumerate(operator.inputs) if x and slot in axes}
    picks_channels = operator.origin.name == "GATHER" and operator.options.axis != 0
    is_matrix = operands[min(axes)].rank == 2 and all(x.data is not None for x in operands.values())
    assert site.around.hazard
    width = LANES * divide_up(shape[-1], LANES * (site.around.hazard.excess + 1))
    if picks_channels or not is_matrix or width >= shape[-1]:
        return None

    def piece(channels: range) -> Tensor:
        parts = {
            slot: floats(np.take(np.asarray(x.data), channels, axes[slot]))
            for slot, x in operands.items()
        }
        return site.emit_stored(stored.with_operands(parts), (*shape[:-1], len(channels)))

    starts = range(0, shape[-1], width)
    pieces = [piece(range(shape[-1])[start : start + width]) for start in starts]
    return site.concat(pieces, len(shape) - 1)


RULES = (
    separate_activation,
    ungroup,
    stride_as_slice,
    store_constants,
    add_bias_afterwards,
    split_by_channels,
)

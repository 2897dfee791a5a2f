"""Beside a large offset a half float has no digits left, so it is taken off first or left out."""

import numpy as np

from glfuse.faults.precision import FP16_OVERFLOW, FP16_ROUNDING
from glfuse.ir import ops
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.module.operators import Stored
from glfuse.reference.kinds import function_of
from glfuse.rewriting.rule import Site, floats, rule
from glfuse.rewriting.rules.stable.matching import (
    Mean,
    as_mean,
    folded_centring,
    is_one,
    is_same,
    squared_in,
    unrepeated,
    without_factors,
)

_LAYERS = "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"
_BIAS = 2  # its slot in each


def _true_mean(site: Site, x: Tensor) -> Mean | None:
    mean = as_mean(site, x)
    return mean if mean.axes and is_one(mean.gain) else None


@rule(
    ops.Elementwise,
    "took the mean off before squaring",
    cures=[FP16_ROUNDING, FP16_OVERFLOW],
)
def centred_variance(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "subtract" or (centre := squared_in(site, site.node.inputs[1])) is None:
        return None
    power, mean = _true_mean(site, site.x), _true_mean(site, centre)
    if not (power and mean) or (power.axes, power.x.shape) != (mean.axes, mean.x.shape):
        return None
    x = squared_in(site, power.x)
    if x is None or not is_same(site, x, mean.x) or site.output.size != centre.size:
        return None
    deviations = site.elementwise("subtract", mean.x, site.reshape(centre, mean.shape))
    return mean.reduced(site, site.elementwise("square", deviations))


@rule(ops.Elementwise, "took the mean off before the values are scaled", cures=[FP16_ROUNDING])
def centred_first(site: Site, op: ops.Elementwise) -> Tensor | None:
    if (folded := folded_centring(site)) is None:
        return None
    centred = site.elementwise("subtract", folded.x, folded.mean)
    return site.elementwise("add", site.elementwise("mul", centred, folded.gain), folded.offset)


def _offset_of(node: Operator) -> tuple[Tensor, Array] | None:
    """If it adds a constant to a tensor of its own shape: those two."""
    function = function_of(node.op)
    orders = {"add": (node.inputs, node.inputs[::-1]), "subtract": (node.inputs,)}
    for x, constant in orders.get(function or "", ()):
        if constant.data is not None and x.data is None and x.shape == node.output.shape:
            values = np.asarray(constant.data, np.float64)
            return x, values if function == "add" else -values
    return None


def _layer_of(site: Site, x: Tensor) -> tuple[FileOperator, Array] | None:
    """The layer that writes `x` with no activation, and its bias."""
    operators = site.around.model.file_operators if site.around.model else ()
    layer = next((operator for operator in operators if x in operator.outputs), None)
    if not (layer and layer.origin.name in _LAYERS and len(layer.parts) == 1):
        return None
    bias = (*layer.inputs, None)[_BIAS]
    is_plain = bias is not None and bias.data is not None and bias.dtype == x.dtype == FLOAT32
    return (layer, np.asarray(bias.data, np.float64)) if bias and is_plain else None


def _with_bias(site: Site, layer: FileOperator, bias: Array) -> Tensor:
    return site.emit_stored(Stored(layer).with_operands({_BIAS: floats(bias.ravel())}))


@rule(ops.Elementwise, "joined its constant with the offset before it", cures=[FP16_ROUNDING])
def joined_offsets(site: Site, op: ops.Elementwise) -> Tensor | None:
    if (last := _offset_of(site.node)) is None:
        return None
    x, gain = without_factors(site, last[0])
    offset, source = last[1] / gain, site.float_source(x)
    if x.shape != site.output.shape or len(site.around.readers[x]) > 1 or source is None:
        return None
    if first := _offset_of(source):
        joined = site.elementwise("add", first[0], floats(first[1] + offset))
    elif site.operator.parts[1:]:  # its activation would be taken for the layer's
        return None
    elif (found := _layer_of(site, x)) and offset.size in (1, *offset.shape[-1:]):
        joined = _with_bias(site, found[0], found[1] + offset.ravel())
    else:
        return None
    return joined if gain == 1 else site.elementwise("mul", joined, gain)


def _ignored_axes(site: Site, x: Tensor) -> set[int]:
    """The axes along which no reader of `x` can tell an offset that does not vary."""
    axes, waiting = set(range(x.rank)), [x]
    while waiting:
        if (tensor := waiting.pop()) in site.around.outputs:
            return set()
        for reader in site.around.readers[tensor]:
            if isinstance(reader.op, ops.Softmax) and tensor is x:
                axes &= {x.rank - 1}
            elif mean := _centring(site, reader, x):
                axes &= set(mean.axes)
            elif _leads_to_mean(reader):
                waiting.append(reader.output)
            else:
                return set()
    return axes


def _leads_to_mean(node: Operator) -> bool:
    is_scaling = function_of(node.op) in ("mul", "div") and node.inputs[1].data is not None
    return is_scaling or isinstance(node.op, ops.Reduce | ops.Reshape | ops.Tile)


def _centring(site: Site, node: Operator, x: Tensor) -> Mean | None:
    if function_of(node.op) not in ("subtract", "squared_diff") or node.inputs[0] is not x:
        return None
    if node.output.shape != x.shape:
        return None
    centre = unrepeated(site, node.inputs[1])
    mean = _true_mean(site, centre)
    return mean if mean and mean.x is x and mean.broadcasts_as(centre, x.shape) else None


@rule(
    Stored,
    "left out the offset that the next operators take off",
    cures=[FP16_ROUNDING],
)
def offset_left_out(site: Site, stored: Stored) -> Tensor | None:
    result, parts = site.output, stored.operator.parts
    layer, added = _layer_of(site, result), _offset_of(parts[0]) if len(parts) == 1 else None
    if (found := layer or added) is None or result.dtype != FLOAT32:
        return None
    offset = found[1].reshape((1,) * (result.rank - found[1].ndim) + found[1].shape)
    if not (axes := tuple(_ignored_axes(site, result))) or not np.isfinite(offset).all():
        return None
    rest = offset - offset.mean(axes, keepdims=True)
    if 2 * np.abs(rest).max() >= np.abs(offset).max():
        return None
    if layer:
        return _with_bias(site, layer[0], rest)
    assert added
    return site.elementwise("add", added[0], floats(rest))


RULES = (centred_variance, centred_first, offset_left_out, joined_offsets)

"""A copy of a tensor keeps an engine from merging the operators on either side of it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glfuse.faults import fusion, normalizing, padding, weighted
from glfuse.faults.lanes import SPARE_LANES
from glfuse.faults.outputs import OUTPUT_DISPLACED
from glfuse.ir import ops
from glfuse.ir.layout import LANES, with_size
from glfuse.ir.tensor import Tensor
from glfuse.module.operators import Builtin, Stored
from glfuse.module.tables import options
from glfuse.rewriting.export.builtins import whole_numbers
from glfuse.rewriting.rule import Rule, Site, floats, rule

_MOST_JOINED = 15  # with the output, the 16 buffers of a device


def _copy(site: Site, x: Tensor) -> Tensor:
    """Subtracts 0. A MUL by 1 would be folded into a neighbouring convolution, and be gone."""
    zero = Tensor.constant(np.zeros((), x.value_dtype))
    return site.emit_like(x, ops.Elementwise("subtract"), [x, zero], x.shape)


def _tiled_once(site: Site, x: Tensor) -> Tensor:
    """A copy that `gl` and `drift` make lane by lane, so that its spare lanes are zeros."""
    return site.emit(ops.Tile(), [x], x.shape)


@rule(
    Stored,
    "put a copy before it",
    cures=[
        fusion.ADD_MERGED_INTO_EXTREMUM,
        fusion.INPLACE_REDECLARATION,
        padding.PAD_MERGED_INTO_POOL,
    ],
)
def copy_before(site: Site, stored: Stored) -> Tensor:
    return site.emit_stored(stored.with_operands({0: _copy(site, site.x)}))


@rule(Stored, "gave its second operand a copy of its own", cures=[weighted.MATMUL_SAME_OPERAND])
def copy_second_operand(site: Site, stored: Stored) -> Tensor:
    return site.emit_stored(stored.with_operands({1: _copy(site, site.node.inputs[1])}))


@rule(
    Stored,
    "put a copy after it",
    cures=[
        fusion.DUPLICATE_INPUT,
        weighted.SCALE_FOLDED_WRONGLY,
        normalizing.NORM_OPERANDS_CONFUSED,
        normalizing.VARIANCE_IN_ONE_PASS,
    ],
)
def copy_after(site: Site, stored: Stored) -> Tensor:
    return _copy(site, site.emit_stored(stored))


@rule(
    Stored,
    "gave the model output a copy of its own",
    cures=[fusion.OUTPUT_FUSED_AWAY, OUTPUT_DISPLACED],
)
def copy_output(site: Site, stored: Stored) -> list[Tensor] | None:
    hazard, outputs = site.around.hazard, site.node.outputs
    assert hazard
    shared = [tensor for tensor in outputs if tensor in site.around.outputs]
    on_gpu = () if shared else hazard.readers or hazard.pattern
    if on_gpu:  # it is an output only of the GPU's part
        shared, site.description = [site.output], "gave the tensor that the CPU reads a copy"
    if not shared:
        return None
    inner = [replace(tensor, name=f"{tensor.name}/read", index=None) for tensor in outputs]
    site.nodes.append(stored.with_outputs(*inner).node())
    results = []
    for old, new in zip(outputs, inner, strict=True):
        if old in shared:
            site.divert(old, new, lambda reader: not on_gpu or reader in on_gpu)
        results.append(_copy(site, new) if old in shared else new)
    return results


@rule(ops.Concat, cures=[fusion.TOO_MANY_BUFFERS])
def concat_in_stages(site: Site, op: ops.Concat) -> Tensor | None:
    pieces, hazard = site.node.inputs, site.around.hazard
    if not (hazard and hazard.origin == site.operator.origin and pieces[2:]):
        return None
    count = min(len(pieces) - 1, _MOST_JOINED)
    shape = with_size(site.output.shape, op.axis, sum(x.shape[op.axis] for x in pieces[:count]))
    site.description = f"joined its first {count} operands beforehand"
    return site.again([site.again(pieces[:count], shape), *pieces[count:]], site.output.shape)


@rule(
    Stored,
    "split the shader after it, with a copy that is not fused",
    cures=[fusion.TOO_MANY_BUFFERS],
)
def split_shader(site: Site, stored: Stored) -> Tensor:
    """The copy reads its input itself, so that the input cannot be fused away."""
    x = site.emit_stored(stored)
    if x.rank != 4:
        return _tiled_once(site, x)
    return site.emit_like(x, ops.Pool("mean", ops.Window()), [x], x.shape)


def _clearing_lanes(clear: Callable[[Site, Tensor], Tensor | None]) -> Rule:
    """The operator, and all later readers of its operands, read copies that `clear` makes."""

    @rule(Stored, "cleared the spare lanes of its input", cures=[SPARE_LANES])
    def with_cleared_lanes(site: Site, stored: Stored) -> Tensor | None:
        origin, cleared = site.operator.origin, {}
        for x in dict.fromkeys(site.node.inputs):
            if x.data is None and x.layout.channels % LANES:
                if (copy := clear(site, x)) is None:
                    return None
                cleared[x] = copy
                site.divert(x, copy, lambda reader: reader > origin)
        slots = enumerate(site.operator.inputs)
        operands = {slot: cleared[x] for slot, x in slots if x in cleared}
        return site.emit_stored(stored.with_operands(operands)) if cleared else None

    return with_cleared_lanes


def _times_ones(site: Site, x: Tensor) -> Tensor | None:
    """A per-channel constant has zeros in its spare lanes, which clears any finite value."""
    hazard = site.around.hazard
    assert hazard
    if not math.isfinite(hazard.spare_value) or x.layout.channels == 1:  # a scalar has no zeros
        return None
    return site.emit_like(x, ops.Elementwise("mul"), [x, floats(np.ones(x.shape[-1]))], x.shape)


def _sliced_whole(site: Site, x: Tensor) -> Tensor | None:
    """A slice writes zeros into its spare lanes. A step over the one batch item keeps it alive."""
    if x.shape[:1] != (1,):
        return None
    # The delegate slices only from rank 3, and drops these two reshapes.
    whole = x if x.rank >= 3 else site.reshape(x, (1, 1, x.size))
    bounds = (0,) * whole.rank, whole.shape, with_size((1,) * whole.rank, 0, 2)
    op = Builtin("STRIDED_SLICE", options("StridedSlice"))
    sliced = site.emit_like(x, op, [whole, *map(whole_numbers, bounds)], whole.shape)
    return site.reshape(sliced, x.shape)


def _reshaped_twice(site: Site, x: Tensor) -> Tensor | None:
    """A RESHAPE that changes the channels writes zeros there, where an engine keeps both."""
    flat = (1, 1, 1, x.size) if x.shape[-1] == 1 else (1, 1, x.size, 1)
    return site.reshape(site.reshape(x, flat), x.shape) if x.size > 1 else None


RULES = (
    copy_before,
    copy_second_operand,
    copy_after,
    copy_output,
    concat_in_stages,
    split_shader,
    *map(_clearing_lanes, (_times_ones, _tiled_once, _sliced_whole, _reshaped_twice)),
)

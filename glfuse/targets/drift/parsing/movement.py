"""The other operators that only ML Drift has, or that it reads in a way of its own."""

from glfuse.faults import axes
from glfuse.faults.padding import INTEGER_PAD, PAD_AXES_SHIFTED
from glfuse.ir import ops
from glfuse.ir.fault import Effect
from glfuse.ir.layout import LANES
from glfuse.ir.tensor import Tensor
from glfuse.targets.planner.operations import Opaque
from glfuse.targets.planner.parsing import movement
from glfuse.targets.planner.parsing.context import ParseContext, Parsers

PARSERS = parses = Parsers()


@parses("BITCAST", "EMBEDDING_LOOKUP", "ONE_HOT")
def _plain(context: ParseContext) -> None:
    name = context.origin.name
    context.emit_as_in_file("bit_cast" if name == "BITCAST" else name.lower())


@parses("MIRROR_PAD", "PAD", "PADV2")
def _pad(context: ParseContext) -> None:
    movement.pad(context)
    old, new = context.in_file(0).shape, context.operator.outputs[0].shape
    if len(new) == 4 and old[0] == 1 < new[0]:
        context.hazard(PAD_AXES_SHIFTED, f"pads {list(old)} along the wrong axes")
    x = context.in_file(0)
    if x.value_dtype.kind != "f" and context.origin.name != "MIRROR_PAD":
        context.hazard(INTEGER_PAD, f"pads {x.dtype} values, and does not compile", Effect.FAILED)


@parses("CUMSUM")
def _cumulative_sum(context: ParseContext) -> None:
    context.emit("cumsum", None, [context.operand(0)])
    movement.note_negative_axes(context)
    x, op = context.in_file(0), context.op
    if not isinstance(op, ops.CumulativeSum):
        return
    if op.axis == 0 and (x.shape[0] > 1) == (x.rank < 4):
        words = f"does not sum along the first axis of {list(x.shape)}"
        context.hazard(axes.FIRST_AXIS_AS_BATCH, words)
    if op.exclusive or op.reverse:
        context.hazard(axes.CUMSUM_FLAGS_IGNORED, "sums from the front, and includes each element")


@parses("REVERSE_V2")
def _reverse(context: ParseContext) -> None:
    x, rank = context.operand(0), context.in_file(0).rank
    context.emit("reverse", None, [x])
    channels = x.shape[3]
    if channels > 1 and channels % LANES and {-1, rank - 1} & set(context.integers(1)):
        context.hazard(axes.REVERSED_CHANNELS, f"reverses {channels} channels")


@parses("TOPK_V2")
def _top_k(context: ParseContext) -> None:
    x, results = context.operand(0), [context.maps[tensor] for tensor in context.operator.outputs]
    if context.in_file(0).rank > 1:
        context.add("top_k", Opaque(), [x], results)
        return
    rows = [context.scratch("top_k", (1, 1, 1, result.size)) for result in results]
    context.add("top_k", Opaque(), [_as_channels(context, 0)], rows)
    for row, result in zip(rows, results, strict=True):
        context.add("reshape", ops.Reshape(), [row], [result])


@parses("GATHER")
def _gather(context: ParseContext) -> None:
    context.emit("gather", None, [context.operand(0), _as_channels(context, 1)])


@parses("DYNAMIC_UPDATE_SLICE")
def _update(context: ParseContext) -> None:
    context.emit("dynamic_update_slice", None, [*context.operands()[:2], _as_channels(context, 2)])


def _as_channels(context: ParseContext, position: int) -> Tensor:
    """A vector lies along the batch, and these kernels read it along the channels."""
    x = context.operand(position)
    return (
        x if context.is_stored(context.in_file(position)) else context.reshape(x, (1, 1, 1, x.size))
    )

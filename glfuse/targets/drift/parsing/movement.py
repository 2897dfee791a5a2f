"""Operators that move elements, and the others that become one plain operation."""

from glfuse.faults import axes
from glfuse.faults.padding import PAD_AXES_SHIFTED
from glfuse.ir import ops
from glfuse.ir.fault import Effect
from glfuse.ir.layout import LANES, with_size
from glfuse.ir.tensor import Tensor
from glfuse.targets.drift.operations import Opaque, Split, UnmergedPad
from glfuse.targets.drift.parsing.context import ParseContext, parses
from glfuse.targets.gl.parsing import spread

_PLAIN = {
    "BITCAST": "bit_cast",
    "DEPTH_TO_SPACE": "depth_to_space",
    "EMBEDDING_LOOKUP": "embedding_lookup",
    "MaxUnpooling2D": "max_unpooling",
    "ONE_HOT": "one_hot",
    "Resampler": "resampler",
    "SPACE_TO_DEPTH": "space_to_depth",
    "TILE": "tile",
}


@parses(*_PLAIN)
def _plain(context: ParseContext) -> None:
    results = [context.maps[tensor] for tensor in context.operator.outputs]
    context.add(_PLAIN[context.operator.origin.name], Opaque(), context.runtime_operands, results)


@parses("SOFTMAX")
def _softmax(context: ParseContext) -> None:
    context.emit("softmax", None, [context.operand(0)])
    if (x := context.in_file(0)).rank == 1 and x.size > 1:
        context.hazard(axes.FIRST_AXIS_AS_BATCH, "takes each element of a vector on its own")


@parses("CUMSUM")
def _cumulative_sum(context: ParseContext) -> None:
    context.emit("cumsum", None, [context.operand(0)])
    _note_negative_axes(context)
    x, op = context.in_file(0), context.op
    if not isinstance(op, ops.CumulativeSum):
        return
    if op.axis == 0 and (x.shape[0] > 1) == (x.rank < 4):
        words = f"does not sum along the first axis of {list(x.shape)}"
        context.hazard(axes.FIRST_AXIS_AS_BATCH, words)
    if op.exclusive or op.reverse:
        context.hazard(axes.CUMSUM_FLAGS_IGNORED, "sums from the front, and includes each element")


def _note_negative_axes(context: ParseContext) -> None:
    if any(axis < 0 for axis in context.integers(1)):
        context.hazard(axes.NEGATIVE_AXIS, "counts an axis from the end", Effect.FAILED)


@parses("REVERSE_V2")
def _reverse(context: ParseContext) -> None:
    x, rank = context.operand(0), context.in_file(0).rank
    context.emit("reverse", None, [x])
    channels = x.shape[3]
    if channels > 1 and channels % LANES and {-1, rank - 1} & set(context.integers(1)):
        context.hazard(axes.REVERSED_CHANNELS, f"reverses {channels} channels")


@parses("RESHAPE")
def _reshape(context: ParseContext) -> None:
    context.reshape(context.operand(0))


@parses("TRANSPOSE")
def _transpose(context: ParseContext) -> None:
    order, rank = context.integers(1), context.in_file(0).rank
    moved = {_axis_in_bhwc(n, rank): _axis_in_bhwc(axis, rank) for n, axis in enumerate(order)}
    op = ops.Transpose(tuple(moved.get(axis, axis) for axis in range(4)))
    context.emit("transpose", op, [context.operand(0)])
    _note_negative_axes(context)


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


@parses("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(context: ParseContext) -> None:
    context.emit("resize", context.op, [context.operand(0)])


@parses("SLICE", "STRIDED_SLICE")
def _slice(context: ParseContext) -> None:
    op = context.op
    if isinstance(op, ops.Slice):
        op = ops.Slice(spread(op.start, 0), spread(op.step, 1))
    context.emit("strided_slice", op, [context.operand(0)])


@parses("MIRROR_PAD", "PAD", "PADV2")
def _pad(context: ParseContext) -> None:
    old, new, op = context.in_file(0).shape, context.operator.outputs[0].shape, context.op
    if not isinstance(op, ops.Pad):
        op = None
    elif len(new) < 4:
        op = UnmergedPad(op.value)
    context.emit("pad", op, [context.operand(0)])
    if (len(new) == 3 and new[0] > 1) or (len(new) == 4 and old[0] == 1 < new[0]):
        context.hazard(PAD_AXES_SHIFTED, f"pads {list(old)} along the wrong axes")


@parses("CONCATENATION")
def _concatenation(context: ParseContext) -> None:
    pieces: list[Tensor] = []
    for x in context.operands():
        is_repeat = x in pieces
        pieces.append(
            context.emit("copy", ops.Elementwise("copy"), [x], x.shape) if is_repeat else x
        )
    shape = context.result.shape
    axis = next((axis for axis in range(4) if pieces[0].shape[axis] != shape[axis]), 0)
    context.emit("concat", ops.Concat(axis), pieces)
    context.activate()


def _axis_in_bhwc(axis: int, rank: int) -> int:
    return spread(tuple(range(rank)), -1).index(axis % rank)


@parses("PACK")
def _pack(context: ParseContext) -> None:
    if len(context.operator.inputs) == 1:
        _reshape(context)
        return
    axis = _axis_in_bhwc(context.option("axis"), context.operator.outputs[0].rank)
    shape = with_size(context.result.shape, axis, 1)
    pieces = [x if x.shape == shape else context.reshape(x, shape) for x in context.operands()]
    context.emit("concat", ops.Concat(axis), pieces)


@parses("SPLIT", "SPLIT_V")
def _split(context: ParseContext) -> None:
    x = context.operand(int(context.operator.origin.name == "SPLIT"))  # its axis comes first
    if len(context.operator.outputs) == 1:
        context.reshape(x)
    else:
        context.add("split", Split(), [x], (context.maps[t] for t in context.operator.outputs))


@parses("UNPACK")
def _unpack(context: ParseContext) -> None:
    x, results = context.operand(0), [context.maps[tensor] for tensor in context.operator.outputs]
    if len(results) == 1:
        _reshape(context)
        return
    shape = with_size(x.shape, _axis_in_bhwc(context.option("axis"), context.in_file(0).rank), 1)
    pieces = [
        result if result.shape == shape else context.scratch("piece", shape) for result in results
    ]
    context.add("split", Split(), [x], pieces)
    for piece, result in zip(pieces, results, strict=True):
        if piece is not result:
            context.add("reshape", ops.Reshape(), [piece], [result])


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

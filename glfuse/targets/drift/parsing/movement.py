"""Operators that move elements, and the others that become one plain operation."""

from glfuse.ir import ops
from glfuse.ir.layout import with_size
from glfuse.ir.tensor import Tensor
from glfuse.targets.drift.operations import Opaque, Split
from glfuse.targets.drift.parsing.context import ParseContext, parses
from glfuse.targets.gl.parsing import spread

_PLAIN = {
    "BITCAST": "bit_cast",
    "CUMSUM": "cumsum",
    "DEPTH_TO_SPACE": "depth_to_space",
    "EMBEDDING_LOOKUP": "embedding_lookup",
    "MaxUnpooling2D": "max_unpooling",
    "ONE_HOT": "one_hot",
    "Resampler": "resampler",
    "REVERSE_V2": "reverse",
    "SOFTMAX": "softmax",
    "SPACE_TO_DEPTH": "space_to_depth",
    "TILE": "tile",
}


@parses(*_PLAIN)
def _plain(context: ParseContext) -> None:
    results = [context.maps[tensor] for tensor in context.operator.outputs]
    context.add(_PLAIN[context.operator.origin.name], Opaque(), context.runtime_operands, results)


@parses("RESHAPE")
def _reshape(context: ParseContext) -> None:
    context.reshape(context.operand(0))


@parses("TRANSPOSE")
def _transpose(context: ParseContext) -> None:
    order, rank = context.in_file(1).data, context.in_file(0).rank
    assert order is not None
    moved = {_axis_in_bhwc(n, rank): _axis_in_bhwc(int(axis), rank) for n, axis in enumerate(order)}
    op = ops.Transpose(tuple(moved.get(axis, axis) for axis in range(4)))
    context.emit("transpose", op, [context.operand(0)])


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
    """No rewrite looks at the value of the border. At rank 3, it takes the batch for padded."""
    is_map = context.in_file(0).rank == 4 and isinstance(context.op, ops.Pad)
    op = ops.Pad(context.op.before, context.op.mode) if is_map else None
    context.emit("pad", op, [context.operand(0)])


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

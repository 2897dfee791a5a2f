"""Operators that move elements, and the others that become one plain operation."""

from dataclasses import replace

from glfuse.faults import axes
from glfuse.faults.padding import PAD_AXES_SHIFTED
from glfuse.ir import ops
from glfuse.ir.fault import Effect
from glfuse.ir.layout import with_size
from glfuse.ir.tensor import Tensor
from glfuse.targets.gl.parsing import spread
from glfuse.targets.planner.operations import Split, UnmergedPad
from glfuse.targets.planner.parsing.context import ParseContext, Parsers

PARSERS = parses = Parsers()

_PLAIN = {
    "DEPTH_TO_SPACE": "depth_to_space",
    "MaxUnpooling2D": "max_unpooling",
    "Resampler": "resampler",
    "SPACE_TO_DEPTH": "space_to_depth",
    "TILE": "tile",
}


@parses(*_PLAIN)
def _plain(context: ParseContext) -> None:
    context.emit_as_in_file(_PLAIN[context.origin.name])


@parses("SOFTMAX")
def _softmax(context: ParseContext) -> None:
    context.emit("softmax", ops.Softmax(), [context.operand(0)])
    if (x := context.in_file(0)).rank == 1 and x.size > 1:
        context.hazard(axes.FIRST_AXIS_AS_BATCH, "takes each element of a vector on its own")


def note_negative_axes(context: ParseContext) -> None:
    if any(axis < 0 for axis in context.integers(1)):
        context.hazard(axes.NEGATIVE_AXIS, "counts an axis from the end", Effect.NO_START)


@parses("RESHAPE")
def _reshape(context: ParseContext) -> None:
    context.reshape(context.operand(0))


@parses("TRANSPOSE")
def _transpose(context: ParseContext) -> None:
    order, rank = context.integers(1), context.in_file(0).rank
    moved = {axis_in_bhwc(n, rank): axis_in_bhwc(axis, rank) for n, axis in enumerate(order)}
    op = ops.Transpose(tuple(moved.get(axis, axis) for axis in range(4)))
    context.emit("transpose", op, [context.operand(0)])
    note_negative_axes(context)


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
def pad(context: ParseContext) -> None:
    old, new, op = context.in_file(0).shape, context.operator.outputs[0].shape, context.op
    is_shifted = len(new) == 3 and new[0] > 1
    if not isinstance(op, ops.Pad):
        op = None
    elif is_shifted:  # it pads the batch by 1, and the height by what was meant for the batch
        op = UnmergedPad(ops.Pad((1, *op.before), value=op.value))
    elif len(new) < 4:
        op = UnmergedPad(replace(op, before=spread(op.before, 0)))
    context.emit("pad", op, [context.operand(0)])
    if is_shifted:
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


def axis_in_bhwc(axis: int, rank: int) -> int:
    return spread(tuple(range(rank)), -1).index(axis % rank)


@parses("PACK")
def _pack(context: ParseContext) -> None:
    if len(context.operator.inputs) == 1:
        _reshape(context)
        return
    axis = axis_in_bhwc(context.option("axis"), context.operator.outputs[0].rank)
    shape = with_size(context.result.shape, axis, 1)
    pieces = [x if x.shape == shape else context.reshape(x, shape) for x in context.operands()]
    context.emit("concat", ops.Concat(axis), pieces)


@parses("SPLIT", "SPLIT_V")
def _split(context: ParseContext) -> None:
    data, axis = (1, 0) if context.origin.name == "SPLIT" else (0, 2)
    x = context.operand(data)
    if len(context.operator.outputs) == 1:
        context.reshape(x)
    else:
        op = Split(axis_in_bhwc(context.integers(axis)[0], context.in_file(data).rank))
        context.add("split", op, [x], (context.maps[t] for t in context.operator.outputs))


@parses("UNPACK")
def _unpack(context: ParseContext) -> None:
    x, results = context.operand(0), [context.maps[tensor] for tensor in context.operator.outputs]
    if len(results) == 1:
        _reshape(context)
        return
    axis = axis_in_bhwc(context.option("axis"), context.in_file(0).rank)
    shape = with_size(x.shape, axis, 1)
    pieces = [
        result if result.shape == shape else context.scratch("piece", shape) for result in results
    ]
    context.add("split", Split(axis), [x], pieces)
    for piece, result in zip(pieces, results, strict=True):
        if piece is not result:
            context.add("reshape", ops.Reshape(), [piece], [result])

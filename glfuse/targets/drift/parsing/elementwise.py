"""Functions of several operands, which ML Drift lines up as broadcasting does, or nearly."""

from glfuse.faults.axes import FIRST_AXIS_AS_BATCH
from glfuse.faults.operators import POW_NEGATIVE_BASE
from glfuse.ir import ops
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor
from glfuse.targets.planner.parsing import elementwise
from glfuse.targets.planner.parsing.context import ParseContext, Parsers
from glfuse.targets.planner.parsing.elementwise import BINARY, aligned, holding

PARSERS = parses = Parsers()
parses("CEIL", "LOGICAL_NOT", "ROUND")(elementwise.unary)


@parses(*BINARY)
def _binary(context: ParseContext) -> None:
    label, a, b = elementwise.label_of(context), context.in_file(0), context.in_file(1)
    if context.is_stored(a) or context.is_stored(b):
        _with_constant(context, label, is_first=context.is_stored(a))
    elif a is b:
        elementwise.with_itself(context, label)
    else:
        _of_two_tensors(context, label, *((b, a) if _goes_second(label, a, b) else (a, b)))
    context.activate()
    if label == "pow" and b.data is not None:
        _note_exponent(context, b.data)


def _goes_second(label: str, a: Tensor, b: Tensor) -> bool:
    """The larger operand of a sum or a product comes first; of two alike, the file's second."""
    (*sides, channels), (*other_sides, other_channels) = aligned(a.shape), aligned(b.shape)
    fits_within = all(x <= y for x, y in zip(sides, other_sides, strict=True))
    return label in ("add", "mul") and fits_within and channels == other_channels


def _of_two_tensors(context: ParseContext, label: str, a: Tensor, b: Tensor) -> None:
    op = ops.Elementwise(label)
    if a.rank == b.rank:
        context.emit(label, op, [context.maps[a], context.maps[b]])
        return
    operands = [context.reshape(context.maps[x], aligned(x.shape)) for x in (a, b)]
    context.reshape(context.emit(label, op, operands, aligned(context.operator.outputs[0].shape)))


def _with_constant(context: ParseContext, label: str, is_first: bool) -> None:
    position, constant_position = int(is_first), int(not is_first)
    x, constant = context.operand(position), context.in_file(constant_position)
    assert constant.data is not None
    if constant.data.dtype.kind != "f" and constant.size > 1:
        context.emit(label, ops.Elementwise(label), [x, context.operand(constant_position)])
    else:
        context.emit(label, holding(label, constant, is_first), [x])
    _note_alignment(context, context.in_file(position), constant)


def _note_alignment(context: ParseContext, x: Tensor, constant: Tensor) -> None:
    """The first axis of a computed tensor is always the batch; that of a constant, at rank 4."""
    shape = context.operator.outputs[0].shape
    if constant.size == 1:
        return
    is_taken_for_batch = x.rank < len(shape) and x.shape[:1] > (1,)
    spans_first_axis = constant.rank == len(shape) and constant.shape[0] > 1
    if is_taken_for_batch or (spans_first_axis and (len(shape) < 4 or x.shape[:1] != shape[:1])):
        words = f"does not line up its constant {list(constant.shape)} with {list(x.shape)}"
        context.hazard(FIRST_AXIS_AS_BATCH, words)


def _note_exponent(context: ParseContext, exponent: Array) -> None:
    """It multiplies out the second and third power; a fraction has no real result anywhere."""
    is_multiplied = exponent.size == 1 and exponent.item() in (2, 3)
    if not is_multiplied and (exponent % 1 == 0).any():
        context.hazard(POW_NEGATIVE_BASE, "has no result for a base below 0")


@parses("SELECT", "SELECT_V2")
def _select(context: ParseContext) -> None:
    context.emit("select_v2", None, context.operands()[:3])

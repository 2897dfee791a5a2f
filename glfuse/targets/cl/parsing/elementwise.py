"""Functions of single elements, as the OpenCL back end reads them."""

from collections.abc import Sequence
from functools import partial

from glfuse.faults.axes import FIRST_AXIS_AS_BATCH
from glfuse.faults.broadcasting import OPERAND_NOT_REPEATED
from glfuse.faults.operators import GELU_APPROXIMATION_IGNORED
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.fault import Effect
from glfuse.ir.layout import LANES, divide_up
from glfuse.ir.tensor import Tensor
from glfuse.targets.cl.parsing.reading import Reading
from glfuse.targets.gl.parsing import spread
from glfuse.targets.planner.operations import Opaque
from glfuse.targets.planner.parsing import elementwise
from glfuse.targets.planner.parsing.context import ParseContext, Parsers
from glfuse.targets.planner.parsing.elementwise import BINARY, aligned, holding

PARSERS = parses = Parsers()
parses("RELU_0_TO_1")(elementwise.unary)


@parses("GELU")
def _gelu(context: ParseContext) -> None:
    context.emit("gelu", ops.Elementwise("gelu"), [context.operand(0)])
    if context.option("approximate"):
        context.hazard(GELU_APPROXIMATION_IGNORED, "is exact, and does not approximate by tanh")


@parses("LEAKY_RELU")
def _leaky_relu(context: ParseContext) -> None:
    slope = context.option("alpha")
    op = ops.Elementwise("leaky_relu", {"alpha": min(max(slope, 0.0), 1.0)})
    context.emit("relu", op, [context.operand(0)])
    elementwise.note_slope(context)


@parses(*BINARY)
def _binary(context: ParseContext) -> None:
    label, a, b = elementwise.label_of(context), context.in_file(0), context.in_file(1)
    if a is b:
        elementwise.with_itself(context, label)
    elif context.is_stored(a) or context.is_stored(b):
        _with_constant(context, label, is_first=context.is_stored(a))
    else:
        _of_two_tensors(context, label, *((b, a) if _goes_second(label, a, b) else (a, b)))
    context.activate()


def _goes_second(label: str, a: Tensor, b: Tensor) -> bool:
    (_, height, width, channels), other = spread(a.shape, 1), spread(b.shape, 1)
    fits_within = height <= other[1] and width <= other[2] and channels == other[3]
    return label in ("add", "mul") and fits_within


def _reading(context: ParseContext, x: Tensor) -> Reading:
    held = aligned(x.shape) if context.is_stored(x) else spread(x.shape, 1)
    return Reading.plain(x.shape, held, context.operator.outputs[0].shape)


def _with_constant(context: ParseContext, label: str, is_first: bool) -> None:
    x, constant = context.in_file(int(is_first)), context.in_file(int(not is_first))
    reading, of_constant = _reading(context, x), _reading(context, constant).repeating_ones()
    is_linkable = label == "add" or reading.held == reading.grid
    readings = [reading if is_linkable else reading.repeating_others(), of_constant]
    op = holding(label, constant, is_first)
    misread = Opaque(partial(_misread_constant, op, readings), is_linkable)
    context.emit(label, op if all(r.is_right for r in readings) else misread, [context.maps[x]])
    _note_readings(context, readings, is_linkable)


def _misread_constant(
    op: ops.WithConstant, readings: Sequence[Reading], builder: Builder, x: Tensor
) -> list[Tensor]:
    order = -1 if op.constant_first else 1
    operands = x, Tensor.constant(op.constant.astype(x.value_dtype))
    return _misread(op.function, readings[::order], builder, *operands[::order])


def _misread(
    function: str, readings: Sequence[Reading], builder: Builder, *operands: Tensor
) -> list[Tensor]:
    read = (reading.of(builder, x) for reading, x in zip(readings, operands, strict=True))
    return [builder.elementwise(function, *read)]


def _of_two_tensors(context: ParseContext, label: str, a: Tensor, b: Tensor) -> None:
    first, second = _reading(context, a), _reading(context, b)
    if label == "add" and second.held[3] not in (1, first.held[3]):
        readings, is_linkable = [first, second], first.held[3] == first.grid[3]
    elif label == "add" or first.held == first.grid:
        readings, is_linkable = [first, second.repeating_ones()], True
    else:
        readings, is_linkable = [first.repeating_others(), second.repeating_others()], False
    op: ops.Op = ops.Elementwise(label)
    if not all(reading.is_right for reading in readings):
        op = Opaque(partial(_misread, label, readings), is_linkable)
    context.emit(label, op, [context.maps[a], context.maps[b]])
    _note_readings(context, readings, is_linkable)


def _note_readings(
    context: ParseContext, readings: Sequence[Reading], runs_over_result: bool
) -> None:
    """A kernel that `runs_over_result` has only the coordinates that its result has."""
    wrong = [reading for reading in readings if not reading.is_right]
    if not wrong:
        return
    effect = Effect.BROKEN_MEMORY if any(r.overruns for r in wrong) else Effect.WRONG_NUMBERS
    shape, result = list(wrong[0].shape), list(wrong[0].result)
    with_batch = [reading for reading in readings if reading.held[0] > reading.grid[0] == 1]
    if runs_over_result and with_batch:
        shape = list(with_batch[0].shape)
        words = f"takes {shape} for a batch, which {result} lacks, so its kernel does not compile"
        context.hazard(FIRST_AXIS_AS_BATCH, words, Effect.NO_START)
    elif all(reading.repeating_ones().is_right for reading in wrong):
        context.hazard(OPERAND_NOT_REPEATED, f"does not repeat {shape} to {result}", effect)
    else:
        context.hazard(FIRST_AXIS_AS_BATCH, f"does not line up {shape} with {result}", effect)


@parses("SELECT", "SELECT_V2")
def _select(context: ParseContext) -> None:
    operands = [context.in_file(position) for position in range(3)]
    readings = [_reading(context, x).repeating_ones() for x in operands]
    held, grid = readings[0].held, readings[0].grid
    if operands[0].size > 1:  # it compares the slices, so 1 channel is not repeated to 2, 3 or 4
        has_rows = divide_up(held[3], LANES) != divide_up(grid[3], LANES)
        repeated = readings[0].repeated - {3} | ({3} if has_rows else set())
        readings[0] = readings[0]._replace(repeated=repeated)
    op: ops.Op = Opaque(context.as_in_file(operands))
    if not all(reading.is_right for reading in readings):
        op = Opaque(partial(_misread, "select", readings))
    context.emit("select_v2", op, context.operands())
    _note_readings(context, readings, runs_over_result=True)

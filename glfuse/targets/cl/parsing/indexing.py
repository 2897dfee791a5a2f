"""Operators that work along an axis or by indices, as the OpenCL back end reads them."""

from glfuse.faults import axes
from glfuse.faults.broadcasting import ONE_HOT_FIRST_INDEX
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.fault import Effect
from glfuse.ir.layout import LANES
from glfuse.ir.tensor import Tensor
from glfuse.targets.planner.operations import Opaque, fitted
from glfuse.targets.planner.parsing import movement
from glfuse.targets.planner.parsing.context import ParseContext, Parsers

PARSERS = parses = Parsers()


@parses("CUMSUM")
def _cumulative_sum(context: ParseContext) -> None:
    """Quirk: it counts the axis as if the tensor were lined up with the last axes of a map."""
    x, (given,), op = context.in_file(0), context.integers(1), context.op
    axis = given + 4 - x.rank
    plain = ops.CumulativeSum(max(axis, 0), exclusive=False, reverse=False)
    context.emit("cumsum", plain, [context.operand(0)])
    if not isinstance(op, ops.CumulativeSum):
        return
    is_right = axis == movement.axis_in_bhwc(given, x.rank)
    is_idle = x.shape[given] == context.result.shape[max(axis, 0)] == 1
    fault = axes.NEGATIVE_AXIS if given < 0 else axes.FIRST_AXIS_AS_BATCH
    if axis < 0 or (axis == 0 and x.shape[0] == 1):
        context.hazard(fault, f"has no kernel for axis {given} of {list(x.shape)}", Effect.NO_START)
    elif not (is_right or is_idle):
        context.hazard(fault, f"does not sum along axis {given} of {list(x.shape)}")
    elif op.exclusive or op.reverse:
        context.hazard(axes.CUMSUM_FLAGS_IGNORED, "sums from the front, and includes each element")


@parses("GATHER")
def _gather(context: ParseContext) -> None:
    context.emit_as_in_file("gather")
    x, result = context.in_file(0), context.operator.outputs[0]
    if (indices := context.in_file(1)).size == 1 and not context.is_stored(indices):
        return  # such a tensor has no batch axis, so the place that it is read at is ignored
    axis = movement.axis_in_bhwc(context.option("axis"), x.rank)
    if axis == 3 and result.shape[-1] % LANES:
        words = f"reads past its {result.shape[-1]} indices, and follows whatever lies there"
        context.hazard(axes.INDICES_OVERRUN, words, Effect.NO_START)
    elif axis == 0 and x.shape[0] == result.shape[0] == 1:
        words = "has no kernel for a first axis of 1"
        context.hazard(axes.FIRST_AXIS_AS_BATCH, words, Effect.NO_START)


@parses("ONE_HOT")
def _one_hot(context: ParseContext) -> None:
    indices = context.in_file(0)
    right, shape = context.as_in_file([indices]), context.operand(0).shape

    def from_first_index(builder: Builder, x: Tensor) -> list[Tensor]:
        first = fitted(builder, x, (shape[0], 1, 1, 1))
        return [*right(builder, builder.emit(ops.Tile(), [first], shape))]

    has_rows = indices.size > shape[0]
    context.emit("one_hot", Opaque(from_first_index if has_rows else right), [context.operand(0)])
    if has_rows:
        context.hazard(ONE_HOT_FIRST_INDEX, f"takes the first of {list(indices.shape)} for all")

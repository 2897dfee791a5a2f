"""Where ML Drift goes wrong when it runs a known group of operators as one kernel."""

from collections.abc import Iterator, Sequence

from glfuse.drift.wiring import Wiring, hazard, main_op, runtime_inputs
from glfuse.faults.fusion import ADD_MERGED_INTO_EXTREMUM, OUTPUT_FUSED_AWAY
from glfuse.ir import ops
from glfuse.ir.fault import Hazard
from glfuse.ir.model import FileOperator


def merged_extrema(wiring: Wiring) -> Iterator[Hazard]:
    for add in wiring.operators:
        group = _reduced_sum(wiring, add)
        if group and (last := group[-1]).origin.name in ("REDUCE_MAX", "REDUCE_MIN"):
            message = f"{last.origin} takes over {add.origin}, and starts from one operand alone"
            yield hazard(ADD_MERGED_INTO_EXTREMUM, last, message, group)


def lost_within_groups(wiring: Wiring) -> Iterator[Hazard]:
    for first in wiring.operators:
        group = _reduced_sum(wiring, first) or _mish(wiring, first) or _normalization(wiring, first)
        for inner in group[:-1]:
            if wiring.model.graph.is_output(output := inner.outputs[0]):
                message = (
                    f"{first.origin} to {group[-1].origin} run as one kernel, "
                    f"so nothing writes {output.name!r}"
                )
                yield hazard(OUTPUT_FUSED_AWAY, inner, message, group)


def _reduced_sum(wiring: Wiring, add: FileOperator) -> list[FileOperator]:
    """An ADD of two tensors of one shape, and the way to the reduction that alone reads it."""
    if add.origin.name != "ADD" or not _is_plain(add):
        return []
    operands, result = set(runtime_inputs(add)), add.outputs[0]
    if len(operands) != 2 or any(x.size != result.size for x in operands):
        return []
    way = wiring.way_on(result)
    return [add, *way] if way and _reduces(way[-1]) else []


def _reduces(operator: FileOperator) -> bool:
    op = main_op(operator)
    if isinstance(op, ops.Pool) and op.function == "mean":  # of a whole map, it is run as a MEAN
        sides = operator.parts[0].inputs[0].shape[1:3]
        return op.window.size == sides and not op.window.is_padded
    names = ("MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM")
    return operator.origin.name in names


def _mish(wiring: Wiring, first: FileOperator) -> list[FileOperator]:
    group = _chain(wiring, first, ("EXP", "ADD", "LOG", "TANH", "MUL"))
    is_mish = group and _scalar_of(group[1]) == 1 and first.inputs[0] in group[-1].inputs
    return group if is_mish else []


def _normalization(wiring: Wiring, first: FileOperator) -> list[FileOperator]:
    """d * rsqrt(mean(square(d)) + epsilon), where d is a tensor less the mean of its channels."""
    head = _chain(wiring, first, ("MEAN", "SUB"))
    if not head or head[1].inputs != (first.inputs[0], first.outputs[0]):
        return []
    if len(readers := wiring.readers[head[1].outputs[0]]) != 2:
        return []
    rest = _chain(wiring, readers[0], ("SQUARE", "MEAN", "ADD", "RSQRT", "MUL"))
    if not rest or rest[-1] is not readers[1] or _scalar_of(rest[2]) is None:
        return []
    return head + rest if _is_over_channels(first) and _is_over_channels(rest[1]) else []


def _chain(wiring: Wiring, first: FileOperator, names: Sequence[str]) -> list[FileOperator]:
    """Operators of these names from `first` on, each the only reader of the one before."""
    chain: list[FileOperator] = []
    operator: FileOperator | None = first
    for name in names:
        if operator is None or operator.origin.name != name or (chain and not _is_plain(chain[-1])):
            return []
        chain.append(operator)
        operator = wiring.only_reader(operator.outputs[0])
    return chain


def _is_plain(operator: FileOperator) -> bool:
    """An activation, or a rounding to steps, would stand between it and its reader."""
    return len(operator.parts) == 1 and not operator.outputs[0].quantization


def _scalar_of(operator: FileOperator) -> float | None:
    constants = (t.data for t in operator.inputs if t and t.data is not None and t.size == 1)
    return next((float(values.item()) for values in constants), None)


def _is_over_channels(operator: FileOperator) -> bool:
    op = main_op(operator)
    return isinstance(op, ops.Reduce) and op.axes == (operator.outputs[0].rank - 1,)

"""Where ML Drift goes wrong when it runs a known group of operators as one kernel."""

from collections.abc import Iterator

from glfuse.faults.fusion import ADD_MERGED_INTO_EXTREMUM, OUTPUT_FUSED_AWAY
from glfuse.ir import ops
from glfuse.ir.fault import Hazard
from glfuse.ir.model import FileOperator
from glfuse.targets.drift.hazards.chains import chain, is_plain, scalar_of
from glfuse.targets.drift.hazards.normalizing import normalization
from glfuse.targets.drift.hazards.wiring import Wiring, hazard, main_op, runtime_inputs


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
    if add.origin.name != "ADD" or not is_plain(add):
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
    group = chain(wiring, first, ("EXP", "ADD", "LOG", "TANH", "MUL"))
    is_mish = group and scalar_of(group[1]) == 1 and first.inputs[0] in group[-1].inputs
    return group if is_mish else []


def _normalization(wiring: Wiring, first: FileOperator) -> list[FileOperator]:
    found = normalization(wiring, first)
    return found.operators if found else []

"""The split that an application gets: the delegate takes the largest run of operators that it
claims and that can execute without a break, and the CPU keeps the rest.
"""

from collections.abc import Container
from dataclasses import dataclass

from glfuse.delegate.support import UNPACKERS, reason_to_decline
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Refusal, Trace

_OUTSIDE = Refusal("outside_partition", "it is cut off from the largest run of claimed operators")


@dataclass(frozen=True)
class Partition:
    operators: list[FileOperator]
    inputs: list[Tensor]
    outputs: list[Tensor]
    on_cpu: dict[Origin, Refusal]


def partition(model: Model, trace: Trace) -> Partition:
    operators = [operator for operator in model.file_operators if not _is_folded(operator)]
    declined = _declined(operators, trace)
    taken = largest_run(operators, declined)
    in_taken = set(taken)
    left = [operator for operator in operators if operator not in in_taken]
    if not left:
        return Partition(operators, [*model.graph.inputs], [*model.graph.outputs], on_cpu={})
    written = {tensor for operator in taken for tensor in operator.outputs}
    wanted = dict.fromkeys([*model.graph.outputs, *_read_by(left)])
    return Partition(
        operators=taken,
        inputs=[tensor for tensor in _read_by(taken) if tensor not in written],
        outputs=[tensor for tensor in wanted if tensor in written],
        on_cpu={operator.origin: declined.get(operator.origin, _OUTSIDE) for operator in left},
    )


def _is_folded(operator: FileOperator) -> bool:
    return not operator.parts and operator.origin.name in UNPACKERS


def _declined(operators: list[FileOperator], trace: Trace) -> dict[Origin, Refusal]:
    computed = {tensor for operator in operators for tensor in operator.outputs}
    declined = {}
    for operator in operators:
        if reason := reason_to_decline(operator, computed):
            origin, result = operator.origin, operator.outputs[0]
            declined[origin] = Refusal("declined", reason)
            message = f"the delegate declines {origin}: {reason}"
            trace.hazards.append(Hazard(UNSUPPORTED, origin, result, message, Effect.LEFT_TO_CPU))
    return declined


def _read_by(operators: list[FileOperator]) -> list[Tensor]:
    read = (tensor for operator in operators for tensor in operator.inputs if tensor)
    return [tensor for tensor in dict.fromkeys(read) if tensor.data is None]


def largest_run(operators: list[FileOperator], declined: Container[Origin]) -> list[FileOperator]:
    """Runs alternate between the two sides, and each operator joins the earliest one it can."""
    run_of: dict[Tensor | None, int] = {}
    claimed_runs: dict[int, list[FileOperator]] = {}
    for operator in operators:
        is_declined = operator.origin in declined
        # Even runs are on the side of the first operator.
        parity = int(is_declined != (operators[0].origin in declined))
        run = max((run_of.get(tensor, 0) for tensor in operator.inputs), default=0)
        if run % 2 != parity:
            run += 1
        run_of.update(dict.fromkeys(operator.outputs, run))
        if not is_declined:
            claimed_runs.setdefault(run, []).append(operator)
    in_order = (claimed_runs[run] for run in sorted(claimed_runs))
    return max(in_order, key=len, default=[])

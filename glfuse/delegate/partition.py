"""The split that an application gets: the delegate takes the largest run of operators that it
claims and that can execute without a break, and the CPU keeps the rest.
"""

from dataclasses import dataclass

from glfuse.delegate.support import UNPACKERS, reason_to_decline
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Fault, Refusal, Trace

_OUTSIDE = Refusal("outside_partition", "it is cut off from the largest run of claimed operators")


@dataclass(frozen=True)
class Partition:
    operators: list[FileOperator]
    inputs: list[Tensor]
    outputs: list[Tensor]
    on_cpu: dict[Origin, Refusal]


def partition(model: Model, trace: Trace) -> Partition:
    operators = [o for o in model.file_operators if o.parts or o.origin.name not in UNPACKERS]
    computed = {tensor for operator in operators for tensor in operator.outputs}
    declined: dict[Origin, Refusal] = {}
    for operator in operators:
        if reason := reason_to_decline(operator, computed):
            declined[operator.origin] = Refusal("declined", reason)
            message = f"the delegate declines {operator.origin}: {reason}"
            trace.faults.append(Fault("unsupported", operator.origin, operator.outputs[0], message))
    taken = _largest_run(operators, declined)
    on_cpu = {
        operator.origin: declined.get(operator.origin, _OUTSIDE)
        for operator in operators
        if operator not in taken
    }
    if not on_cpu:
        return Partition(operators, [*model.graph.inputs], [*model.graph.outputs], on_cpu)
    written = {tensor for operator in taken for tensor in operator.outputs}
    inputs = [t for t in _read_by(list(taken)) if t not in written]
    wanted = [*model.graph.outputs, *_read_by([o for o in operators if o not in taken])]
    return Partition(
        list(taken), inputs, [t for t in dict.fromkeys(wanted) if t in written], on_cpu
    )


def _read_by(operators: list[FileOperator]) -> list[Tensor]:
    read = (tensor for operator in operators for tensor in operator.inputs if tensor)
    return [tensor for tensor in dict.fromkeys(read) if tensor.data is None]


def _largest_run(
    operators: list[FileOperator], declined: dict[Origin, Refusal]
) -> dict[FileOperator, None]:
    """Runs alternate between the two sides, and each operator joins the earliest one it can."""
    run_of: dict[Tensor | None, int] = {}
    runs: dict[int, dict[FileOperator, None]] = {}
    for operator in operators:
        run = max((run_of.get(tensor, 0) for tensor in operator.inputs), default=0)
        run += (run % 2 == 0) != (
            (operator.origin in declined) == (operators[0].origin in declined)
        )
        run_of.update(dict.fromkeys(operator.outputs, run))
        if operator.origin not in declined:
            runs.setdefault(run, {})[operator] = None
    return max((runs[run] for run in sorted(runs)), key=len, default={})

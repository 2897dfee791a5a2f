"""The split that an application gets: the delegate takes the largest run of operators that it
claims and that can execute without a break, and the CPU keeps the rest.
"""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence, Set
from dataclasses import dataclass, field

from glfuse.faults.unsupported import blocker
from glfuse.ir.fault import Effect
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Refusal, Trace
from glfuse.targets.gl.dynamic import has_dynamic_size, known_early
from glfuse.targets.gl.support import (
    CLAIMS,
    Claims,
    is_folded,
    is_stored,
    reason_to_decline,
    reason_to_decline_mask,
    sparse_weights,
)

OUTSIDE = Refusal("outside_partition", "it is cut off from the largest run of claimed operators")
DYNAMIC = "the size of its result is known only at run time, so the whole graph is refused"


@dataclass(frozen=True)
class Partition:
    operators: list[FileOperator]
    inputs: list[Tensor]
    outputs: list[Tensor]
    on_cpu: dict[Origin, Refusal]
    computed: Set[Tensor] = field(default_factory=set)  # all that the delegate sees being written


def partition(model: Model, trace: Trace, claims: Claims = CLAIMS) -> Partition:
    operators = [operator for operator in model.file_operators if not is_folded(operator)]
    computed = {tensor for operator in operators for tensor in operator.outputs}
    early = known_early(operators, computed)
    declined = _declined(operators, computed, early, claims)
    for operator in operators:
        if has_dynamic_size(operator, computed, early):
            trace.hazards.append(blocker(operator, DYNAMIC, Effect.NO_START, trace.engine))
        elif refusal := declined.get(operator.origin):
            hazard = blocker(operator, refusal.message, Effect.LEFT_TO_CPU, trace.engine)
            trace.hazards.append(hazard)
    return split(model, operators, declined, _unpacking_halves(model) if declined else ())


def halves_in(model: Model) -> set[Tensor]:
    """The constants that the file stores as half floats."""
    return {tensor for operator in _unpacking_halves(model) for tensor in operator.outputs}


def _unpacking_halves(model: Model) -> list[FileOperator]:
    """While the runs are formed, these count as the CPU's."""
    sparse = sparse_weights(model)
    return [op for op in model.file_operators if is_folded(op) and sparse.isdisjoint(op.outputs)]


def split(
    model: Model,
    operators: list[FileOperator],
    declined: Mapping[Origin, Refusal],
    unpackers: Sequence[FileOperator] = (),
) -> Partition:
    """`operators` are all that the engine does not take for constants."""
    computed = {tensor for operator in operators for tensor in operator.outputs}
    in_order = sorted((*operators, *unpackers), key=lambda operator: operator.origin)
    taken = largest_run(in_order, {*declined, *(operator.origin for operator in unpackers)})
    in_taken = set(taken)
    left = [operator for operator in operators if operator not in in_taken]
    if not left:
        return Partition(operators, [*model.graph.inputs], [*model.graph.outputs], {}, computed)
    on_cpu = {operator.origin: declined.get(operator.origin, OUTSIDE) for operator in left}
    return Partition(taken, *_edges(model, taken, computed), on_cpu, computed)


def of_dynamic_size(model: Model) -> list[FileOperator]:
    """It is the interpreter that refuses a delegate for these, so they stop ML Drift too."""
    operators = [operator for operator in model.file_operators if not is_folded(operator)]
    computed = {tensor for operator in operators for tensor in operator.outputs}
    early = known_early(operators, computed)
    return [operator for operator in operators if has_dynamic_size(operator, computed, early)]


def cut_off(model: Model, taken: Partition) -> Partition:
    """The claimed operators that were not taken, as if they were."""
    operators = [
        operator
        for operator in model.file_operators
        if taken.on_cpu.get(operator.origin) is OUTSIDE
    ]
    return Partition(operators, *_edges(model, operators, taken.computed), {}, taken.computed)


def _edges(
    model: Model, operators: Sequence[FileOperator], computed: Set[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    within = set(operators)
    others = [operator for operator in model.file_operators if operator not in within]
    written = {tensor for operator in operators for tensor in operator.outputs}
    wanted = dict.fromkeys([*model.graph.outputs, *_read_by(others, computed)])
    return (
        [tensor for tensor in _read_by(operators, computed) if tensor not in written],
        [tensor for tensor in wanted if tensor in written],
    )


def _declined(
    operators: list[FileOperator], computed: Set[Tensor], early: Set[Tensor], claims: Claims
) -> dict[Origin, Refusal]:
    writers: dict[Tensor | None, FileOperator] = {
        t: operator for operator in operators for t in operator.outputs
    }
    readers: dict[Tensor | None, list[FileOperator]] = defaultdict(list)
    for operator in operators:
        for tensor in operator.inputs:
            readers[tensor].append(operator)
    declined = {}
    for operator in operators:
        reason = reason_to_decline(operator, computed, early, claims)
        if reason := reason or reason_to_decline_mask(operator, writers, readers, claims):
            declined[operator.origin] = Refusal("declined", reason)
    return declined


def _read_by(operators: Sequence[FileOperator], computed: Set[Tensor]) -> list[Tensor]:
    read = (tensor for operator in operators for tensor in operator.inputs if tensor)
    return [tensor for tensor in dict.fromkeys(read) if not is_stored(tensor, computed)]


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

"""Judges what an engine that can be looked into makes of a sample, and finds out why."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from glfuse.checking import half_precision
from glfuse.checking.diagnosis import diagnose, weigh_hazards
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Excuses, Findings, hazard_at
from glfuse.checking.half_precision import Precisions
from glfuse.checking.run import Run
from glfuse.engines.engine import Session
from glfuse.faults.unexplained import MISMATCH
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import Array
from glfuse.ir.options import KEEP_FP32, RELAY
from glfuse.ir.tensor import Tensor, Values


@dataclass(frozen=True)
class Examination:
    results: Values  # the outputs that the engine computes, and what it hands to the CPU
    excuses: Excuses = field(default_factory=dict)
    run: Run | None = None  # dispatch by dispatch, if the engine can be looked into
    spoilt_by_fp16: Precisions | None = None
    failure: str | None = None  # the words of an engine that gave no outputs

    def unexcused(self, expectation: Expectation) -> Values:
        failing = expectation.failing(self.results)
        return {tensor: self.results[tensor] for tensor in failing if tensor not in self.excuses}


def delivered_by(session: Session, expectation: Expectation) -> Values:
    """The outputs of exactly what a user would run; none, if that is refused."""
    if not session.runs_whole:
        return {}
    return as_values(expectation, session.run(expectation.inputs))


def as_values(expectation: Expectation, outputs: Sequence[Array]) -> Values:
    """A tensor that is listed twice is judged by the worse of its two arrays."""
    values: dict[Tensor, Array] = {}
    for tensor, array in zip(expectation.graph.outputs, outputs, strict=True):
        if tensor not in values or not expectation.fails(values[tensor], tensor):
            values[tensor] = tensor.to_values(array)
    return values


def examine(
    session: Session, expectation: Expectation, delivered: Values, findings: Findings
) -> Examination:
    """Every result beyond its tolerance gets a finding or an excuse."""
    for hazard in session.hazards:
        if hazard.is_certain:
            findings.add(hazard, strikes=True)
    assert session.inspector
    run = Run(session.inspector, expectation)
    results = {**run.results, **delivered}
    if not session.starts:  # a batch that is refused is not also wrong
        results = {t: expectation.completed(values, t) for t, values in run.ends.items()}
    deviant = _deviant(run, delivered)
    if deviant:
        findings.add(_blame_runtime(run, deviant), strikes=True)
    unwritten = weigh_hazards(run, findings)
    if expectation.is_half and _is_flawless(run, results):
        return Examination(results, run=run)
    # Faults are looked for in fp32 first, so that rounding is never blamed for one.
    single = run.without(KEEP_FP32) if expectation.is_half else run
    wrong = [t for t in expectation.failing(results) if t in run.failing and t in single.failing]
    excuses = diagnose(single, wrong, findings)
    spoilt = None
    if expectation.is_half:
        spoilt, ties = half_precision.diagnose(Precisions(run, single), findings)
        excuses |= {tensor: fault for tensor, fault in ties.items() if tensor not in wrong}
    for tensor in (*deviant, *unwritten, *(spoilt.errors() if spoilt else ())):
        excuses.pop(tensor, None)
    return Examination(results, excuses, run, spoilt)


def _is_flawless(run: Run, results: Values) -> bool:
    """Whether there is no error to explain, and no spare lane or NaN to warn of."""
    return not (
        run.failing
        or run.expectation.failing(results)
        or any(
            own.spare_values or own.residual < own.error_with_clean_lanes for own in run.isolated
        )
    )


def _deviant(run: Run, delivered: Values) -> list[Tensor]:
    """The outputs that are wrong in another way than when the dispatches run one by one."""
    expectation = run.expectation
    return [
        tensor
        for tensor in expectation.failing(delivered)
        if not expectation.fails(run.results[tensor], tensor)
        or expectation.fails(run.results[tensor], tensor, wanted=delivered[tensor])
    ]


def _blame_runtime(run: Run, deviant: list[Tensor]) -> Hazard:
    def is_cured(relays: bool, shares_memory: bool) -> bool:
        outputs = run.inspector.run_otherwise(run.expectation.inputs, relays, shares_memory)
        return not _deviant(run, as_values(run.expectation, outputs))

    tensor, switch = deviant[0], None
    if run.plan.relays and is_cured(relays=False, shares_memory=True):
        cause, switch = "only when its dispatches run as relays", RELAY
    elif is_cured(relays=True, shares_memory=False):
        cause = "only when tensors share their memory"
    else:
        cause = "in a whole run, though not dispatch by dispatch"
    message = f"{tensor.name!r} goes wrong {cause}; that is a fault of glfuse or of this driver"
    return replace(hazard_at(run.expectation.graph, tensor, MISMATCH, message), switch=switch)

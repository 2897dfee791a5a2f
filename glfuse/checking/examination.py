"""Judges what an engine that can be looked into makes of a sample, and finds out why."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from glfuse.checking import half_precision
from glfuse.checking.diagnosis import diagnose, weigh_hazards
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Findings, hazard_at
from glfuse.checking.half_precision import Precisions
from glfuse.checking.run import Run
from glfuse.checking.verdict import REASONS, Verdict
from glfuse.engines.engine import Session
from glfuse.faults.precision import QUANTIZATION_ROUNDING
from glfuse.faults.unexplained import MISMATCH
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import Array
from glfuse.ir.options import KEEP_FP32, RELAY
from glfuse.ir.tensor import Tensor, Values


@dataclass(frozen=True)
class Examination:
    results: Values  # the outputs that the engine computes, and what it hands to the CPU
    verdicts: Mapping[Tensor, Verdict] = field(default_factory=dict)  # on each of them
    run: Run | None = None  # dispatch by dispatch, if the engine can be looked into
    spoilt_by_fp16: Precisions | None = None
    failure: str | None = None  # the words of an engine that gave no outputs

    @property
    def wrong(self) -> list[Tensor]:
        return [tensor for tensor, verdict in self.verdicts.items() if verdict.is_wrong]


# Runs the model with nothing rounded to steps, and says which results are wrong then.
WrongInFloats = Callable[[], Collection[Tensor]]


def judge_results(
    expectation: Expectation,
    results: Values,
    findings: Findings,
    wrong_in_floats: WrongInFloats | None,
) -> dict[Tensor, Verdict]:
    """Each excuse gets a warning.

    A fault can hide in the noise of quantization, so an engine that can run another model must
    also be right without it.
    """
    verdicts = expectation.verdicts(results)
    noisy = [t for t, verdict in verdicts.items() if QUANTIZATION_ROUNDING in verdict.excuses]
    if noisy and wrong_in_floats:
        verdicts |= {t: verdicts[t].overruled() for t in wrong_in_floats() if t in noisy}
    tested = "and is right in floats" if wrong_in_floats else "and was not run in floats"
    for tensor, verdict in verdicts.items():
        for excuse in verdict.excuses:
            message = f"{tensor.name!r} {REASONS[excuse]}"
            if excuse is QUANTIZATION_ROUNDING:
                message += f", {tested}"
            findings.add(hazard_at(expectation.graph, tensor, excuse, message), strikes=False)
    return verdicts


def delivered_by(session: Session, expectation: Expectation) -> Values:
    """The outputs of exactly what a user would run; none, if that is refused."""
    if not session.runs_whole:
        return {}
    return as_values(expectation, session.run(expectation.inputs))


def as_values(expectation: Expectation, outputs: Sequence[Array]) -> Values:
    """A tensor that is listed twice is judged by the worse of its two arrays."""
    values: dict[Tensor, Array] = {}
    for tensor, array in zip(expectation.graph.outputs, outputs, strict=True):
        listings = [tensor.to_values(array), *([values[tensor]] if tensor in values else ())]
        values[tensor] = listings[0]
        if listings[1:]:
            values[tensor] = max(listings, key=lambda x: _badness(expectation.verdict(x, tensor)))
    return values


def _badness(verdict: Verdict) -> tuple[bool, float]:
    return verdict.is_wrong, verdict.error


def examine(
    session: Session, expectation: Expectation, delivered: Values, findings: Findings
) -> Examination:
    """Every result that is wrong gets a finding."""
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
    in_floats = cache(run.unrounded)
    verdicts = judge_results(expectation, results, findings, lambda: in_floats().failing)
    verdicts |= {tensor: verdicts[tensor].overruled() for tensor in unwritten}
    seen = Examination(results, verdicts, run)
    if expectation.is_half and not seen.wrong and _is_flawless(run):
        return seen
    spoilt = _diagnose(run, seen.wrong, findings)
    if hidden := [t for t in seen.wrong if t not in (*run.failing, *deviant, *unwritten)]:
        spoilt = _diagnose(in_floats(), hidden, findings) or spoilt
    return replace(seen, spoilt_by_fp16=spoilt)


def _diagnose(run: Run, wrong: Sequence[Tensor], findings: Findings) -> Precisions | None:
    """Faults are looked for in fp32 first, so that rounding is never blamed for one."""
    is_half = run.expectation.is_half
    single = run.without(KEEP_FP32) if is_half else run
    diagnose(single, [t for t in wrong if t in run.failing and t in single.failing], findings)
    return half_precision.diagnose(Precisions(run, single), findings) if is_half else None


def _is_flawless(run: Run) -> bool:
    """Whether there is no spare lane or NaN to warn of."""
    return not any(
        result.spare_values or result.residual < result.error_with_clean_lanes
        for result in run.isolated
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

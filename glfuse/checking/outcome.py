"""The figures of one sample: a row for each output, and one for each stored tensor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from glfuse.checking.examination import Examination
from glfuse.checking.expectation import Expectation
from glfuse.checking.report import OutputErrors, Status, TensorErrors
from glfuse.checking.run import Run
from glfuse.checking.spilled import Spilled
from glfuse.engines.engine import Session
from glfuse.ir.fault import Effect
from glfuse.ir.model import Model
from glfuse.ir.tensor import LARGEST_HALF, Tensor, Values
from glfuse.reference.compare import largest_magnitude
from glfuse.runtime.edges import resized


@dataclass(frozen=True)
class Outcome:
    outputs: tuple[OutputErrors, ...]
    handed_to_cpu: tuple[OutputErrors, ...]
    tensors: tuple[TensorErrors, ...]
    expected: Values = field(repr=False)
    actual: Values = field(repr=False)  # the model's tensors, as far as the engine computed them

    @property
    def rows(self) -> tuple[OutputErrors, ...]:
        return self.outputs + self.handed_to_cpu

    @property
    def severity(self) -> tuple[bool, int, float]:
        rows = [row for row in self.rows if row.status != "not run"]
        worst = max((row.fused / (row.tolerance or math.ulp(0)) for row in rows), default=0)
        telling = sum(row.status != "inconclusive" for row in rows)
        return any(row.fails for row in rows), telling, worst


def outcome_of(
    session: Session,
    expectation: Expectation,
    seen: Examination,
    unfused: Values,
    tensors: tuple[TensorErrors, ...],
) -> Outcome:
    def row(tensor: Tensor) -> OutputErrors:
        status, reason = _status(session, expectation, seen, tensor)
        fused = against_unfused = math.nan
        tolerance = expectation.tolerance_of(tensor)
        if status != "not run":
            fused, tolerance = seen.verdicts[tensor].error, seen.verdicts[tensor].allowed
            if tensor in unfused:
                against_unfused = expectation.error(seen.results[tensor], tensor, unfused[tensor])
        has_figure = tensor in unfused and isinstance(expectation.model, Model)
        return OutputErrors(
            name=tensor.name,
            tolerance=tolerance,
            fused=fused,
            unfused=expectation.error(unfused[tensor], tensor) if has_figure else None,
            fused_against_unfused=against_unfused,
            status=status,
            reason=reason,
        )

    outputs, run = tuple(map(row, expectation.graph.outputs)), seen.run
    if not session.starts:
        # What was run in its place only served to find further faults.
        return Outcome(outputs, (), (), expectation.values, actual={})
    stored = ((run.stepper.counterpart(t), x) for t, x in run.stored.items()) if run else ()
    keep = Spilled if run and isinstance(run.stored, Spilled) else dict
    return Outcome(
        outputs=outputs,
        handed_to_cpu=tuple(row(t) for t in seen.results if not expectation.graph.is_output(t)),
        tensors=tensors,
        expected=expectation.values,
        actual=keep(chain(stored, seen.results.items())),
    )


def _status(
    session: Session, expectation: Expectation, seen: Examination, tensor: Tensor
) -> tuple[Status, str | None]:
    if not session.starts:
        return "not run", "the engine does not start"
    if session.why_not_run:
        return "not run", "the engine cannot run here"
    if seen.failure:
        return "not run", "the engine fails"
    if tensor not in seen.results:
        return "not run", "that part runs on the CPU"
    if (verdict := seen.verdicts[tensor]).is_wrong:
        return "wrong", None
    if verdict.excuses:
        return "differs", verdict.excuses[0].code
    if _follows_broken_memory(session, expectation, tensor):
        return "not run", "the real engine breaks memory on the way"
    if why := expectation.why_inconclusive(tensor):
        return "inconclusive", why
    if expectation.source is session:
        return "inconclusive", "compared only with itself"
    return "ok", None


def _follows_broken_memory(session: Session, expectation: Expectation, tensor: Tensor) -> bool:
    origins = {h.origin for h in session.hazards if h.effect is Effect.BROKEN_MEMORY}
    sources = expectation.graph.upstream_of([tensor]) if origins else set()
    return any(node.origins[0] in origins and node.output in sources for node in expectation.graph)


def tensor_rows(run: Run) -> tuple[TensorErrors, ...]:
    return tuple(_tensor_rows(run))


def _tensor_rows(run: Run) -> Iterator[TensorErrors]:
    numbers = {dispatch.shader: number for number, dispatch in enumerate(run.plan.dispatches)}
    for result in run.isolated:
        for tensor in result.shader.outputs:
            in_model = run.stepper.counterpart(tensor)
            if (right := run.expectation.values.get(in_model)) is None:
                continue
            largest = largest_magnitude(right)
            yield TensorErrors(
                name=tensor.name,
                operator=result.shader.last_origin.position,
                dispatch=numbers[result.shader],
                error=run.expectation.error(run.stored[tensor], in_model, resized(right, tensor)),
                own_error=result.error,
                largest=largest,
                fp16_headroom=LARGEST_HALF / largest if largest else math.inf,
            )

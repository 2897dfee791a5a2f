"""One whole check: every sample of a model on one engine, summed up in a report."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from glfuse.base.progress import Item, Progress, during, silent
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Findings, hazard_at
from glfuse.checking.judge import Judge
from glfuse.checking.judged import Fp16Try, Judged
from glfuse.checking.outcome import Outcome
from glfuse.checking.report import Finding, KeepFp32, Report
from glfuse.checking.scope import FULL, Scope
from glfuse.engines.engine import Engine
from glfuse.faults.unexplained import INCONCLUSIVE_OUTPUT
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.reference.compare import Tolerance

_NO_REFERENCE = "a shader graph has no reference, so its unfused run in fp32 is taken as right"


@dataclass(frozen=True)
class Recording:
    """One sample, the same in every check, with the outputs that an application would get."""

    inputs: list[Array]
    outputs: list[Array]
    scales: list[Array]  # that each output's drift is a share of


@dataclass(frozen=True)
class Checked:
    """A report, with the plan and the numbers of the sample that fared worst."""

    report: Report
    options: PlanOptions
    plan: Plan | None
    sample: Sample
    outcome: Outcome
    model: AnyModel  # whose tensors the plan and the outcome name
    hazards: list[Hazard]  # behind the findings and the warnings
    recording: Recording
    parts: tuple[
        "Checked", ...
    ] = ()  # one for each engine and signature, where the report covers several
    fp16: Fp16Try | None = None  # the run that gave `report.fp16_outputs`

    def part_with(self, finding: Finding) -> "Checked":
        place = finding.engine, finding.signature
        return next((p for p in self.parts if (p.report.engine, p.report.signature) == place), self)


def check_model(
    engine: Engine,
    file: ModelFile,
    samples: Sequence[Sample],
    tolerance: Tolerance = None,
    progress: Progress = silent,
    scope: Scope = FULL,
    known: Expectation | None = None,
) -> Checked:
    """`known` holds the model and the right values of the first sample, if they are at hand."""
    summary = _Summary(len(samples))

    def counting(items: Sequence[Item], description: str, /) -> Iterable[Item]:
        place = f"sample {summary.judged + 1:,} of {len(samples):,}: " if len(samples) > 1 else ""
        return progress(items, place + description)

    for shapes, alike in groupby(sorted(samples, key=lambda s: s.shapes), lambda s: s.shapes):
        is_known = known and shapes == [array.shape for array in known.inputs]
        model = known.model if known and is_known else file.model(shapes)
        group = list(alike)
        for sample in group:
            sample.require_outputs(model)
        with ExitStack() as sessions:
            judge = Judge(engine, file, model, tolerance, scope, sessions, counting)
            for sample in group:
                searches = scope.searches_fp32 and summary.keep_fp32 is None
                right = known if sample is samples[0] else None
                with during(counting, f"checking on {engine.name}"):
                    summary.add(judge.judge(sample, summary.findings, searches, right))
            summary.search_runs += judge.search_runs
    worst, recording = summary.finish()
    return Checked(
        report=_report(engine, file, samples, summary, worst),
        options=engine.options,
        plan=worst.session.plan,
        sample=worst.sample._replace(content=list(worst.expectation.inputs)),
        outcome=worst.outcome,
        model=worst.expectation.model,
        hazards=summary.findings.hazards,
        recording=recording,
        fp16=summary.fp16,
    )


@dataclass
class _Summary:
    """What is kept of many samples."""

    total: int
    judged: int = 0
    findings: Findings = field(default_factory=Findings)
    notes: dict[str, None] = field(default_factory=dict)
    conclusive: set[str] = field(default_factory=set)  # the outputs that some sample put to a test
    litert_errors: list[float] = field(default_factory=list)
    fp16: Fp16Try | None = None  # the first that failed, if any did
    search_runs: int = 0
    keep_fp32: KeepFp32 | None = None
    worst: Judged | None = None
    recording: Recording | None = None

    def add(self, judged: Judged) -> None:
        outcome = judged.outcome
        self.judged += 1
        self.notes |= dict.fromkeys(judged.notes)
        self.conclusive |= {row.name for row in outcome.rows if row.status != "inconclusive"}
        if judged.litert_error is not None:
            self.litert_errors.append(judged.litert_error)
        if judged.fp16 and (self.fp16 is None or self.fp16.is_ok):
            self.fp16 = judged.fp16._replace(sample=judged.sample.description)
        self.keep_fp32 = self.keep_fp32 or judged.keep_fp32
        self.recording = self.recording or _recording(judged)
        if self.worst is None or judged.severity > self.worst.severity:
            self.worst = judged.set_aside() if self.judged < self.total else judged

    def finish(self) -> tuple[Judged, Recording]:
        """Warn of the results that no sample put to a test."""
        assert self.worst
        assert self.recording
        expectation = self.worst.expectation
        tensors = {t.name: t for t in (*expectation.values, *expectation.graph.outputs)}
        for row in self.worst.outcome.rows:
            if row.name not in self.conclusive:
                message = f"on these inputs {row.name!r} is {row.reason}, which proves nothing"
                hazard = hazard_at(
                    expectation.graph, tensors[row.name], INCONCLUSIVE_OUTPUT, message
                )
                self.findings.add(hazard, strikes=False)
        return self.worst, self.recording


def _recording(judged: Judged) -> Recording:
    expectation = judged.expectation
    outputs, values = expectation.graph.outputs, judged.results
    return Recording(
        inputs=list(expectation.inputs),
        outputs=[
            tensor.from_values(values.get(tensor, expectation.values[tensor])) for tensor in outputs
        ],
        scales=[expectation.scales[tensor] for tensor in outputs],
    )


def _report(
    engine: Engine, file: ModelFile, samples: Sequence[Sample], summary: _Summary, worst: Judged
) -> Report:
    session, outcome, expectation = worst.session, worst.outcome, worst.expectation
    diverging = (row for row in outcome.tensors if row.error > expectation.least_tolerance)
    nans = (
        f"on these inputs the right value of {tensor.name!r} holds NaNs, which hide any error there"
        for tensor in expectation.graph.outputs
        if np.isnan(expectation.values[tensor]).any()
    )

    def listed(strikes: bool) -> tuple[Finding, ...]:
        is_predicted = session.why_not_run is not None
        return tuple(
            replace(found, signature=file.signature_name, predicted=found.predicted or is_predicted)
            for found in summary.findings.listed(strikes)
        )

    return Report(
        model=file.name,
        engine=engine.name,
        engine_title=session.title or engine.title,
        fusion=engine.options.fusion,
        precision=engine.options.precision,
        device=engine.options.device,
        renderer=session.renderer,
        inputs=tuple(sample.description for sample in samples),
        partition=session.partition,
        operators=len({origin for node in expectation.graph for origin in node.origins}),
        dispatches=len(session.plan.dispatches) if session.plan else 0,
        outputs=outcome.outputs,
        handed_to_cpu=outcome.handed_to_cpu,
        tensors=outcome.tensors,
        first_divergence=next(diverging, None),
        findings=listed(strikes=True),
        warnings=listed(strikes=False),
        keep_fp32=summary.keep_fp32,
        fp16_ok=summary.fp16.is_ok if summary.fp16 else None,
        fp16_outputs=summary.fp16.outputs if summary.fp16 else (),
        fp16_partition=summary.fp16.partition if summary.fp16 and not session.starts else None,
        signature=file.signature_name,
        why_not_run=session.why_not_run,
        search_runs=summary.search_runs,
        litert_error=max(summary.litert_errors, default=None),
        notes=(*summary.notes, *nans, *([_NO_REFERENCE] if expectation.source else [])),
    )

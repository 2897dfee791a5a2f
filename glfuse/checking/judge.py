"""Runs a sample on the engine under test, and on the others that a verdict leans on."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from glfuse.base.errors import DelegateError
from glfuse.base.progress import Progress
from glfuse.checking import outside
from glfuse.checking.attribution import attribute
from glfuse.checking.cross_check import cross_check
from glfuse.checking.cutting import half_loss
from glfuse.checking.cutting.examiner import Examiner
from glfuse.checking.examination import Examination, delivered_by, examine
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Findings
from glfuse.checking.half_precision import operators_to_keep
from glfuse.checking.half_range import first_out_of_range
from glfuse.checking.notes import notes_on_reference
from glfuse.checking.outcome import Outcome, outcome_of
from glfuse.checking.recomputed import elements_of, right_values
from glfuse.checking.report import Finding, KeepFp32
from glfuse.engines.cpu import CpuEngine
from glfuse.engines.engine import Engine, Session
from glfuse.faults.unexplained import MISMATCH
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample
from glfuse.ir.model import AnyModel, Model, graph_of
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference.compare import TOLERANCES, Tolerance, tolerances_of


@dataclass(frozen=True)
class Scope:
    """What a check does besides judging its engine."""

    asks_litert: bool = False
    searches_fp32: bool = False  # for the operators that fp16 does not suffice for
    tries_fp16: bool = False
    most_elements: int = 128 << 20  # in all the tensors of a model that is always looked into


BARE = Scope()
FULL = Scope(asks_litert=True, searches_fp32=True)


class Fp16Try(NamedTuple):
    is_ok: bool
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Judged:
    sample: Sample
    session: Session
    expectation: Expectation
    results: Values
    outcome: Outcome
    keep_fp32: KeepFp32 | None
    fp16: Fp16Try | None
    litert_error: float | None
    notes: list[str]

    @property
    def severity(self) -> tuple[float, ...]:
        """A report shows the worst sample, and one that does not even start is the worst."""
        return not self.session.starts, *self.outcome.severity


class Judge:
    """One model on its engines. Each is loaded once, and serves any number of samples."""

    def __init__(
        self,
        engine: Engine,
        file: ModelFile,
        model: AnyModel,
        tolerance: Tolerance,
        scope: Scope,
        sessions: ExitStack,
        progress: Progress,
    ) -> None:
        self._file, self._model, self._engine = file, model, engine
        self._tolerance, self._scope = tolerance, scope
        self._sessions, self._progress = sessions, progress
        self._loaded: dict[Engine, Session] = {}
        self._examiners: dict[Engine, Examiner] = {}
        self._cpu_refusal: str | None = None
        self._is_large = isinstance(model, Model) and elements_of(model.graph) > scope.most_elements
        self._tolerances(engine.options.precision)  # a bad one is reported before any work
        if self._asks_litert:
            self._session(CpuEngine())  # its process starts up meanwhile

    @property
    def _asks_litert(self) -> bool:
        is_comparable = isinstance(self._model, Model) and not self._model.why_stand_ins
        is_wanted = self._scope.asks_litert and self._file.is_tflite
        return is_wanted and is_comparable and self._cpu_refusal is None

    def _session(self, engine: Engine) -> Session:
        if engine not in self._loaded:
            session = engine.load(self._file, self._model, self._progress)
            self._loaded[engine] = self._sessions.enter_context(session)
        return self._loaded[engine]

    def _tolerances(self, precision: str) -> dict[Tensor, float]:
        outputs = graph_of(self._model).outputs
        names = [tensor.name for tensor in outputs]
        allowed = tolerances_of(names, self._tolerance, TOLERANCES[precision])
        return dict(zip(outputs, allowed, strict=True))

    def judge(
        self, sample: Sample, findings: Findings, searches_fp32: bool, right: Values | None = None
    ) -> Judged:
        session, expectation = self._session(self._engine), self._expectation(sample, right)
        seen = self._examine(self._engine, expectation, findings)
        unfused = self._run_unfused(expectation, seen.results, findings)
        fp16 = self._try_fp16(expectation, seen, findings)
        litert_error = self._ask_litert(expectation, findings)
        spoilt = seen.spoilt_by_fp16 if searches_fp32 else None
        return Judged(
            sample=sample,
            session=session,
            expectation=expectation,
            results=seen.results,
            outcome=outcome_of(session, expectation, seen, unfused),
            keep_fp32=operators_to_keep(spoilt) if spoilt else None,
            fp16=fp16,
            litert_error=litert_error,
            notes=[
                *filter(None, [sample.note]),
                *sample.remarks,
                *session.notes,
                *notes_on_reference(self._model),
                *filter(None, [self._cpu_refusal, self._hint(expectation, seen)]),
                *([outside.NOTE] if self._is_large and session.inspector else []),
            ],
        )

    @property
    def search_runs(self) -> int:
        return sum(examiner.runner.runs for examiner in self._examiners.values())

    def _examine(
        self, engine: Engine, expectation: Expectation, findings: Findings, searches: bool = True
    ) -> Examination:
        session = self._session(engine)
        if session.inspector and self._is_large:
            seen = outside.examine_from_outside(engine, session, expectation, findings)
            if not (searches and seen.unexcused(expectation)):
                return seen
            return examine(
                session, expectation, seen.results if session.runs_whole else {}, findings
            )
        if session.inspector:
            return examine(session, expectation, delivered_by(session, expectation), findings)
        if engine not in self._examiners:
            assert isinstance(self._model, Model)
            examiner = Examiner(engine, self._file, self._model, session, self._progress)
            self._examiners[engine] = self._sessions.enter_context(closing(examiner))
        is_half = engine.options.fp16 and engine.has_precisions
        in_fp32 = partial(self._examine, engine.at("fp32")) if is_half else None
        seen = self._examiners[engine].examine(expectation, findings, in_fp32, searches)
        if not engine.runs_other_models and seen.unexcused(expectation):
            for hazard in attribute(engine, expectation, seen, self._examine):
                findings.add(hazard, strikes=True)
        return seen

    def _hint(self, expectation: Expectation, seen: Examination) -> str | None:
        """glfuse cannot set the precision of some engines, nor know it."""
        wrong = {} if self._engine.has_precisions else seen.unexcused(expectation)
        if wrong and not expectation.in_fp16().failing(wrong):
            return "the outputs would pass for fp16; if the engine used that, give --precision fp16"
        return None

    def _expectation(self, sample: Sample, right: Values | None) -> Expectation:
        options = self._engine.options
        values: Values
        source = None
        if isinstance(self._model, Model):
            values = right or right_values(
                self._model.graph, sample.arrays, self._scope.most_elements
            )
        else:  # a graph written by hand has only its unfused run to go by
            unfused = self._engine.at("fp32").unfused()
            assert unfused
            source = self._session(unfused)
            values = source.tensors(sample.arrays)
        tolerances = self._tolerances(options.precision)
        return Expectation(self._model, sample.arrays, values, tolerances, options.fp16, source)

    def _run_unfused(self, expectation: Expectation, fused: Values, findings: Findings) -> Values:
        """It is looked into only where it is wrong although the fused run is right."""
        if self._is_large or (engine := self._engine.unfused()) is None:
            return {}
        session = self._session(engine)
        delivered = delivered_by(session, expectation)
        if set(expectation.failing(delivered)) - set(expectation.failing(fused)):
            examine(session, expectation, delivered, own := Findings())
            findings.adopt(own, "without fusion", striking=MISMATCH)
        return delivered

    def _try_fp16(
        self, single: Expectation, in_fp32: Examination, findings: Findings
    ) -> Fp16Try | None:
        results = in_fp32.results
        is_wanted = self._scope.tries_fp16 and self._engine.is_on_phones and self._file.is_tflite
        if not (is_wanted and results and self._session(self._engine).starts):
            return None
        engine, expectation, own = self._engine.at("fp16"), single.in_fp16(), Findings()
        session = self._session(engine)
        if session.inspector and self._is_large:
            seen = replace(self._examine(engine, expectation, own, False), excuses=in_fp32.excuses)
            if lost := [t for t in seen.unexcused(expectation) if not single.fails(results[t], t)]:
                beyond = first_out_of_range(expectation, lost)
                own.add(beyond or half_loss.unplaced_loss(expectation, lost[0]), strikes=True)
        elif session.inspector:
            delivered = delivered_by(session, expectation)
            failing = set(expectation.failing(delivered))
            if delivered and failing <= set(single.failing(results)):
                return Fp16Try(failing <= in_fp32.excuses.keys())
            seen = examine(session, expectation, delivered, own)
        else:
            seen = self._examine(engine, expectation, own, searches=False)
        findings.adopt(own, "in fp16")
        is_ok = session.starts and not seen.failure and not seen.unexcused(expectation)
        return Fp16Try(is_ok, own.listed(strikes=True))

    def _ask_litert(self, expectation: Expectation, findings: Findings) -> float | None:
        if not self._asks_litert:
            return None
        single = replace(expectation, tolerances=self._tolerances("fp32"), is_half=False)
        cpu = CpuEngine()
        try:
            return cross_check(self._file, self._session(cpu), single, findings)
        except DelegateError as refusal:
            self._cpu_refusal = f"the reference was not checked against {cpu.title}: {refusal}"
            return None

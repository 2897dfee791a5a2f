"""Runs a sample on the engine under test, and on the others that a verdict leans on."""

from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial

from glfuse.base.choices import MIXED
from glfuse.base.errors import DelegateError
from glfuse.base.progress import Progress, during, silent
from glfuse.checking import outside
from glfuse.checking.ahead import prepare_verdict
from glfuse.checking.apart import Apart, is_worth_a_process
from glfuse.checking.attribution import attribute
from glfuse.checking.cross_check import CrossCheck, cross_check
from glfuse.checking.cutting import half_loss
from glfuse.checking.cutting.examiner import Examiner
from glfuse.checking.examination import Examination, as_values, delivered_by, examine, judge_results
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Findings, hazard_of_engine
from glfuse.checking.half_range import first_out_of_range
from glfuse.checking.judged import Fp16Try, Judged
from glfuse.checking.keep_fp32 import operators_to_keep
from glfuse.checking.notes import notes_on_reference
from glfuse.checking.outcome import outcome_of, tensor_rows
from glfuse.checking.recomputed import elements_of, expectation_of, fits_in_memory
from glfuse.checking.scope import Scope
from glfuse.checking.worst_case import weigh_worst_case, would_strike
from glfuse.engines.cpu import CpuEngine
from glfuse.engines.engine import Engine, Session
from glfuse.engines.shaders import frugal
from glfuse.faults.unexplained import MISMATCH
from glfuse.faults.weighted import WEIGHTS_TOO_LARGE
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample
from glfuse.ir.fault import Detection, Effect
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model, graph_of
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference.compare import Tolerance, tolerances_of
from glfuse.reference.halves import Halves

_ELEMENTS_WORTH_RELOADING = 1 << 20  # in the mean tensor: computing it outlasts compiling
_NOT_SOUGHT = "it is not right, and the cause was not sought"
_MIXED_CURES = (
    "on cl it is right in the middle precision, which keeps its sums in floats: set the delegate's "
    "inference_priority1 to MIN_LATENCY and inference_priority2 to MAX_PRECISION"
)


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
        self._scope = scope
        self._sessions, self._progress = sessions, progress
        self._loaded: dict[Engine, Session] = {}
        self._examiners: dict[Engine, Examiner] = {}
        self._halves: dict[Engine, Halves] = {}
        self._varied: set[Engine] = set()
        self._cpu_refusal: str | None = None
        self._is_large = isinstance(model, Model) and elements_of(model.graph) > scope.most_elements
        self._chosen = _chosen_tolerances(model, tolerance)
        if self._asks_litert:
            self._session(CpuEngine(hurries=True))  # its process starts up meanwhile
        self._apart = self._unfused_apart()

    def _unfused_apart(self) -> Apart | None:
        graph, unfused = graph_of(self._model), self._engine.unfused()
        is_possible = self._scope.runs_apart and self._file.is_tflite and not self._is_large
        if not (unfused and is_possible and is_worth_a_process(graph) and fits_in_memory(graph)):
            return None
        if self._scope.is_optional and self._is_idle(self._session(self._engine)):
            return None
        return self._sessions.enter_context(closing(Apart(frugal(unfused), self._file)))

    def _make_room(self) -> None:
        """Where tensors are huge, only one engine at a time holds its own."""
        graph = graph_of(self._model)
        is_worth_it = elements_of(graph) > _ELEMENTS_WORTH_RELOADING * len(list(graph))
        if is_worth_it and not fits_in_memory(graph):
            for session in self._loaded.values():
                session.unload()

    @property
    def _asks_litert(self) -> bool:
        is_comparable = isinstance(self._model, Model) and not self._model.why_stand_ins
        is_wanted = self._scope.asks_litert and self._file.is_tflite
        return is_wanted and is_comparable and self._cpu_refusal is None

    def _session(self, engine: Engine) -> Session:
        if engine not in self._loaded:
            session = frugal(engine).load(self._file, self._model, self._progress)
            self._loaded[engine] = self._sessions.enter_context(session)
        return self._loaded[engine]

    def judge(
        self,
        sample: Sample,
        findings: Findings,
        searches_fp32: bool,
        known: Expectation | None = None,
    ) -> Judged:
        sample = sample._replace(content=list(known.inputs) if known else sample.arrays)
        meanwhile = self._apart.start(sample.arrays) if self._apart else None
        session, expectation = self._session(self._engine), self._expectation(sample, known)
        ask_litert = cache(partial(self._ask_litert, expectation))
        if session.is_running:  # then it costs no time
            ask_litert()
            prepare_verdict(self._engine, session, expectation)
        seen = self._examine(self._engine, expectation, findings)
        if self._engine.options.fp16:
            self._fails_at_worst(self._engine, expectation, seen, findings)
        tensors = tensor_rows(seen.run) if seen.run and session.starts else ()
        spoilt = seen.spoilt_by_fp16 if searches_fp32 else None
        keep_fp32 = operators_to_keep(spoilt) if spoilt else None
        self._make_room()
        unfused = self._run_unfused(expectation, seen.results, findings, meanwhile)
        outcome = outcome_of(session, expectation, seen, unfused, tensors)
        self._make_room()
        fp16 = self._try_fp16(expectation, seen, findings)
        advice = self._try_mixed(expectation, findings)
        self._make_room()
        ask_litert().add_to(findings)
        self._make_room()
        return Judged(
            sample=sample,
            session=session,
            expectation=expectation,
            results=seen.results,
            outcome=outcome,
            keep_fp32=keep_fp32,
            fp16=fp16,
            litert_error=ask_litert().error,
            notes=[
                *filter(None, [sample.note]),
                *sample.remarks,
                *session.notes,
                *notes_on_reference(self._model),
                *filter(None, [self._cpu_refusal, self._hint(expectation, seen), advice]),
                *([outside.NOTE] if self._is_large and session.inspector else []),
            ],
        )

    @property
    def search_runs(self) -> int:
        return sum(examiner.runner.runs for examiner in self._examiners.values())

    def _examine(
        self,
        engine: Engine,
        expectation: Expectation,
        findings: Findings,
        searches: bool = True,
        known_in_fp32: Examination | None = None,
    ) -> Examination:
        session = self._session(engine)
        if session.why_not_run or self._is_idle(session):
            return outside.examine_plan(session, expectation, findings)
        if not self._scope.explains and (seen := self._unexplained(engine, expectation, findings)):
            return seen
        if session.inspector and self._is_large:
            seen = outside.examine_from_outside(engine, session, expectation, findings)
            if not searches or all(verdict.is_right for verdict in seen.verdicts.values()):
                return seen
            return examine(
                session, expectation, seen.results if session.runs_whole else {}, findings
            )
        if session.inspector:
            delivered = delivered_by(session, expectation)
            self._make_room()
            return examine(session, expectation, delivered, findings)
        is_half = engine.options.fp16 and engine.has_precisions

        def in_fp32(expectation: Expectation, findings: Findings) -> Examination:
            return known_in_fp32 or self._examine(engine.at("fp32"), expectation, findings)

        seen = self._examiner(engine).examine(
            expectation, findings, in_fp32 if is_half else None, searches
        )
        if not engine.runs_other_models and seen.wrong:
            for hazard in attribute(engine, expectation, seen, self._examine):
                findings.add(hazard, strikes=True)
        return seen

    def _examiner(self, engine: Engine) -> Examiner:
        assert isinstance(self._model, Model)
        if engine not in self._examiners:
            session = self._session(engine)
            examiner = Examiner(engine, self._file, self._model, session, self._progress)
            self._examiners[engine] = self._sessions.enter_context(closing(examiner))
        return self._examiners[engine]

    def _unexplained(
        self, engine: Engine, expectation: Expectation, findings: Findings
    ) -> Examination | None:
        """None if only a look inside can tell whether an excuse holds."""
        session = self._session(engine)
        if session.inspector:
            seen = outside.examine_from_outside(engine, session, expectation, findings)
            if not seen.wrong and not all(verdict.is_right for verdict in seen.verdicts.values()):
                return None
        else:
            seen = self._examiner(engine).run(expectation, findings)
        if seen.wrong or seen.failure:
            hazard = hazard_of_engine(self._model, MISMATCH, _NOT_SOUGHT)
            findings.add(replace(hazard, effect=Effect.FAILED) if seen.failure else hazard, True)
        return seen

    def _is_idle(self, session: Session) -> bool:
        """No phone meets the faults of an optional engine that lacks the model's operators."""
        return self._scope.is_optional and any(h.stops_for_lack for h in session.hazards)

    def _hint(self, expectation: Expectation, seen: Examination) -> str | None:
        """glfuse cannot set the precision of some engines, nor know it."""
        wrong = {tensor: seen.results[tensor] for tensor in seen.wrong}
        if wrong and not self._engine.has_precisions and not expectation.in_fp16().failing(wrong):
            return "the outputs would pass for fp16; if the engine used that, give --precision fp16"
        return None

    def _expectation(self, sample: Sample, known: Expectation | None) -> Expectation:
        if known is None and isinstance(self._model, Model):
            known = expectation_of(self._model, sample, self._scope.most_elements, self._progress)
        elif known is None:  # a graph written by hand has only its unfused run to go by
            unfused = self._engine.at("fp32").unfused()
            assert unfused
            source, inputs = self._session(unfused), sample.arrays
            known = Expectation(self._model, inputs, source.tensors(inputs), source=source)
        return replace(known, chosen=self._chosen, is_half=self._engine.options.fp16)

    def _run_unfused(
        self,
        expectation: Expectation,
        fused: Values,
        findings: Findings,
        meanwhile: Future[list[Array] | None] | None,
    ) -> Values:
        """It is looked into only where it is wrong although the fused run is right."""
        is_spared = self._is_large or self._is_idle(self._session(self._engine))
        if is_spared or not self._scope.explains or (engine := self._engine.unfused()) is None:
            return {}
        with during(self._progress if meanwhile else silent, "running without fusion"):
            outputs = meanwhile.result() if meanwhile else None
        known = expectation.unfused
        if outputs is not None:
            known[expectation.is_half] = as_values(expectation, outputs)
        elif expectation.is_half not in known:
            known[expectation.is_half] = delivered_by(self._session(engine), expectation)
        delivered = known[expectation.is_half]
        if set(expectation.failing(delivered)) - set(expectation.failing(fused)):
            examine(self._session(engine), expectation, delivered, unfused := Findings())
            findings.adopt_unfused(unfused)
        return delivered

    def _try_fp16(
        self, single: Expectation, in_fp32: Examination, findings: Findings
    ) -> Fp16Try | None:
        is_wanted = self._scope.tries_fp16 and self._engine.is_on_phones and self._file.is_tflite
        why_not_run = self._session(self._engine).why_not_run
        has_run = (in_fp32.results or why_not_run) and self._session(self._engine).starts
        may_fit = in_fp32.failure and any(h.fault is WEIGHTS_TOO_LARGE for h in findings.striking)
        if not (is_wanted and (has_run or may_fit)):
            return None
        engine, expectation, found = self._engine.at("fp16"), single.in_fp16(), Findings()
        session = self._session(engine)
        if why_not_run:
            seen = Examination({})
        elif session.inspector and self._scope.explains:
            seen = self._examine_shaders_in_fp16(engine, expectation, in_fp32, found)
        else:
            seen = self._examine(engine, expectation, found, searches=False, known_in_fp32=in_fp32)
        fails_at_worst = self._fails_at_worst(engine, expectation, seen, found)
        if in_fp32.failure and not seen.failure:
            findings.confine_failures_to_fp32(strikes=True)
        findings.adopt_fp16(found)
        if not session.starts or seen.failure or seen.wrong:
            tensors = tensor_rows(seen.run) if seen.run and session.starts else ()
            rows = outcome_of(session, expectation, seen, {}, ()).rows
            return Fp16Try(False, session.partition, rows, tensors)
        if why_not_run and not fails_at_worst:
            return None
        return Fp16Try(not fails_at_worst, session.partition)

    def _fails_at_worst(
        self, engine: Engine, expectation: Expectation, seen: Examination, findings: Findings
    ) -> bool:
        """Only a run that is right is looked past, and only the first sample is varied."""
        is_right = self._session(engine).starts and not (seen.failure or seen.wrong)
        if not (is_right and engine.is_on_phones and self._file.is_tflite):
            return False
        varies = engine not in self._varied
        self._varied.add(engine)
        halves = self._halves_of(engine)
        if self._scope.explains:
            return weigh_worst_case(expectation, halves, varies, findings)
        if strikes := would_strike(expectation, halves, varies):
            findings.add(hazard_of_engine(self._model, MISMATCH, _NOT_SOUGHT), strikes=True)
        return strikes

    def _halves_of(self, engine: Engine) -> Halves:
        assert isinstance(self._model, Model)
        if engine not in self._halves:
            self._halves[engine] = engine.halves(self._model, self._session(engine))
        return self._halves[engine]

    def _try_mixed(self, expectation: Expectation, findings: Findings) -> str | None:
        """Where fp16 fails, whether sums in floats would do."""
        engine = self._engine
        fails = any(hazard.fault.detection is Detection.FP16_RUN for hazard in findings.striking)
        is_asked = self._scope.advises and engine.has_mixed_precision
        if not (fails and is_asked) or engine.options.precision == MIXED:
            return None
        mixed, in_halves = engine.at(MIXED), expectation.in_fp16()
        seen = outside.examine_from_outside(mixed, self._session(mixed), in_halves, Findings())
        is_cured = seen.verdicts and not seen.wrong
        if is_cured and not would_strike(in_halves, self._halves_of(mixed)):
            return _MIXED_CURES
        return None

    def _examine_shaders_in_fp16(
        self, engine: Engine, expectation: Expectation, in_fp32: Examination, findings: Findings
    ) -> Examination:
        """The dispatches are looked into only if fp16 adds to what is known from fp32."""
        session = self._session(engine)
        seen = outside.examine_from_outside(engine, session, expectation, findings)
        news = [
            tensor
            for tensor, verdict in seen.verdicts.items()
            if not verdict.is_right and tensor not in in_fp32.wrong
        ]
        if not news:
            return seen
        if not self._is_large:
            return examine(
                session, expectation, seen.results if session.runs_whole else {}, findings
            )
        judge_results(expectation, seen.results, findings, None)  # for the warnings of excuses
        if lost := [tensor for tensor in news if tensor in seen.wrong]:
            beyond = first_out_of_range(expectation, lost, self._halves_of(engine))
            findings.add(beyond or half_loss.unplaced_loss(expectation, lost[0]), strikes=True)
        return seen

    def _ask_litert(self, expectation: Expectation) -> CrossCheck:
        if not self._asks_litert:
            return CrossCheck()
        single = replace(expectation, is_half=False)
        cpu = CpuEngine(hurries=True)
        try:
            return cross_check(self._file, self._session(cpu), single)
        except DelegateError as refusal:
            self._cpu_refusal = f"the reference was not checked against {cpu.title}: {refusal}"
            return CrossCheck()


def _chosen_tolerances(model: AnyModel, tolerance: Tolerance) -> dict[Tensor, float]:
    outputs = graph_of(model).outputs
    given = tolerances_of([tensor.name for tensor in outputs], tolerance)
    return {tensor: value for tensor, value in zip(outputs, given, strict=True) if value}

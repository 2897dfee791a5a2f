"""Judges what an engine that shows only outputs makes of a sample, and finds out why."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from glfuse.base.errors import DelegateError, EngineUnavailable, NotDelegated
from glfuse.base.progress import Progress
from glfuse.checking.cutting import half_loss
from glfuse.checking.cutting.in_floats import wrong_in_floats
from glfuse.checking.cutting.probe import CutResult, NotRepeated, Probe, Symptom
from glfuse.checking.cutting.runner import Runner
from glfuse.checking.cutting.search import Search
from glfuse.checking.examination import Examination, as_values, delivered_by, judge_results
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Findings, hazard_at, hazard_of_engine
from glfuse.checking.half_range import first_out_of_range
from glfuse.engines.engine import Engine, Session
from glfuse.faults.precision import QUANTIZATION_ROUNDING
from glfuse.faults.unexplained import MISMATCH, NOT_REPEATABLE
from glfuse.importers import ModelFile
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor, Values
from glfuse.module.edges import with_own_outputs
from glfuse.module.standalone import standalone
from glfuse.module.writer import is_heavy

InFp32 = Callable[[Expectation, Findings], Examination]


class Examiner:
    """One model on one engine, for any number of samples."""

    def __init__(
        self, engine: Engine, file: ModelFile, model: Model, session: Session, progress: Progress
    ) -> None:
        self._engine, self._file, self._model, self._session = engine, file, model, session
        self.runner = Runner(engine, progress)
        self._left_out: set[Origin] = set()
        self._failure: str | None = None
        self._has_repeated = False
        self._is_done = False  # no further sample could add to the findings

    def close(self) -> None:
        self.runner.close()

    def examine(
        self,
        expectation: Expectation,
        findings: Findings,
        in_fp32: InFp32 | None = None,
        searches: bool = True,
    ) -> Examination:
        """With `in_fp32`, faults are looked for there, so that rounding is never blamed for one."""
        seen = Examination({})
        try:
            seen = self.run(expectation, findings)
            is_open = self._engine.runs_other_models and not self._is_done
            if is_open and (seen.wrong or seen.failure):
                if seen.failure or not (self._has_repeated or in_fp32):
                    self._require_repeat(expectation, seen)
                self._explain(expectation, seen, findings, in_fp32, searches)
        except NotRepeated as difference:
            self._is_done = True
            message = f"{self._engine.title} does not repeat itself: {difference}"
            findings.add(hazard_of_engine(self._model, NOT_REPEATABLE, message), strikes=True)
        self._warn_of_predictions(findings)
        return seen

    def run(self, expectation: Expectation, findings: Findings) -> Examination:
        """It lists what the engine declines, and explains no wrong result."""
        try:  # a hang is not sat through again for every sample
            results = {} if self._failure else delivered_by(self._session, expectation)
        except NotDelegated:
            results = {}
        except DelegateError as failure:
            self._failure = str(failure)
        for hazard in self._session.hazards:
            findings.add(hazard, strikes=True)
        if self._failure:
            return Examination({}, failure=self._failure)
        split = self._session.partition
        if self._engine.is_on_phones and split.on_cpu and not split.on_gpu:
            return Examination({})
        in_floats = partial(wrong_in_floats, self.runner, self._file, expectation)
        test = in_floats if self._engine.runs_other_models else None
        return Examination(results, judge_results(expectation, results, findings, test))

    def _require_repeat(self, expectation: Expectation, seen: Examination) -> None:
        """Else a loose cable would be blamed on the model."""
        if self._is_known_to_stop():
            return
        self._has_repeated = True
        first = f"failed ({seen.failure})" if seen.failure else "gave wrong numbers"
        try:
            outputs = self._run_again(expectation.inputs)
        except DelegateError as failure:
            if seen.failure:
                return
            second = f"failed ({failure})"
        else:
            verdicts = expectation.verdicts(as_values(expectation, outputs))
            if not seen.failure and not all(verdicts[tensor].is_right for tensor in seen.wrong):
                return
            second = "did not" if seen.failure else "gave the right ones"
        raise NotRepeated(f"it {first}, and on the same model and inputs it then {second}")

    def _run_again(self, inputs: Sequence[Array]) -> list[Array]:
        self.runner.runs += 1
        if not self._failure:
            return self._session.run(inputs)
        with self._engine.load(self._file, self._model) as fresh:  # the old one stays failed
            return fresh.run(inputs)

    def _is_known_to_stop(self) -> bool:
        return any(hazard.is_fatal for hazard in self._session.hazards)

    def _explain(
        self,
        expectation: Expectation,
        seen: Examination,
        findings: Findings,
        in_fp32: InFp32 | None,
        searches: bool,
    ) -> None:
        there = in_fp32(expectation, findings) if in_fp32 else None
        if there and there.failure:
            if not seen.failure:
                findings.confine_failures_to_fp32(strikes=False)
                findings.add(self._loss_without_twin(expectation, seen.wrong), strikes=True)
            return
        if seen.failure:
            self._is_done = True
            if not self._is_known_to_stop():
                self._place_failure(expectation, seen.failure, findings, searches)
        elif there is None:
            seen = self._with_own_outputs(expectation, seen, findings)
            if seen.wrong:
                self._place_errors(expectation, seen, findings)
        elif lost := [tensor for tensor in seen.wrong if tensor not in there.wrong]:
            loss = self._loss(expectation, seen, lost, searches)
            findings.add(replace(loss, engine=self._engine.name), strikes=True)

    def _with_own_outputs(
        self, expectation: Expectation, seen: Examination, findings: Findings
    ) -> Examination:
        """No cut shows a fault of the outputs' listing, so the whole model is run without it."""
        predicted = self._engine.predict(self._model) if self._model.shared_outputs else []
        suspects = [h for h in predicted if h.fault.is_at_edge and h.tensor in seen.wrong]
        if not suspects:
            return seen
        file = self._file.with_module(with_own_outputs(self._file.module, self._model).module)
        model = file.operators([array.shape for array in expectation.inputs])
        try:
            outputs = self.runner.run(standalone(file.module, model), expectation.inputs)
        except DelegateError:
            return seen
        results = as_values(expectation, outputs)
        repaired = Examination(results, expectation.verdicts(results))
        cured = [hazard for hazard in suspects if hazard.tensor not in repaired.wrong]
        if cured:  # the engine may have recovered since
            self._require_repeat(expectation, seen)
        for hazard in cured:
            message = f"{hazard.message}. With a copy in its place, it is right"
            findings.add(replace(hazard, message=message), strikes=True)
        return repaired if cured else seen

    def _probe(self, expectation: Expectation, targets: Sequence[Tensor], results: Values) -> Probe:
        if any(not expectation.fails(results[t], t) for t in targets if t in results):
            # The run in floats has shown a fault that is no larger than quantization's noise.
            expectation = replace(expectation, refused=frozenset([QUANTIZATION_ROUNDING]))
        on_cpu = self._session.on_cpu if self._session.starts else ()
        operators = self._model.file_operators
        on_gpu = [op for op in operators if op.parts and op.origin not in on_cpu]
        return Probe(self.runner, self._file, expectation, targets, on_gpu)

    def _search(self, probe: Probe, whole: CutResult, seen: Examination) -> list[Hazard]:
        if is_heavy(self._file.module):  # a cut may be as large again
            self._session.unload()
        search = Search(probe, self._left_out)
        found = search.run(whole)
        self._is_done = self._is_done or search.gave_up
        if any(hazard.effect is Effect.FAILED for hazard in found) and not self._passes_self_test():
            raise NotRepeated("it has begun to fail on a trivial model too")
        if any(hazard.fault is MISMATCH for hazard in found):  # the engine may have recovered since
            self._require_repeat(probe.expectation, seen)
        return found

    def _place_errors(
        self, expectation: Expectation, seen: Examination, findings: Findings
    ) -> None:
        probe = self._probe(expectation, seen.wrong, seen.results)
        found = self._search(probe, _wrong(seen, seen.wrong), seen)
        is_unexplained = found and all(hazard.fault is MISMATCH for hazard in found)
        if is_unexplained and not self._engine.is_on_phones and not self._passes_self_test():
            self._is_done = True
            message = f"{self._engine.title} is wrong, and so it is on a trivial model"
            found = [hazard_of_engine(self._model, MISMATCH, message)]
        for hazard in found:
            findings.add(hazard, strikes=True)

    def _place_failure(
        self, expectation: Expectation, failure: str, findings: Findings, searches: bool
    ) -> None:
        message = f"{self._engine.title} fails ({failure})"
        if searches and self._passes_self_test():
            probe = self._probe(expectation, self._model.graph.outputs, {})
            whole, seen = CutResult(Symptom.FAILS, failure), Examination({}, failure=failure)
            for hazard in self._search(probe, whole, seen):
                findings.add(hazard, strikes=True)
            return
        if searches:
            message += ", and so it does on a trivial model, so nothing was searched"
        hazard = hazard_of_engine(self._model, MISMATCH, message)
        findings.add(replace(hazard, effect=Effect.FAILED, reason=failure), strikes=True)

    def _passes_self_test(self) -> bool:
        self.runner.runs += 1
        try:
            self._engine.self_test()
        except EngineUnavailable:
            return False
        return True

    def _loss(
        self, expectation: Expectation, seen: Examination, lost: list[Tensor], searches: bool
    ) -> Hazard:
        halves = self._engine.halves(self._model, self._session)
        if beyond := first_out_of_range(expectation, lost, halves):
            return beyond  # the reference fails there too, so the run need not be repeated
        # Only a command has a cable that may be loose; else the repeat serves the search.
        if not self._has_repeated and (searches or not self._engine.is_on_phones):
            self._require_repeat(expectation, seen)
        if not searches:
            return half_loss.unplaced_loss(expectation, lost[0])
        probe = self._probe(expectation, lost, seen.results)
        probe.remember(probe.on_gpu, _wrong(seen, lost))
        return half_loss.first_loss(probe)

    def _loss_without_twin(self, expectation: Expectation, wrong: Sequence[Tensor]) -> Hazard:
        """With no run in fp32, only the reference can show a cause."""
        halves = self._engine.halves(self._model, self._session)
        message = "it is wrong, and with no run in fp32 a fault cannot be told from rounding"
        unexplained = hazard_at(expectation.graph, wrong[0], MISMATCH, message)
        cause = first_out_of_range(expectation, wrong, halves) or unexplained
        return replace(cause, engine=self._engine.name)

    def _warn_of_predictions(self, findings: Findings) -> None:
        """Other inputs may set off a fault that this engine is known to have."""
        on_cpu = self._session.on_cpu if self._session.starts else ()
        for hazard in self._engine.predict(self._model):
            is_on_gpu = not any(origin in on_cpu for origin in hazard.pattern)
            if hazard.engine == self._engine.name and is_on_gpu and not hazard.fault.is_rare:
                message = f"it was not seen to strike, but in this pattern {hazard.message}"
                findings.add(replace(hazard, message=message), strikes=False)


def _wrong(seen: Examination, wrong: Sequence[Tensor]) -> CutResult:
    error = max(seen.verdicts[tensor].error for tensor in wrong)
    return CutResult(Symptom.WRONG, error=error, results={t: seen.results[t] for t in wrong})

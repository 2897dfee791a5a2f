"""Judges what an engine that shows only outputs makes of a sample, and finds out why."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from glfuse.base.errors import DelegateError
from glfuse.base.progress import Progress
from glfuse.checking.cutting import half_loss
from glfuse.checking.cutting.excuses import excuse_as_quantized, excuse_as_undefined
from glfuse.checking.cutting.probe import Probe, Trial, Verdict
from glfuse.checking.cutting.runner import Runner
from glfuse.checking.cutting.search import Search
from glfuse.checking.examination import Examination, delivered_by
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Excuses, Findings, hazard_at
from glfuse.checking.half_range import first_out_of_range
from glfuse.checking.instability import excuse_as_unstable
from glfuse.checking.quantization import allowances
from glfuse.editing.flatbuffer import trivial_model
from glfuse.engines.engine import Engine, Session
from glfuse.faults.unexplained import MISMATCH
from glfuse.importers import ModelFile
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor, Values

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
        seen = self._run(expectation, findings)
        wrong = list(seen.unexcused(expectation))
        if in_fp32 and (wrong or seen.failure):
            single = replace(expectation, is_half=False)
            there = in_fp32(single, findings)
            if there.failure:
                return seen
            failing = single.failing(there.results)
            seen = replace(seen, excuses=seen.excuses | there.excuses)
            if lost := [tensor for tensor in wrong if tensor not in failing]:
                loss = self._loss(expectation, seen, lost, searches)
                findings.add(replace(loss, engine=self._engine.name), strikes=True)
            wrong = []
        if seen.failure and not self._is_done:
            if not any(hazard.is_fatal for hazard in self._session.hazards):
                self._place_failure(expectation, seen.failure, findings, searches)
            self._is_done = True
        elif wrong and self._engine.runs_other_models and not self._is_done:
            self._place_errors(expectation, seen.results, wrong, findings)
        self._warn_of_predictions(findings)
        return seen

    def _run(self, expectation: Expectation, findings: Findings) -> Examination:
        try:  # a hang is not sat through again for every sample
            results = {} if self._failure else delivered_by(self._session, expectation)
        except DelegateError as failure:
            self._failure = str(failure)
        for hazard in self._session.hazards:
            findings.add(hazard, strikes=True)
        if self._failure:
            return Examination({}, failure=self._failure)
        split = self._session.partition
        if self._engine.is_on_phones and split.on_cpu and not split.on_gpu:
            return Examination({})
        return Examination(results, self._excuses(expectation, results, findings))

    def _excuses(self, expectation: Expectation, results: Values, findings: Findings) -> Excuses:
        excuses: Excuses = {}

        def rest() -> Values:
            return {t: results[t] for t in expectation.failing(results) if t not in excuses}

        excuses |= excuse_as_undefined(expectation, rest(), findings)
        excuses |= excuse_as_unstable(expectation, rest(), findings)
        if failing := rest():
            allowed = allowances(expectation)
            runner, file = self.runner, self._file
            excuses |= excuse_as_quantized(runner, file, expectation, failing, allowed, findings)
        return excuses

    def _probe(self, expectation: Expectation, targets: Sequence[Tensor]) -> Probe:
        on_cpu = self._session.on_cpu if self._session.starts else ()
        operators = self._model.file_operators
        on_gpu = [own for own in operators if own.parts and own.origin not in on_cpu]
        return Probe(self.runner, self._file, expectation, targets, on_gpu)

    def _search(self, probe: Probe, whole: Trial, findings: Findings) -> None:
        search = Search(probe, self._left_out)
        for hazard in search.run(whole):
            findings.add(hazard, strikes=True)
        self._is_done = search.gave_up

    def _place_errors(
        self, expectation: Expectation, results: Values, wrong: list[Tensor], findings: Findings
    ) -> None:
        # Where an error is beyond the noise of quantization, that noise must not be taken for it.
        raised = {
            tensor: allowed
            for tensor, allowed in allowances(expectation).items()
            if tensor in wrong and results[tensor].dtype.kind == "f"
            if expectation.tolerances[tensor] < allowed < expectation.error(results[tensor], tensor)
        }
        if raised:
            expectation = replace(expectation, tolerances={**expectation.tolerances, **raised})
        probe = self._probe(expectation, wrong)
        self._search(probe, _wrong(expectation, results, wrong), findings)

    def _place_failure(
        self, expectation: Expectation, failure: str, findings: Findings, searches: bool
    ) -> None:
        message = f"{self._engine.title} fails ({failure})"
        if searches and self._runs_anything():
            probe = self._probe(expectation, self._model.graph.outputs)
            self._search(probe, Trial(Verdict.FAILS, failure), findings)
            return
        if searches:
            message += ", and so it does on a trivial model, so nothing was searched"
        first = self._model.graph.outputs[0]
        hazard = hazard_at(self._model.graph, first, MISMATCH, message)
        findings.add(replace(hazard, effect=Effect.FAILED, reason=failure), strikes=True)

    def _runs_anything(self) -> bool:
        try:
            self.runner.run(trivial_model(), [np.ones((1, 2, 2, 4), np.float32)])
        except DelegateError:
            return False
        return True

    def _loss(
        self, expectation: Expectation, seen: Examination, lost: list[Tensor], searches: bool
    ) -> Hazard:
        if beyond := first_out_of_range(expectation, lost):
            return beyond
        if not searches:
            return half_loss.unplaced_loss(expectation, lost[0])
        probe = self._probe(expectation, lost)
        probe.remember(probe.on_gpu, _wrong(expectation, seen.results, lost))
        return half_loss.first_loss(probe)

    def _warn_of_predictions(self, findings: Findings) -> None:
        """Other inputs may set off a fault that this engine is known to have."""
        for hazard in self._engine.predict(self._model):
            is_on_gpu = not any(origin in self._session.on_cpu for origin in hazard.pattern)
            if hazard.engine == self._engine.name and is_on_gpu and not hazard.fault.is_rare:
                message = f"it was not seen to strike, but in this pattern {hazard.message}"
                findings.add(replace(hazard, message=message), strikes=False)


def _wrong(expectation: Expectation, results: Values, wrong: Sequence[Tensor]) -> Trial:
    error = max(expectation.error(results[tensor], tensor) for tensor in wrong)
    return Trial(Verdict.WRONG, error=error, results={tensor: results[tensor] for tensor in wrong})

"""Finds the dispatches that make the results of an fp32 run wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

from glfuse.checking.causes import causes_of, harmless_causes_of, is_erring, is_undefined, lines_of
from glfuse.checking.findings import Findings, hazard_at
from glfuse.checking.isolation import Isolated
from glfuse.checking.run import Run
from glfuse.faults.precision import UNDEFINED_NAN
from glfuse.faults.unexplained import MISMATCH
from glfuse.ir.fault import Effect, Fault, Hazard
from glfuse.ir.tensor import Tensor


def weigh_hazards(run: Run, findings: Findings) -> list[Tensor]:
    """List what planning saw. Returns the results that are wrong because nothing wrote them."""
    expectation, unwritten = run.expectation, []
    for tensor, count in run.written.items():
        if count < tensor.size:
            flawless = expectation.values[tensor].copy()
            flawless.flat[count:] = 0
            if not expectation.verdict(flawless, tensor).is_right:
                unwritten.append(tensor)
    is_explained = any(hazard.is_predicted for hazard in run.plan.trace.hazards)
    for hazard in run.plan.trace.hazards:
        strikes = hazard.is_predicted
        if hazard.effect is Effect.UNWRITTEN_OUTPUT:
            in_model = run.stepper.counterpart(hazard.tensor)
            is_lost = run.written.get(in_model) == 0
            strikes = in_model in unwritten if is_lost else any(map(run.written.get, unwritten))
            is_explained |= strikes
        if not hazard.is_certain:
            findings.add(hazard, strikes)
    for tensor in () if is_explained else unwritten:
        message = f"no dispatch writes all of {tensor.name!r}"
        findings.add(hazard_at(expectation.graph, tensor, MISMATCH, message), strikes=True)
    return unwritten


def diagnose(run: Run, failing: Sequence[Tensor], findings: Findings) -> None:
    """Each failing result gets a finding."""
    erring = [result for result in run.isolated if is_erring(run, result, result.error)]
    for result in erring:
        for hazard in harmless_causes_of(run, result):
            findings.add(hazard, False, lines_of(result.shader, hazard))
    undefined = [result for result in erring if is_undefined(run, result)]
    suspects = [result for result in erring if result not in undefined]
    _Search(run, findings, list(failing)).explain(suspects, undefined)


@dataclass
class _Search:
    """Each step strikes off the results that it accounts for."""

    run: Run
    findings: Findings
    unexplained: list[Tensor]

    def explain(self, suspects: list[Isolated], undefined: list[Isolated]) -> None:
        self._blame_those_that_suffice(suspects)
        for result in self._upstream(undefined, self._cured_by(undefined)):
            shader = result.shader
            message = f"{shader} spreads a NaN to values that do not depend on it"
            self.findings.add(
                Hazard(UNDEFINED_NAN, shader.origins[0], shader.output, message), True
            )
        if self.unexplained and self.run.expectation.is_quantized:
            self._undo_quantization()
        if together := self._cured_by(suspects + undefined):
            for result in self._upstream(suspects, together):
                self._blame(result)
        for tensor in self.unexplained:
            message = f"no one dispatch is to blame, but small errors add up by {tensor.name!r}"
            self.findings.add(self._hazard_at(tensor, MISMATCH, message), strikes=True)

    def _blame_those_that_suffice(self, suspects: list[Isolated]) -> None:
        failing = list(self.unexplained)
        for result in self._upstream(suspects, failing):
            if harmed := self.run.expectation.failing_after(result.results, failing):
                self._blame(result)
                self._strike_off(harmed)

    def _cured_by(self, results: list[Isolated]) -> list[Tensor]:
        """The unexplained results that are right once these dispatches are."""
        shaders = {result.shader for result in self._upstream(results, self.unexplained)}
        if not shaders:
            return []
        still_failing = self.run.correcting(shaders).failing
        cured = [tensor for tensor in self.unexplained if tensor not in still_failing]
        self._strike_off(cured)
        return cured

    def _undo_quantization(self) -> None:
        """Without rounding to steps, no tie can go the other way, and a small fault stands out."""
        smooth = self.run.unrounded()
        still_failing = [tensor for tensor in self.unexplained if tensor in smooth.failing]
        if still_failing:
            diagnose(smooth, still_failing, self.findings)
        self._strike_off(still_failing)

    def _blame(self, result: Isolated) -> None:
        for hazard in causes_of(self.run, result):
            self.findings.add(hazard, True, lines_of(result.shader, hazard))

    def _strike_off(self, tensors: list[Tensor]) -> None:
        self.unexplained = [tensor for tensor in self.unexplained if tensor not in tensors]

    def _upstream(self, results: list[Isolated], tensors: Sequence[Tensor]) -> list[Isolated]:
        sources = self.run.expectation.graph.upstream_of(tensors)
        return [result for result in results if not sources.isdisjoint(result.results)]

    def _hazard_at(self, tensor: Tensor, fault: Fault, message: str) -> Hazard:
        return hazard_at(self.run.expectation.graph, tensor, fault, message)

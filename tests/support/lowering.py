"""Lowers a case, and says what the result is made of."""

from collections import Counter
from dataclasses import dataclass

from glfuse.importers import open_model
from glfuse.ir.fault import Effect
from glfuse.ir.options import PlanOptions
from glfuse.module.writer import write_module
from glfuse.rewriting.lowering import Goal, Lowered, lower
from glfuse.selftest.case import Case
from glfuse.targets import TARGETS
from glfuse.targets.gl.passes import plan_delegate
from tests.support.outputs import assert_outputs_match


@dataclass(frozen=True)
class Outcome:
    original: Case
    case: Case
    lowered: Lowered

    @property
    def names(self):
        return Counter(operator.origin.name for operator in self.case.model().file_operators)

    def blockers(self):
        hazards = plan_delegate(self.case.model(), PlanOptions("delegate")).trace.hazards
        return [hazard for hazard in hazards if hazard.code in ("unsupported", "batch_ignored")]

    def assert_same_numbers(self, on_litert=True):
        wanted = self.original.reference_outputs()
        assert_outputs_match(self.original, self.case.reference_outputs(), wanted)
        if on_litert:
            assert_outputs_match(self.original, self.case.litert_outputs(), wanted, 1e-4)

    def assert_starts(self):
        """Nothing stops the delegate, and what stays on the CPU has its reason."""
        for hazard in self.blockers():
            assert (hazard.effect, hazard.would_stop) == (Effect.LEFT_TO_CPU, False), hazard.message
            assert self.lowered.left[self.lowered.positions[hazard.origin.position]]

    def assert_whole(self):
        assert [hazard.message for hazard in self.blockers()] == []


def lowered(case, engines=("gl", "drift")):
    goal = Goal([TARGETS[name] for name in engines])
    result = lower(open_model(case.content).module, case.model(), goal)
    return Outcome(case, Case(write_module(result.module), case.inputs), result)


def has_quantized_weights(case):
    """LiteRT then rounds their inputs to 8 bits, which the reference does not."""
    operands = (x for operator in case.model().file_operators for x in operator.inputs if x)
    return any(x.scales is not None for x in operands)

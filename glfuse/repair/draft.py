"""One version of a model under repair, and what is wrong with it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

from glfuse.checking.check import check_model
from glfuse.checking.half_precision import LARGEST_HALF
from glfuse.checking.remedies import finding_of
from glfuse.checking.report import Finding, Report
from glfuse.delegate.devices import DEVICES
from glfuse.editing.editor import Editor
from glfuse.engines.modes import make_plan
from glfuse.importers import ModelFile, open_model
from glfuse.importers.samples import Sample
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor
from glfuse.reference import evaluate
from glfuse.reference.compare import error_of, largest_magnitude
from glfuse.runtime.context import Context

EQUIVALENT = 1e-5  # of an output's range; a repair reorders a sum at most


class Depth(IntEnum):
    """How closely a draft is looked at. Each depth costs more, and includes those before it."""

    PLAN = 0
    RUN = 1
    FP16 = 2


@dataclass(frozen=True, eq=False)
class Draft:
    context: Context
    file: ModelFile
    samples: Sequence[Sample]
    options: PlanOptions
    positions: Sequence[int]  # for each operator, the one in the user's file that it stems from

    @cached_property
    def model(self) -> Model:
        model = self.file.model(self.samples[0].shapes)
        assert isinstance(model, Model)
        return model

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.model, self.options)

    @cached_property
    def values(self) -> dict[Tensor, Array]:
        return evaluate(self.model.graph, self.samples[0].arrays)

    @cached_property
    def report(self) -> Report:
        return self._check("fp32")

    @cached_property
    def fp16_report(self) -> Report:
        return self._check("fp16")

    def _check(self, precision: str) -> Report:
        options = replace(self.options, precision=precision)
        return check_model(self.context, self.file, self.samples, options, thorough=False).report

    @property
    def excess_buffers(self) -> int:
        overfull = {f.tensor for f in self.plan.trace.faults if f.code == "too_many_buffers"}
        limit = DEVICES[self.options.device].max_buffers
        return sum(len(s.bindings) - limit for s in self.plan.graph if s.output in overfull)

    def problems(self, depth: Depth) -> list[Finding]:
        """Hazards count whether they struck or not: other inputs may set them off."""
        found = [finding_of(fault) for fault in self.plan.trace.faults]
        if depth >= Depth.RUN:
            seen = self.report.findings + self.report.warnings
            found += (problem for problem in seen if problem.code == "spare_lanes")
        if depth >= Depth.FP16 and max(map(largest_magnitude, self.values.values())) > LARGEST_HALF:
            found += (f for f in self.fp16_report.findings if f.code == "fp16_overflow")
        return found

    def key(self, problem: Finding) -> tuple[str, int]:
        """Names a problem across drafts."""
        return problem.code, self.positions[problem.operator]

    def editor(self, position: int) -> Editor:
        return Editor(self.file, self.model, self.values, position)

    def edited(self, editor: Editor, position: int) -> "Draft":
        content, old_positions = editor.finish()
        file = replace(open_model(content, self.file.signature), name=self.file.name)
        positions = [self.positions[position if old is None else old] for old in old_positions]
        return replace(self, file=file, positions=positions)

    def outputs(self) -> list[Array]:
        return [self.values[tensor] for tensor in self.model.graph.outputs]

    def differs_from(self, actual: Iterable[Array], expected: Iterable[Array]) -> float:
        triples = zip(actual, expected, self.model.graph.outputs, strict=True)
        return max(error_of(a, b, tensor) for a, b, tensor in triples)

"""One version of a model under repair, and what is wrong with it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from glfuse.checking.check import Checked, check_model
from glfuse.checking.expectation import Expectation
from glfuse.checking.judge import BARE
from glfuse.checking.report import Finding
from glfuse.editing.editor import Editor
from glfuse.engines.engine import Engine
from glfuse.importers import ModelFile, open_model
from glfuse.importers.samples import Sample
from glfuse.ir.fault import Detection, Hazard
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import LARGEST_HALF
from glfuse.reference import evaluate
from glfuse.reference.compare import error_of, largest_magnitude


@dataclass(frozen=True, eq=False)
class Draft:
    engines: Sequence[Engine]  # that it is repaired for, in fp32
    engine: Engine  # the one that its problems are looked for on
    file: ModelFile
    samples: Sequence[Sample]
    positions: Sequence[int]  # for each operator, the one in the user's file that it stems from

    @cached_property
    def model(self) -> Model:
        return self.file.operators(self.samples[0].shapes)

    @cached_property
    def plan(self) -> Plan | None:
        return next(filter(None, (engine.plan(self.model) for engine in self.engines)), None)

    @property
    def dispatches(self) -> int:
        return len(self.plan.dispatches) if self.plan else 0

    @cached_property
    def predicted(self) -> list[Hazard]:
        return [hazard for engine in self.engines for hazard in engine.predict(self.model)]

    @cached_property
    def expectation(self) -> Expectation:
        inputs = self.samples[0].arrays
        return Expectation(self.model, inputs, evaluate(self.model.graph, inputs), tolerances={})

    @cached_property
    def checked(self) -> Checked:
        return check_model(self.engine, self.file, self.samples, scope=BARE)

    @cached_property
    def checked_in_fp16(self) -> Checked:
        return check_model(self.engine.at("fp16"), self.file, self.samples, scope=BARE)

    def problems(self, depth: Detection) -> list[Hazard]:
        """Hazards count whether they struck or not: other inputs may set them off."""
        found = list(self.predicted)
        # Without a plan to look into, a run names only what was predicted anyway.
        if depth >= Detection.RUN and self.plan and self.engine is self.engines[0]:
            found += _repairable(self.checked, Detection.RUN)
        if depth >= Detection.FP16_RUN and self._leaves_half_range:
            found += _repairable(self.checked_in_fp16, Detection.FP16_RUN, only_findings=True)
        return found

    @property
    def _leaves_half_range(self) -> bool:
        return max(map(largest_magnitude, self.expectation.values.values())) > LARGEST_HALF

    @property
    def excess(self) -> int:
        return sum(hazard.excess for hazard in self.problems(Detection.PLAN))

    def key(self, problem: Hazard) -> tuple[str, int]:
        """Names a problem across drafts."""
        return problem.code, self.positions[problem.origin.position]

    def in_users_file(self, finding: Finding) -> Finding:
        positions = self.positions or [0]

        def renumbered(number: re.Match[str]) -> str:
            return (
                str(positions[place]) if (place := int(number[0])) < len(positions) else number[0]
            )

        return replace(
            finding,
            operator=positions[finding.operator],
            pattern=tuple(dict.fromkeys(positions[place] for place in finding.pattern)),
            message=re.sub(r"(?<=\w #)\d+", renumbered, finding.message),
        )

    def editor(self, position: int) -> Editor:
        return Editor(self.file, self.model, self.expectation.values, position)

    def edited(self, editor: Editor, position: int) -> "Draft":
        content, old_positions = editor.finish()
        file = replace(open_model(content, self.file.signature), name=self.file.name)
        positions = [self.positions[position if old is None else old] for old in old_positions]
        return replace(self, file=file, positions=positions)

    def outputs(self) -> list[Array]:
        return [self.expectation.values[tensor] for tensor in self.model.graph.outputs]

    def gap(self, actual: Iterable[Array], expected: Iterable[Array], tolerance: float) -> float:
        """The largest error between two sets of outputs that are to be held to `tolerance`."""
        triples = zip(actual, expected, self.model.graph.outputs, strict=True)
        return max(
            error_of(a, b, t, floor=self.expectation.floor(t, tolerance)) for a, b, t in triples
        )


def _repairable(
    checked: Checked, detection: Detection, only_findings: bool = False
) -> list[Hazard]:
    struck = {(finding.code, finding.operator) for finding in checked.report.findings}
    return [
        hazard
        for hazard in checked.hazards
        if hazard.fault.detection is detection and hazard.fault.repair
        if not only_findings or (hazard.code, hazard.origin.position) in struck
    ]

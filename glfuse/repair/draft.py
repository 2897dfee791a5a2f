"""One version of a model under repair, and what running it shows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from glfuse.base.progress import Progress, during
from glfuse.base.text import counted
from glfuse.checking.ahead import run_ahead
from glfuse.checking.check import Checked, check_model
from glfuse.checking.expectation import Expectation
from glfuse.checking.recomputed import elements_of, expectation_of
from glfuse.checking.report import Finding
from glfuse.checking.scope import Scope
from glfuse.engines.engine import Engine
from glfuse.engines.predicted import PredictedEngine
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.module.module import Module
from glfuse.reference.halves import Halves
from glfuse.repair.forecast import Forecast
from glfuse.targets import TARGETS
from glfuse.targets.gl.target import GL
from glfuse.targets.halves import halves_of
from glfuse.targets.target import Target

# Lower than that of `check`, since several versions of the model are held at once.
_MOST_ELEMENTS = 24 << 20
_IDLE = "it does not start"


@dataclass(frozen=True)
class Job:
    """What stays the same from draft to draft."""

    engines: Sequence[Engine]  # that it is repaired for
    samples: Sequence[Sample]
    tries_fp16: bool
    progress: Progress
    optional: Sequence[str] = ()  # the engines that need not take the model
    has_new_transposes: bool = False  # at the edges, which the model's own may cancel
    unseen: Sequence[Sample] = ()  # further inputs on which each step must keep the results

    @property
    def cares_for_fp16(self) -> bool:
        return self.tries_fp16 or any(engine.options.fp16 for engine in self.engines)

    @property
    def targets(self) -> list[Target]:
        return [TARGETS[engine.name] for engine in self.engines]

    @property
    def chosen(self) -> list[Target]:
        return [target for target in self.targets if target.name not in self.optional]

    @property
    def options(self) -> PlanOptions:
        """With the device, which only some engines are given."""
        devices = (engine.options.device for engine in self.engines)
        return PlanOptions("delegate", max(devices, key=lambda name: name != PlanOptions.device))


@dataclass(frozen=True, eq=False)
class Draft:
    job: Job
    file: ModelFile
    model: Model
    numbers: Sequence[int]  # for each operator, the one in the user's file that it stems from
    stems: Sequence[int]  # and the one in the draft that the repairs started from
    _checks: dict[Engine, Checked] = field(default_factory=dict, init=False)
    _verdicts: dict[Engine, Checked] = field(default_factory=dict, init=False)

    @property
    def is_large(self) -> bool:
        return elements_of(self.model.graph) > _MOST_ELEMENTS

    @property
    def is_huge(self) -> bool:
        return elements_of(self.model.graph) > Scope.most_elements

    @cached_property
    def forecasts(self) -> dict[Target, Forecast]:
        job = self.job
        with during(job.progress, f"planning {counted(len(self.numbers), 'operator')}"):
            return {target: Forecast.of(target, self.model, job.options) for target in job.targets}

    @property
    def predicted(self) -> list[Hazard]:
        return [hazard for forecast in self.forecasts.values() for hazard in forecast.hazards]

    @property
    def dispatches(self) -> list[int]:
        """Of the GL delegate, if it is among the engines."""
        return list(self.forecasts[GL].dispatches) if GL in self.forecasts else []

    @property
    def protected(self) -> list[Target]:
        """Those that must take a repair's new operators: the chosen, and any that run it whole."""
        whole = (t for t, plan in self.forecasts.items() if plan.starts and not plan.on_cpu)
        return list(dict.fromkeys((*self.job.chosen, *whole)))

    @property
    def idle(self) -> set[str]:
        """The optional engines that lack its operators. No phone meets their faults, then."""
        return {
            target.name
            for target, forecast in self.forecasts.items()
            if target.name in self.job.optional
            and any(hazard.stops_for_lack for hazard in forecast.hazards)
        }

    @cached_property
    def halves(self) -> dict[str, Halves]:
        """What each engine that could run it holds in half floats."""
        options = replace(self.job.options, precision="fp16")
        return {
            target.name: halves_of(self.model, target.plan(self.model, options), options)
            for target in self.forecasts
            if target.name not in self.idle
        }

    @cached_property
    def expectation(self) -> Expectation:
        return expectation_of(self.model, self.job.samples[0], _MOST_ELEMENTS, self.job.progress)

    @property
    def outputs(self) -> list[Array]:
        return [self.expectation.values[tensor] for tensor in self.model.graph.outputs]

    def run_ahead(self) -> None:
        """For a draft that is about to be checked on all engines."""
        job = self.job
        engines = [engine for engine in job.engines if engine not in self._checks]
        run_ahead(engines, self.file, self.model, job.samples[0], job.tries_fp16)

    def checked(self, engine: Engine) -> Checked:
        """The check that looks for problems is also the last one, if it finds none to repair."""
        if engine not in self._checks:
            self._checks[engine] = self._check(engine, explains=True)
        return self._checks[engine]

    def judged(self, engine: Engine) -> Checked:
        """Whether it is right, but perhaps not why not, which takes most of a check's time."""
        if engine in self._checks:
            return self._checks[engine]
        if engine not in self._verdicts:
            self._verdicts[engine] = self._check(engine, explains=False)
        return self._verdicts[engine]

    def _check(self, engine: Engine, explains: bool) -> Checked:
        job = self.job
        scope = Scope(
            asks_litert=explains and engine == job.engines[0],
            explains=explains,
            tries_fp16=job.tries_fp16 and not engine.options.fp16,
            most_elements=_MOST_ELEMENTS,
        )
        is_idle = engine.name in self.idle
        judged = PredictedEngine(engine.options, engine, _IDLE) if is_idle else engine
        return check_model(
            judged, self.file, job.samples, None, job.progress, scope, self.expectation
        )

    def on(self, sample: Sample) -> "Draft":
        is_resized = sample.shapes != self.job.samples[0].shapes
        model = self.file.operators(sample.shapes) if is_resized else self.model
        return replace(self, job=replace(self.job, samples=[sample]), model=model)

    def key(self, problem: Hazard) -> tuple[str, int]:
        """Names a problem across drafts."""
        return problem.code, self.stems[problem.origin.position]

    def followed_by(self, module: Module, parents: Sequence[int]) -> "Draft":
        """`parents` has, for each operator of the new module, the one here that it stems from."""
        file = self.file.with_module(module)
        numbers, stems = ([(old or [0])[n] for n in parents] for old in (self.numbers, self.stems))
        return Draft(self.job, file, file.operators(self.job.samples[0].shapes), numbers, stems)

    def in_users_file(self, finding: Finding) -> Finding:
        numbers = self.numbers or [0]

        def renumbered(number: re.Match[str]) -> str:
            return str(numbers[place]) if (place := int(number[0])) < len(numbers) else number[0]

        return replace(
            finding,
            operator=None if finding.operator is None else numbers[finding.operator],
            pattern=tuple(dict.fromkeys(numbers[place] for place in finding.pattern)),
            message=re.sub(r"(?<=\w #)\d+", renumbered, finding.message),
            decision=finding.decision and re.sub(r"(?<=:)\d+", renumbered, finding.decision),
        )

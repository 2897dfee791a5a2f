"""The options of one call, whether they come from the command line, Python or pyproject.toml.

It imports what it needs when it needs it, which keeps `--help` quick.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glfuse.base.choices import ALL_ENGINES, ENGINES, GLChoice
from glfuse.base.errors import InputError, require, require_one_of
from glfuse.base.progress import Progress, silent
from glfuse.ir.options import PlanOptions

if TYPE_CHECKING:
    from glfuse.checking.check import Checked
    from glfuse.checking.judge import Scope
    from glfuse.checking.report import Finding
    from glfuse.engines.engine import Engine
    from glfuse.importers import ModelFile, ModelSource
    from glfuse.importers.samples import InputSource, Sample
    from glfuse.ir.model import AnyModel
    from glfuse.ir.passes import Pass
    from glfuse.ir.plan import Plan
    from glfuse.reference.compare import Tolerance
    from glfuse.repair.result import Repair


@dataclass(frozen=True)
class Request:
    fusion: str = "delegate"
    device: str = "generic"
    precision: str | None = None  # fp32; and a check also tries fp16
    switch_off: Iterable[str] = ()
    signature: str | None = None
    shapes: Sequence[Sequence[int]] | None = None
    backend: str | None = None
    inputs: "InputSource" = None
    pixel_range: str = "0,1"
    seed: int = 0
    tolerance: "Tolerance" = None
    announce: Callable[[str], None] = lambda message: None  # a download
    engine: str | None = None  # gl, unless one of the next two is given
    engine_command: str | None = None
    captured: "str | os.PathLike[str] | None" = None
    timeout: float = 600  # seconds, for each run of a real engine
    renderer: str | None = None

    @property
    def gl(self) -> GLChoice:
        return GLChoice(self.backend, self.renderer)

    def options(self) -> PlanOptions:
        from glfuse.engines.modes import require_valid

        switches = [self.switch_off] if isinstance(self.switch_off, str) else self.switch_off
        precision = "fp32" if self.precision is None else self.precision
        options = PlanOptions(self.fusion, self.device, precision, frozenset(switches))
        require_valid(options)
        return options

    def engines(self) -> list["Engine"]:
        from glfuse.engines.captured import CapturedEngine
        from glfuse.engines.command import CommandEngine

        self._require_one_choice()
        options, others = self.options(), list["Engine"]()
        if self.engine_command is not None:
            others.append(CommandEngine(options, self.engine_command, self.timeout))
        if self.captured is not None:
            stand_ins = tuple(map(self.named_engine, ENGINES))
            others.append(CapturedEngine(options, Path(self.captured), stand_ins))
        if self.engine == ALL_ENGINES:
            return [*map(self.named_engine, ENGINES), *others]
        return others or [self.named_engine(self.engine or "gl")]

    def named_engine(self, name: str) -> "Engine":
        if name == "gl":
            from glfuse.engines.shaders import ShaderEngine

            return ShaderEngine(self.options(), self.gl)
        if name == "cpu":
            from glfuse.engines.cpu import CpuEngine

            return CpuEngine()
        from glfuse.engines.drift.engine import DriftEngine

        return DriftEngine(
            PlanOptions("delegate", precision=self.options().precision), self.timeout
        )

    def _require_one_choice(self) -> None:
        if self.engine is not None:
            require_one_of("engine", self.engine, (*ENGINES, ALL_ENGINES))
        require(0 < self.timeout <= 1e6, f"the timeout must be in (0, 1e6], not {self.timeout}")
        if self.engine == ALL_ENGINES:
            require(self.fusion == "delegate", "--engine all takes no --fusion")
            return
        given = [x for x in (self.engine, self.engine_command, self.captured) if x is not None]
        require(not given[1:], "give only one of --engine, --engine-command and --captured")
        is_plain = self.fusion == "delegate" and not self.switch_off
        has_device = self.device != "generic" and self.captured is None
        if given not in ([], ["gl"]):
            complaint = "--fusion, --device and --switch-off belong to --engine gl"
            require(is_plain and not has_device, complaint)

    def plan(self, model: "AnyModel") -> tuple[Sequence["Pass[Any]"], "Plan"]:
        """The passes of the chosen engine and mode, and what they make of the model."""
        from glfuse.drift.passes import PASSES, plan_drift
        from glfuse.engines.modes import passes_of, plan_for_this_host
        from glfuse.ir.model import Model

        self._require_one_choice()
        if self.engine != "drift":
            plan = plan_for_this_host(model, self.options(), self.gl)
            return passes_of(model, self.fusion), plan
        if not isinstance(model, Model) or not model.is_tflite:
            raise InputError("ML Drift plans only .tflite models")
        return PASSES, plan_drift(model, self.options())

    def open(self, model: "ModelSource") -> "ModelFile":
        from glfuse.importers import open_model

        return open_model(model, self.signature, self.announce)

    def open_tflite(self, model: "ModelSource") -> "ModelFile":
        file = self.open(model)
        complaint = f"{file.name} is not a .tflite model, and only those can be rewritten"
        require(file.is_tflite, complaint)
        return file

    def samples(self, file: "ModelFile") -> list["Sample"]:
        from glfuse.importers.samples import load_samples

        inputs = self.inputs
        if inputs is None and self.captured is not None:
            inputs = self.captured  # random inputs cannot be those of a recording
        try:
            is_recording = inputs is self.captured
            return load_samples(
                file, inputs, self.shapes, self.pixel_range, self.seed, is_recording
            )
        except InputError as error:
            if inputs is self.inputs:
                raise
            raise InputError(f"{error}; give the inputs of that run with --inputs") from None

    def check(
        self, file: "ModelFile", progress: Progress = silent, scope: "Scope | None" = None
    ) -> "Checked":
        from glfuse.checking.check import check_model
        from glfuse.checking.judge import FULL
        from glfuse.checking.several import check_on_each

        engines, samples = self.engines(), self.samples(file)
        is_single = self.captured is None or len(samples) == 1
        require(is_single, f"captured outputs belong to one sample, not to {len(samples)}")
        chosen = scope or replace(FULL, tries_fp16=self.precision is None)

        def check(engine: "Engine") -> "Checked":
            with closing(engine):
                return check_model(engine, file, samples, self.tolerance, progress, chosen)

        if self.engine == ALL_ENGINES:
            checked = check_on_each(engines, check, chosen.tries_fp16)
        else:
            checked = check(engines[0])
        for part in checked.parts or [checked]:
            report = part.report
            ran = [engine for engine in engines if engine.name == report.engine]
            _rule_out_the_driver(ran, (*report.findings, *report.warnings, *part.fp16_findings))
        return checked

    def fix(
        self, file: "ModelFile", cut_at: Sequence[str], nhwc: bool, progress: Progress = silent
    ) -> "Repair":
        from glfuse.repair.evidence import evidence_from
        from glfuse.repair.fix import fix_model

        are_random = self.inputs is None
        samples, telling = evidence_from(file, self.samples(file), are_random, progress)
        with ExitStack() as stack:
            chosen = replace(self, engine=self.engine or ALL_ENGINES).engines()
            engines = [stack.enter_context(closing(engine)) for engine in chosen]
            tries_fp16 = self.precision is None
            repair = fix_model(engines, file, samples, progress, tries_fp16, cut_at, nhwc, telling)
        ran = [engine for engine in engines if engine.name in repair.run_on]
        _rule_out_the_driver(ran, (*repair.unrepaired, *repair.warnings))
        return repair


def _rule_out_the_driver(engines: Iterable["Engine"], findings: Iterable["Finding"]) -> None:
    """Wrong numbers without a cause may be the OpenGL driver's; if they are, raise `GLError`."""
    from glfuse.faults.unexplained import MISMATCH

    if all(finding.code != MISMATCH.code for finding in findings):
        return
    from glfuse.engines.shaders import ShaderEngine
    from glfuse.runtime.opening import open_context
    from glfuse.selftest.driver import require_right

    for engine in engines:
        if isinstance(engine, ShaderEngine):
            require_right(open_context(engine.gl))

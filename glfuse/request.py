"""The options of one call, whether they come from the command line, Python or pyproject.toml.

It imports what it needs when it needs it, which keeps `--help` quick.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glfuse.base.choices import (
    ALL_ENGINES,
    CL_ENGINE,
    CPU_ENGINE,
    DRIFT_ENGINE,
    EMULATED_ENGINES,
    ENGINES,
    GL_ENGINE,
    MIXED,
    GLChoice,
)
from glfuse.base.errors import InputError, require, require_one_of
from glfuse.base.progress import Progress, silent
from glfuse.ir.options import PlanOptions

if TYPE_CHECKING:
    from glfuse.checking.check import Checked
    from glfuse.checking.interim import Listener
    from glfuse.checking.report import Finding, Report
    from glfuse.checking.scope import Scope
    from glfuse.engines.engine import Engine
    from glfuse.importers import ModelFile, ModelSource
    from glfuse.importers.samples import InputSource, Sample, Signature
    from glfuse.ir.model import AnyModel
    from glfuse.ir.passes import Pass
    from glfuse.ir.plan import Plan
    from glfuse.reference.compare import Tolerance
    from glfuse.repair.result import Repair
    from glfuse.targets.target import Target


@dataclass(frozen=True)
class Request:
    fusion: str | None = None  # as the delegate; to give one chooses the engine gl
    device: str = "generic"
    precision: str | None = None  # fp32; and for a check, fp16 too
    switch_off: Iterable[str] = ()
    signature: str | None = None
    shapes: Sequence[Sequence[int]] | None = None
    backend: str | None = None
    inputs: "InputSource" = None
    pixel_range: str = "0,1"
    seed: int = 0
    tolerance: "Tolerance" = None
    announce: Callable[[str], None] = lambda message: None  # a download
    engine: str | None = None  # names with commas between them, or all
    engine_command: str | None = None
    captured: "str | os.PathLike[str] | None" = None
    timeout: float = 600  # seconds, for each run of a real engine
    renderer: str | None = None
    litert: str | None = None  # the release that drift runs; by default the installed one
    mean: Sequence[float] = ()  # of a picture's channels
    std: Sequence[float] = ()
    sample_rate: int | None = None

    @property
    def gl(self) -> GLChoice:
        return GLChoice(self.backend, self.renderer)

    def options(self) -> PlanOptions:
        from glfuse.engines.modes import require_valid

        switches = [self.switch_off] if isinstance(self.switch_off, str) else self.switch_off
        precision = "fp32" if self.precision is None else self.precision
        options = PlanOptions(
            self.fusion or "delegate", self.device, precision, frozenset(switches)
        )
        require_valid(options)
        complaint = f"only --engine {CL_ENGINE} has the precision {MIXED}"
        require(precision != MIXED or self.engine == CL_ENGINE, complaint)
        return options

    def is_default_for(self, file: "ModelFile") -> bool:
        """Whether nothing chooses an engine, so that all of them count."""
        choices = self.engine, self.engine_command, self.captured, self.fusion
        return file.is_tflite and not self.switch_off and all(x is None for x in choices)

    @property
    def engine_names(self) -> list[str]:
        if self.engine is None or self.engine == ALL_ENGINES:
            return list(ENGINES) if self.engine else []
        require(isinstance(self.engine, str), f'give engines as text, like "{",".join(ENGINES)}"')
        names = self.engine.replace(", ", ",").split(",")
        for name in names:
            require_one_of("engine", name, ENGINES if names[1:] else (*ENGINES, ALL_ENGINES))
        return list(dict.fromkeys(names))

    def engines(self, file: "ModelFile | None" = None) -> list["Engine"]:
        """With no choice: all for a .tflite `file`, and else gl."""
        from glfuse.engines.captured import CapturedEngine
        from glfuse.engines.command import CommandEngine

        self._require_one_choice()
        names = list(ENGINES) if file and self.is_default_for(file) else self.engine_names
        if file and not file.is_tflite and self.engine == ALL_ENGINES:
            names = [GL_ENGINE]
        has_drift = DRIFT_ENGINE in names or self.captured is not None
        require(self.litert is None or has_drift, f"--litert belongs to --engine {DRIFT_ENGINE}")
        engines = list(map(self.named_engine, names))
        if self.engine_command is not None:
            engines.append(CommandEngine(self.options(), self.engine_command, self.timeout))
        if self.captured is not None:
            stand_ins = tuple(map(self.named_engine, ENGINES))
            engines.append(CapturedEngine(self.options(), Path(self.captured), stand_ins))
        return engines or [self.named_engine(GL_ENGINE)]

    def named_engine(self, name: str) -> "Engine":
        if name in EMULATED_ENGINES:
            from glfuse.engines.shaders import ShaderEngine

            return ShaderEngine(replace(self.options(), engine=name), self.gl)
        if name == CPU_ENGINE:
            from glfuse.engines.cpu import CpuEngine

            return CpuEngine()
        if name == DRIFT_ENGINE:
            from glfuse.engines.drift.engine import DriftEngine
            from glfuse.engines.drift.releases import fetch_release

            options = PlanOptions("delegate", precision=self.options().precision)
            engine = DriftEngine(options, self.timeout)
            if self.litert is None:
                return engine
            return engine.in_release(fetch_release(self.litert, self.announce))
        raise InputError(f"there is no engine called {name!r}")

    def _require_one_choice(self) -> None:
        names, is_as_delegate = self.engine_names, self.fusion in (None, "delegate")
        require(0 < self.timeout <= 1e6, f"the timeout must be in (0, 1e6], not {self.timeout}")
        if names[1:]:
            require(is_as_delegate, f"--engine {self.engine} takes no --fusion")
            return
        given = [x for x in (self.engine, self.engine_command, self.captured) if x is not None]
        require(not given[1:], "give only one of --engine, --engine-command and --captured")
        has_device = self.device != "generic" and self.captured is None
        if given and names != [GL_ENGINE]:
            require(is_as_delegate, "--fusion belongs to --engine gl")
        if given and self.engine not in EMULATED_ENGINES:
            complaint = "--device and --switch-off belong to --engine gl and cl"
            require(not self.switch_off and not has_device, complaint)

    def target(self) -> "Target":
        """The target of the one chosen engine; with no choice, that of gl."""
        from glfuse.targets import TARGETS

        return TARGETS[self.engine or GL_ENGINE]

    def plan(self, model: "AnyModel") -> tuple[Sequence["Pass[Any]"], "Plan"]:
        """The passes of the chosen engine and mode, and what they make of the model."""
        from glfuse.engines.modes import passes_of, plan_for_this_host
        from glfuse.ir.model import Model
        from glfuse.targets.halves import halves_of, unfit_constants

        self._require_one_choice()
        target, options = self.target(), self.options()
        tflite = model if isinstance(model, Model) and model.is_tflite else None
        passes: Sequence[Pass[Any]]
        if target.name == GL_ENGINE:
            passes = passes_of(model, options.fusion)
            plan = plan_for_this_host(model, options, self.gl)
        elif tflite:
            passes, plan = target.passes, target.plan(tflite, options)
        else:
            raise InputError(f"{target.title} plans only .tflite models")
        if tflite and options.fp16 and options.fusion == "delegate":
            plan.trace.hazards += unfit_constants(halves_of(tflite, plan, options))
        return passes, plan

    def open(self, model: "ModelSource") -> "ModelFile":
        from glfuse.importers import open_model

        return open_model(model, self.signature, self.announce)

    def open_tflite(self, model: "ModelSource") -> "ModelFile":
        file = self.open(model)
        complaint = f"{file.name} is not a .tflite model, and only those can be rewritten"
        require(file.is_tflite, complaint)
        return file

    def samples(self, file: "ModelFile") -> list["Sample"]:
        return self._with_samples([file])[0].samples

    def signatures(self, file: "ModelFile") -> list["Signature"]:
        """The chosen one, or else all. The one that captured outputs belong to comes first."""
        from glfuse.engines.captured import signature_of_capture

        others = file.other_signatures() if self.signature is None else []
        signatures = self._with_samples([file, *others])
        if self.captured is None:
            return signatures
        signature = signature_of_capture(Path(self.captured), signatures)
        count = len(signature.samples)
        require(count == 1, f"captured outputs belong to one sample, not to {count}")
        return [
            signature,
            *(other for other in signatures if self.engine and other is not signature),
        ]

    def _with_samples(self, files: Sequence["ModelFile"]) -> list["Signature"]:
        from glfuse.importers.encoding import Encoding
        from glfuse.importers.samples import load_signatures

        inputs = self.inputs
        encoding = Encoding(self.pixel_range, self.mean, self.std, self.sample_rate)
        if inputs is None and self.captured is not None:
            inputs = self.captured  # random inputs cannot be those of a recording
        try:
            is_recording = inputs is self.captured
            return load_signatures(files, inputs, self.shapes, encoding, self.seed, is_recording)
        except InputError as error:
            if inputs is self.inputs:
                raise
            raise InputError(f"{error}; give the inputs of that run with --inputs") from None

    def check(
        self,
        file: "ModelFile",
        progress: Progress = silent,
        scope: "Scope | None" = None,
        listener: "Listener | None" = None,
    ) -> "Checked":
        from glfuse.checking.scope import FULL
        from glfuse.checking.upgrade import with_upgrades
        from glfuse.checking.whole_file import check_file

        scope = replace(scope or FULL, tries_fp16=self.precision is None)
        with self._opened_engines(file) as engines:
            signatures, is_default = self.signatures(file), self.is_default_for(file)
            checked = check_file(
                engines, signatures, self.tolerance, progress, scope, is_default, listener
            )
        for report in (part.report for part in checked.parts or [checked]):
            ran = [engine for engine in engines if engine.name == report.engine]
            _rule_out_the_driver(ran, (*report.findings, *report.warnings))
        is_failed = any(found.engine in (None, DRIFT_ENGINE) for found in checked.report.findings)
        if is_failed and (newer := self._on_newer_release(file, progress)):
            report = with_upgrades(checked.report, newer[1], DRIFT_ENGINE, newer[0])
            return replace(checked, report=report)
        return checked

    def _on_newer_release(
        self, file: "ModelFile", progress: Progress
    ) -> "tuple[str, Report] | None":
        """The name of the installed LiteRT and its report, if an older one was asked for."""
        if self.litert is None or self.captured is not None:
            return None
        from glfuse.checking.scope import BARE
        from glfuse.engines.drift.releases import Release, installed_release

        if (newest := installed_release()).numbers <= Release(self.litert).numbers:
            return None
        request = replace(self, litert=None, engine=DRIFT_ENGINE, device="generic", switch_off=())
        return f"LiteRT {newest.version}", request.check(file, progress, BARE).report

    def fix(
        self, file: "ModelFile", cut_at: Sequence[str], nhwc: bool, progress: Progress = silent
    ) -> "Repair":
        from glfuse.repair.whole_file import fix_file

        with self._opened_engines(file) as engines:
            signatures, is_default = self.signatures(file), self.is_default_for(file)
            tries_fp16 = self.precision is None
            repair = fix_file(engines, signatures, progress, tries_fp16, cut_at, nhwc, is_default)
        ran = [engine for engine in engines if engine.name in repair.run_on]
        _rule_out_the_driver(ran, (*repair.unrepaired, *repair.warnings))
        before = (row.before for row in repair.verdicts if row.engine == DRIFT_ENGINE)
        had_trouble = any(not standing.is_right or standing.on_cpu for standing in before)
        if had_trouble and (newer := self._on_newer_release(file, progress)) and newer[1].ok:
            note = f"{newer[0]} runs the original rightly, so an upgrade is the simplest repair"
            return replace(repair, notes=(*repair.notes, note))
        return repair

    @contextmanager
    def _opened_engines(self, file: "ModelFile") -> Iterator[list["Engine"]]:
        with ExitStack() as stack:
            yield [stack.enter_context(closing(engine)) for engine in self.engines(file)]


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

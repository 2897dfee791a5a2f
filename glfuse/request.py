"""The options of one call, whether they come from the command line, Python or pyproject.toml.

It imports what it needs when it needs it, which keeps `--help` quick.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from glfuse.base.progress import Progress, silent
from glfuse.ir.options import PlanOptions

if TYPE_CHECKING:
    from glfuse.checking.check import Checked
    from glfuse.engines.engine import Engine
    from glfuse.importers import ModelFile, ModelSource
    from glfuse.importers.samples import InputSource, Sample
    from glfuse.reference.compare import Tolerance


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

    def options(self) -> PlanOptions:
        from glfuse.engines.modes import require_valid

        switches = [self.switch_off] if isinstance(self.switch_off, str) else self.switch_off
        precision = "fp32" if self.precision is None else self.precision
        options = PlanOptions(self.fusion, self.device, precision, frozenset(switches))
        require_valid(options)
        return options

    def engine(self) -> "Engine":
        from glfuse.engines.shaders import ShaderEngine

        return ShaderEngine(self.options(), self.backend)

    def open(self, model: "ModelSource") -> "ModelFile":
        from glfuse.importers import open_model

        return open_model(model, self.signature, self.announce)

    def samples(self, file: "ModelFile") -> list["Sample"]:
        from glfuse.importers.samples import load_samples

        return load_samples(file, self.inputs, self.shapes, self.pixel_range, self.seed)

    def check(self, file: "ModelFile", progress: Progress = silent) -> "Checked":
        from glfuse.checking.check import check_model
        from glfuse.checking.judge import FULL

        scope = replace(FULL, tries_fp16=self.precision is None)
        return check_model(self.engine(), file, self.samples(file), self.tolerance, progress, scope)

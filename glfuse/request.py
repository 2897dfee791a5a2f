"""The options of one call, whether they come from the command line, Python or pyproject.toml.

It imports what it needs when it needs it, which keeps `--help` quick.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from glfuse.base.progress import Progress, silent
from glfuse.ir.options import PlanOptions

if TYPE_CHECKING:
    from glfuse.checking.check import Checked
    from glfuse.importers import ModelFile, ModelSource
    from glfuse.importers.samples import InputSource, Sample
    from glfuse.reference.compare import Tolerance
    from glfuse.runtime.context import Context


@dataclass(frozen=True)
class Request:
    fusion: str = "delegate"
    device: str = "generic"
    precision: str = "fp32"
    switch_off: Iterable[str] = ()
    signature: str | None = None
    shapes: Sequence[Sequence[int]] | None = None
    backend: str | None = None
    inputs: "InputSource" = None
    pixel_range: str = "0,1"
    seed: int = 0
    tolerance: "Tolerance" = None
    announce: Callable[[str], None] = lambda message: None  # a download

    @property
    def options(self) -> PlanOptions:
        switches = [self.switch_off] if isinstance(self.switch_off, str) else self.switch_off
        return PlanOptions(self.fusion, self.device, self.precision, frozenset(switches))

    def open(self, model: "ModelSource") -> "ModelFile":
        from glfuse.importers import open_model

        return open_model(model, self.signature, self.announce)

    def samples(self, file: "ModelFile") -> list["Sample"]:
        from glfuse.importers.samples import load_samples

        return load_samples(file, self.inputs, self.shapes, self.pixel_range, self.seed)

    def context(self) -> "Context":
        from glfuse.runtime.context import open_context

        return open_context(self.backend)

    def check(
        self, file: "ModelFile", progress: Progress = silent, thorough: bool = True
    ) -> "Checked":
        from glfuse.checking.check import check_model

        # Bad input is reported before a missing OpenGL is.
        options, samples = self.options, self.samples(file)
        return check_model(
            self.context(), file, samples, options, self.tolerance, progress, thorough
        )

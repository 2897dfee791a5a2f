"""The functions behind `glfuse.compile`, `glfuse.check` and `glfuse.fix`."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from glfuse.checking.report import Report
from glfuse.engines.shaders import ShaderEngine
from glfuse.importers import ModelSource
from glfuse.importers.samples import InputSource
from glfuse.program import Program
from glfuse.reference.compare import Tolerance
from glfuse.request import Request
from glfuse.views.notebook import display_of_check

if TYPE_CHECKING:
    from glfuse.repair.result import Repair


def compile(
    model: ModelSource,
    fusion: str = "tuned",
    *,
    precision: str = "fp32",
    device: str = "generic",
    signature: str | None = None,
    shapes: Sequence[Sequence[int]] | None = None,
    switch_off: Iterable[str] = (),
    backend: str | None = None,
    renderer: str | None = None,
    topk_pays: Callable[[Any, int], bool] | None = None,
) -> Program:
    """Compile a model: a path, the name of an example or a known model, or a file's bytes.

    The keywords are the command line's options; docs/commands.md describes them.
    `topk_pays(sort, k)` can veto the TopK rewrite of a sort; see docs/internals/xla.md.
    """
    request = Request(
        fusion, device, precision, switch_off, signature, backend=backend, renderer=renderer
    )
    engine = ShaderEngine(replace(request.options(), topk_pays=topk_pays), request.gl)
    return Program(request.open(model), engine, shapes)


def check(
    model: ModelSource,
    fusion: str | None = None,
    *,
    inputs: InputSource = None,
    precision: str | None = None,
    device: str = "generic",
    tolerance: Tolerance = None,
    pixel_range: str = "0,1",
    mean: Sequence[float] = (),
    std: Sequence[float] = (),
    sample_rate: int | None = None,
    seed: int = 0,
    signature: str | None = None,
    shapes: Sequence[Sequence[int]] | None = None,
    switch_off: Iterable[str] = (),
    backend: str | None = None,
    renderer: str | None = None,
    engine: str | None = None,
    engine_command: str | None = None,
    captured: str | os.PathLike[str] | None = None,
    timeout: float = 600,
    litert: str | None = None,
) -> Report:
    """Run a model on an engine and in the reference, and report what differs and why.

    By default it covers every engine, fp32 and fp16, and every signature of a .tflite model.
    `engine` is "gl", "cl", "drift", a list like "cl,drift", or "all"; see docs/engines.md.
    `inputs` is a file, a folder of samples, or the arrays themselves; by default they are random.
    """
    request = Request(
        fusion=fusion,
        device=device,
        precision=precision,
        switch_off=switch_off,
        signature=signature,
        shapes=shapes,
        backend=backend,
        renderer=renderer,
        inputs=inputs,
        pixel_range=pixel_range,
        mean=mean,
        std=std,
        sample_rate=sample_rate,
        seed=seed,
        tolerance=tolerance,
        engine=engine,
        engine_command=engine_command,
        captured=captured,
        timeout=timeout,
        litert=litert,
    )
    checked = request.check(file := request.open(model))
    return checked.report._displayed_as(display_of_check(file, checked))


def fix(
    model: ModelSource,
    *,
    inputs: InputSource = None,
    cut_at: Iterable[str] = (),
    nhwc: bool = False,
    engine: str | None = None,
    precision: str | None = None,
    device: str = "generic",
    pixel_range: str = "0,1",
    mean: Sequence[float] = (),
    std: Sequence[float] = (),
    sample_rate: int | None = None,
    seed: int = 0,
    signature: str | None = None,
    shapes: Sequence[Sequence[int]] | None = None,
    backend: str | None = None,
    renderer: str | None = None,
    timeout: float = 600,
    litert: str | None = None,
) -> "Repair":
    """Rewrite a .tflite model so that the GPU runs it, and computes it correctly.

    It writes no file: the result's `content` is the new model, and `unrepaired` what is left.
    The keywords are the options of `glfuse fix`; docs/commands.md describes them.
    """
    request = Request(
        device=device,
        precision=precision,
        signature=signature,
        shapes=shapes,
        backend=backend,
        renderer=renderer,
        inputs=inputs,
        pixel_range=pixel_range,
        mean=mean,
        std=std,
        sample_rate=sample_rate,
        seed=seed,
        engine=engine,
        timeout=timeout,
        litert=litert,
    )
    names = [cut_at] if isinstance(cut_at, str) else list(cut_at)
    return request.fix(request.open_tflite(model), names, nhwc)

"""All that `glfuse doctor` finds out about OpenGL here, as plain data."""

import os
import platform
from dataclasses import dataclass, field, replace
from importlib import metadata

from glfuse.base.choices import GLChoice
from glfuse.base.errors import GLError
from glfuse.base.progress import Progress, silent
from glfuse.runtime.context import Context
from glfuse.runtime.opening import Candidate, candidates, open_context
from glfuse.selftest import selection
from glfuse.selftest.benchmark import Measurement, run_benchmark
from glfuse.selftest.case_runs import Result, run_cases
from glfuse.selftest.driver import OTHER_RENDERER, complaint_about

_DISTRIBUTIONS = "glfuse", "ai-edge-litert", "moderngl", "glcontext", "glfw", "numpy"


@dataclass(frozen=True)
class RendererRow:
    backend: str
    number: int | None  # among EGL's devices
    name: str | None  # None if it did not open
    kind: str | None  # "software" or "hardware"; None if it does not work
    complaint: str  # empty if it ran the shader that every new context must run
    is_in_use: bool


@dataclass(frozen=True)
class Examination:
    renderers: list[RendererRow]
    versions: dict[str, str]
    renderer: str | None = None  # the one in use
    facts: dict[str, object] = field(default_factory=dict)  # its driver and its limits
    cases: list[Result] = field(default_factory=list)
    benchmark: list[Measurement] = field(default_factory=list)
    error: str | None = None  # why no renderer is in use, or what it gets wrong


def examine(choice: GLChoice, is_full: bool, progress: Progress = silent) -> Examination:
    try:
        context = open_context(choice)
    except GLError as error:
        return Examination(_renderers(choice, None), _versions(), error=str(error))
    name = context.renderer.name
    facts = vars(context.renderer) | vars(context.limits) | context.driver.facts()
    found = Examination(_renderers(choice, context), _versions(), name, facts)
    cases = run_cases(context, selection.every_run() if is_full else selection.QUICK, progress)
    benchmark = run_benchmark(context, progress) if is_full else []
    complaint = complaint_about(name, cases)
    if not complaint and (failed := [f"  {row}" for row in benchmark if row.blames_driver]):
        complaint = "\n".join([f"{name} passes the operator cases, but fails on:", *failed])
    verdict = complaint and f"{complaint}\n{OTHER_RENDERER}"
    return replace(found, cases=cases, benchmark=benchmark, error=verdict)


def _renderers(choice: GLChoice, in_use: Context | None) -> list[RendererRow]:
    def row(candidate: Candidate) -> RendererRow:
        context, kind = candidate.context, None
        if context:
            kind = "software" if context.driver.is_software else "hardware"
        name = candidate.renderer.name if candidate.renderer else None
        is_in_use = context is not None and context is in_use
        return RendererRow(
            candidate.backend, candidate.number, name, kind, candidate.complaint, is_in_use
        )

    return [row(candidate) for candidate in candidates(choice)]


def _versions() -> dict[str, str]:
    def version(name: str) -> str:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            return "unknown"

    # Without the kernel's release, which can hold the name of whoever built it.
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} logical CPUs"
    libraries = {name: version(name) for name in _DISTRIBUTIONS}
    return libraries | {"Python": platform.python_version(), "system": system}

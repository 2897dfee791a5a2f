"""`glfuse bench` and `glfuse tune`."""

from typing import TYPE_CHECKING

import click

from glfuse.base.choices import ALL_ENGINES, CPU_ENGINE, ENGINES, FUSIONS, GL_ENGINE
from glfuse.base.errors import InputError
from glfuse.cli import common
from glfuse.request import Request

if TYPE_CHECKING:
    from glfuse.importers import ModelFile
    from glfuse.importers.sample import Sample


def _first_sample(request: Request, file: "ModelFile") -> "Sample":
    from glfuse.views.console import say

    first, *others = request.samples(file)
    choice = f"of {1 + len(others):,} samples, only the first is timed: {first.description}"
    for note in (*first.remarks, *([choice] if others else [])):
        say(f"Note: {note}.", "yellow", stderr=True)
    return first


@click.command()
@common.model_argument
@click.option(
    "--fusion",
    "modes",
    type=click.Choice(FUSIONS),
    multiple=True,
    help="A mode to time.  [default: all three, unless an engine is given]",
)
@click.option(
    "--engine",
    "names",
    type=click.Choice([*ENGINES, CPU_ENGINE, ALL_ENGINES]),
    multiple=True,
    help="An engine to time; cpu is LiteRT's interpreter without XNNPACK.",
)
@common.with_request(common.COMMAND, common.TIMEOUT, common.PLANNING, common.RUNNING, common.MODEL)
@click.option("--runs", type=click.IntRange(min=1), default=20, help="Timed runs of each mode.")
@click.option("--warm-up", type=click.IntRange(min=0), default=3, help="Runs before those.")
@click.option("--dispatches", is_flag=True, help="List the time of each dispatch.")
@common.json_option
def bench(
    model: str,
    modes: tuple[str, ...],
    names: tuple[str, ...],
    request: Request,
    runs: int,
    warm_up: int,
    dispatches: bool,
    as_json: bool,
) -> None:
    """Time fusion modes and engines side by side."""
    from dataclasses import asdict, replace

    from glfuse.tuning.timing import time_engines
    from glfuse.views.progress import show_progress
    from glfuse.views.timing_text import show_timings

    commands = [] if request.engine_command is None else request.engines()
    modes = modes or (() if names or commands else FUSIONS)
    names = (*ENGINES, CPU_ENGINE) if ALL_ENGINES in names else names
    engines = {mode: replace(request, fusion=mode).named_engine(GL_ENGINE) for mode in modes}
    engines |= {name: request.named_engine(name) for name in names}
    engines |= {command.name: command for command in commands}
    file = request.open(model)
    timings = time_engines(
        engines, file, _first_sample(request, file), runs, warm_up, show_progress
    )
    if as_json:
        common.print_json({"model": model, **asdict(timings)})
    else:
        show_timings(timings, dispatches)


@click.command()
@common.model_argument
@common.with_request(common.RUNNING, common.MODEL)
@click.option("--seconds", type=click.FloatRange(min=0), default=60, help="The search's budget.")
@common.json_option
def tune(model: str, request: Request, seconds: float, as_json: bool) -> None:
    """Search for the fastest kernels on this GPU, and cache the choice."""
    from glfuse.base.text import counted
    from glfuse.ir.model import Model
    from glfuse.native.tiling.cache import cache_path
    from glfuse.runtime.opening import open_context
    from glfuse.tuning import search
    from glfuse.views.console import say
    from glfuse.views.progress import show_progress

    file = request.open(model)
    sample = _first_sample(request, file)
    if not isinstance(imported := file.model(sample.shapes), Model):
        raise InputError(f"{model} is a shader graph, whose kernels are run as they are written")
    imported.require_computable()
    context = open_context(request.gl)
    result = search.tune(context, imported, sample.arrays, seconds, show_progress)
    path = cache_path(context.renderer)
    if as_json:
        common.print_json({**vars(result), "cache": str(path)})
        return
    tried = counted(result.tried, "candidate")
    say(f"Tried {tried}; {result.rejected} did not work, {result.improved} won.")
    if result.is_stored:
        say(
            f"The model runs {result.speedup:.2f}x as fast as before. Stored in {path}.",
            "bold green",
        )
    else:
        say("Nothing faster was found, so nothing was stored.", "bold")

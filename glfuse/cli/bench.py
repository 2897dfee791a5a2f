"""`glfuse bench` and `glfuse tune`."""

import click

from glfuse.base.choices import FUSIONS
from glfuse.base.errors import InputError
from glfuse.cli import common
from glfuse.request import Request


@click.command()
@common.model_argument
@click.option("--fusion", "modes", type=click.Choice(FUSIONS), multiple=True, default=FUSIONS)
@common.with_request(common.PLANNING, common.RUNNING, common.MODEL)
@click.option("--runs", type=click.IntRange(min=1), default=20, help="Timed runs of each mode.")
@click.option("--warm-up", type=click.IntRange(min=0), default=3, help="Runs before those.")
@click.option("--dispatches", is_flag=True, help="List the time of each dispatch.")
@common.json_option
def bench(
    model: str,
    modes: tuple[str, ...],
    request: Request,
    runs: int,
    warm_up: int,
    dispatches: bool,
    as_json: bool,
) -> None:
    """Time the fusion modes side by side."""
    from dataclasses import asdict, replace

    from glfuse.tuning.timing import time_engines
    from glfuse.views.console import progress_bar
    from glfuse.views.timing_text import show_timings

    engines = {mode: replace(request, fusion=mode).engine() for mode in modes}
    file = request.open(model)
    timings = time_engines(engines, file, request.samples(file)[0], runs, warm_up, progress_bar)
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
    from glfuse.views.console import progress_bar, say

    file = request.open(model)
    sample = request.samples(file)[0]
    if not isinstance(imported := file.model(sample.shapes), Model):
        raise InputError(f"{model} is a shader graph, whose kernels are run as they are written")
    context = open_context(request.backend)
    result = search.tune(context, imported, sample.arrays, seconds, progress_bar)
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

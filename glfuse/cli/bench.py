"""`glfuse bench` and `glfuse tune`."""

import click

from glfuse.base.errors import InputError
from glfuse.cli import common
from glfuse.ir.options import FUSIONS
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

    from glfuse.tuning.timing import time_modes
    from glfuse.views.console import progress_bar
    from glfuse.views.timing_text import show_timings

    variants = [replace(request.options, fusion=mode) for mode in dict.fromkeys(modes)]
    file = request.open(model)
    sample, context = request.samples(file)[0], request.context()
    timings = time_modes(
        context, file.model(sample.shapes), sample.arrays, variants, runs, warm_up, progress_bar
    )
    if as_json:
        common.print_json({"model": model, "renderer": context.renderer.name, **asdict(timings)})
    else:
        show_timings(timings, context.renderer.name, dispatches)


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
    from glfuse.tuning import search
    from glfuse.views.console import progress_bar, say

    file = request.open(model)
    sample = request.samples(file)[0]
    if not isinstance(imported := file.model(sample.shapes), Model):
        raise InputError(f"{model} is a shader graph, whose kernels are run as they are written")
    context = request.context()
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

"""`glfuse explain`."""

from pathlib import Path

import click

from glfuse.base.choices import DEVICE_NAMES, ENGINES, FUSIONS
from glfuse.cli import common
from glfuse.request import Request


@click.command()
@common.model_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, readable=False),
    default="report.html",
    help="The page to write.",
)
@common.with_request(
    common.engine_option(),
    common.COMMAND,
    common.CAPTURED,
    common.fusion_option(),
    common.PLANNING,
    common.RUNNING,
    common.MODEL,
    common.TOLERANCE,
)
@click.option(
    "--compare",
    type=click.Choice([*ENGINES, *FUSIONS, *DEVICE_NAMES]),
    multiple=True,
    help="An engine, a mode, or the GL delegate on a device, to run and set beside it.  "
    "[default: the plans of tuned and of every engine]",
)
@click.option(
    "--fixed",
    type=click.Path(readable=False),
    metavar="MODEL",
    help="What `glfuse fix` made of the model, to set beside it.",
)
@click.option("--runs", type=click.IntRange(min=0), default=5, help="Timed runs; 0 for no times.")
@click.option("--no-run", is_flag=True, help="Show only the decisions, as without OpenGL.")
def explain(
    model: str,
    output: Path,
    request: Request,
    compare: tuple[str, ...],
    fixed: str | None,
    runs: int,
    no_run: bool,
) -> None:
    """Write one offline page with the graph, every decision, the GLSL and the errors."""
    from glfuse.base.errors import require
    from glfuse.base.files import replacing
    from glfuse.base.text import counted
    from glfuse.cli.outputs import reserve
    from glfuse.cli.sides import gather
    from glfuse.views.console import say
    from glfuse.views.page import render_page
    from glfuse.views.words import format_bytes

    request.engines()  # a bad choice is reported before any work
    require(not (fixed and request.captured), "captured outputs belong to one model: drop --fixed")
    file = request.open(model)
    repaired = None if fixed is None else request.open_tflite(fixed)
    sources = file.path, repaired and repaired.path, request.inputs, request.captured
    reserve([output], sources)
    subject = gather(request, file, repaired, compare, None if no_run else runs)
    page = render_page(subject).encode()
    with replacing(output) as stream:
        stream.write(page)
    shown, checked = subject.shown, subject.checked
    facts = [] if shown.is_stand_in else [counted(len(shown.plan.dispatches), "dispatch")]
    facts.append(counted(len(checked.report.findings), "finding") if checked else "nothing was run")
    say(f"Wrote {output} ({format_bytes(len(page))}): {', '.join(facts)}.")

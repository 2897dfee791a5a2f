"""`glfuse doctor`, `glfuse setup` and `glfuse list`."""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import click

from glfuse.base.choices import CPU_ENGINE, DRIFT_ENGINE, EMULATED_ENGINES, ENGINES
from glfuse.cli import common
from glfuse.request import Request

_REPORT = Path("glfuse-report.md")


@click.command()
@common.with_request(common.OPENGL)
@click.option(
    "--full", is_flag=True, help="Run all operator cases and a benchmark, and write a report."
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help=f"The report of --full.  [default: {_REPORT}]",
)
@common.json_option
def doctor(request: Request, full: bool, output: Path | None, as_json: bool) -> None:
    """Test the OpenGL driver, and say which engines can run here, or what to install."""
    from dataclasses import asdict

    from glfuse.base.errors import GLError, require
    from glfuse.base.files import replacing
    from glfuse.cli.outputs import reserve
    from glfuse.selftest.examination import examine
    from glfuse.views.console import say, say_wrapped
    from glfuse.views.doctor_report import report
    from glfuse.views.doctor_text import show_examination, success_of
    from glfuse.views.progress import show_progress

    require(full or output is None, "--output names the report of --full, so give that too")
    if full:
        output = output or _REPORT
        reserve([output], [], as_json)
        found = examine(request.gl, is_full=True, progress=show_progress)
        with replacing(output) as stream:
            stream.write(report(found))
    else:
        found = examine(request.gl, is_full=False)
    engines = {
        name: _state_of(request, name, found.error if name in EMULATED_ENGINES else None)
        for name in (*ENGINES, CPU_ENGINE)
    }
    if as_json:
        more = {"engines": engines, "report": output and str(output)}
        common.print_json({"ok": not found.error, **asdict(found), **more})
    else:
        show_examination(found)
        for name, state in engines.items():
            say_wrapped(f"{name}: {state['text']}", style="" if state["ok"] else "yellow")
        if output:
            say(f"Wrote {output}; please send it to glfuse's developers.")
        if not found.error:
            say(success_of(found), "bold green")
    if found.error:
        common.print_error(found.error, as_json=False)
        sys.exit(GLError.exit_status)


def _state_of(request: Request, name: str, known_error: str | None) -> dict[str, object]:
    from glfuse.base.errors import EngineUnavailable

    if known_error:
        return {"ok": False, "text": "NOT AVAILABLE. It needs an OpenGL driver that works."}
    try:
        with closing(request.named_engine(name)) as engine:
            return {"ok": True, "text": f"{engine.title} runs on {engine.self_test()}."}
    except EngineUnavailable as reason:
        return {"ok": False, "text": f"NOT AVAILABLE. {reason}"}


@click.command()
@click.option("--again", is_flag=True, help="Install the driver anew, whatever is there.")
def setup(again: bool) -> None:
    """Install a software Vulkan driver for ML Drift in the cache, unless one serves already."""
    from glfuse.base.errors import EngineUnavailable
    from glfuse.engines.drift.vulkan import install_driver
    from glfuse.views.console import say

    def renderer() -> str:
        with closing(Request().named_engine(DRIFT_ENGINE)) as engine:
            return engine.self_test()

    try:
        found = None if again else renderer()
    except EngineUnavailable:
        found = None
    if found is None:
        install_driver(partial(say, stderr=True), again=True)
    say(f"OK: ML Drift runs on {found or renderer()}.", "bold green")


@click.command("list")
def list_models() -> None:
    """Name the bundled examples and the known models."""
    from glfuse.importers import examples
    from glfuse.importers.known_models import KNOWN_MODELS
    from glfuse.views.console import say, show_table

    def summary(name: str) -> str:
        """An example's first line is a comment that says what it shows."""
        return examples()[name].read_text(encoding="utf-8").partition("\n")[0].lstrip("#/ ")

    show_table(("example", "shows"), ((name, summary(name)) for name in examples()), 1)
    say("\nKnown models, fetched on first use:", "bold")
    say("\n".join(f"  {name}" for name in KNOWN_MODELS))

"""`glfuse doctor`, `glfuse setup` and `glfuse list`."""

from contextlib import closing
from functools import partial

import click

from glfuse.cli import common
from glfuse.request import Request


@click.command()
@common.with_request(common.OPENGL)
def doctor(request: Request) -> None:
    """Say which engines can run here, or what to install."""
    from glfuse.base.errors import EngineUnavailable, GLError
    from glfuse.views.console import say, say_wrapped

    no_opengl = None
    try:
        _show_opengl(request)
    except GLError as error:
        no_opengl = error
    for name in ("gl", "drift", "cpu"):
        engine = request.named_engine(name)
        try:
            with closing(engine):
                say_wrapped(f"{name}: {engine.title} runs on {engine.self_test()}.")
        except EngineUnavailable as reason:
            say_wrapped(f"{name}: NOT AVAILABLE. {reason}", style="yellow")
    if no_opengl:
        raise no_opengl
    say("OK: a test shader compiles and runs.", "bold green")


def _show_opengl(request: Request) -> None:
    from glfuse.api import check
    from glfuse.base.errors import GLError
    from glfuse.base.files import cache_folder
    from glfuse.runtime.opening import open_context
    from glfuse.views.console import say, show_table

    context = open_context(request.gl)
    rows = {**vars(context.renderer), **vars(context.limits), "cache": cache_folder()}
    rows |= context.driver.facts()
    show_table(
        ("what", "found"), ((name.replace("_", " "), value) for name, value in rows.items()), 1
    )
    say()
    if not check("max_relu_add", backend=request.backend).ok:
        raise GLError(f"{context.renderer.name} computes a simple shader wrongly")


@click.command()
@click.option("--again", is_flag=True, help="Install the driver anew, whatever is there.")
def setup(again: bool) -> None:
    """Install a software Vulkan driver for ML Drift in the cache, unless one serves already."""
    from glfuse.base.errors import EngineUnavailable
    from glfuse.engines.drift.vulkan import install_driver
    from glfuse.views.console import say

    def renderer() -> str:
        with closing(Request().named_engine("drift")) as engine:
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

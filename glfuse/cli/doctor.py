"""`glfuse doctor` and `glfuse list`."""

import click

from glfuse.cli import common
from glfuse.request import Request


@click.command()
@common.with_request(common.RUNNING[-1:])
def doctor(request: Request) -> None:
    """Say which OpenGL was found, or what to install."""
    from glfuse.api import check
    from glfuse.base.errors import GLError
    from glfuse.base.files import cache_folder
    from glfuse.runtime.opening import open_context
    from glfuse.views.console import say, show_table

    context = open_context(request.backend)
    rows = {**vars(context.renderer), **vars(context.limits), "cache": cache_folder()}
    rows |= context.driver.facts()
    show_table(
        ("what", "found"), ((name.replace("_", " "), value) for name, value in rows.items()), 1
    )
    if not check("max_relu_add", backend=request.backend).ok:
        raise GLError(f"{context.renderer.name} computes a simple shader wrongly")
    say("OK: a test shader compiles and runs.", "bold green")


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

"""`glfuse fuse`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from glfuse.base.choices import EMULATED_ENGINES, ENGINES
from glfuse.base.errors import require
from glfuse.cli import common
from glfuse.request import Request

_ENGINE = [
    click.option(
        "--engine",
        type=click.Choice(ENGINES),
        help="Whose plan: the GL delegate's, the OpenCL back end's, or ML Drift's.  [default: gl]",
    )
]


@click.command()
@common.model_argument
@common.with_request(
    _ENGINE, common.fusion_option("delegate"), common.PLANNING, common.MODEL, common.OPENGL
)
@click.option("--why", metavar="OPERATOR", help="Explain one: its index, name or output's name.")
@click.option("--passes", is_flag=True, help="List the passes in order, and what each did.")
@click.option(
    "--shaders", type=click.Path(path_type=Path), help="A folder for each dispatch's GLSL."
)
@click.option(
    "--export",
    "exports",
    type=click.Path(path_type=Path, readable=False),
    multiple=True,
    help="Write the graph to a .dot or .svg file, or Model Explorer's node data to a .json file.",
)
@common.json_option
def fuse(
    model: str,
    request: Request,
    why: str | None,
    passes: bool,
    shaders: Path | None,
    exports: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Plan the dispatches and explain each decision. Needs no driver."""
    from glfuse.base.files import replacing, write_folder
    from glfuse.cli.outputs import protect_inputs, reserve
    from glfuse.glsl.codegen.dispatch import generate
    from glfuse.importers.arrays import dynamic_axes_note, fit_shapes
    from glfuse.native.linked import with_glsl
    from glfuse.views.console import say
    from glfuse.views.exports import exporter_for
    from glfuse.views.graph.diagram import Diagram
    from glfuse.views.plan_data import plan_data
    from glfuse.views.plan_text import show_passes, show_plan
    from glfuse.views.why import find_operator, show_why, why_data

    target = request.target()
    complaint = f"{target.title}'s plan has no GLSL for --shaders to write"
    require(target.name in EMULATED_ENGINES or not shaders, complaint)
    exporters = {path: exporter_for(path) for path in exports}
    options, file = request.options(), request.open(model)
    if shaders:
        write_folder(shaders, {})  # an export may go into it
    reserve(exporters, [file.path], as_json)
    imported = file.model(fit_shapes(file, request.shapes))
    with _collector_paused():
        passes_in_order, plan = request.plan(imported)
    for note in filter(None, [None if request.shapes else dynamic_axes_note(file), *plan.notes]):
        say(f"Note: {note}.", "yellow", stderr=True)
    diagram = Diagram(imported, plan, options)
    operator = None if why is None else find_operator(diagram, why)
    if shaders:
        compiled = plan if plan.has_glsl else with_glsl(plan, options)
        dispatches = compiled.named_dispatches()
        sources = {name: generate(region, dispatch).text for name, region, dispatch in dispatches}
        for number, relay in enumerate(plan.relays):
            sources[f"relay-{number:03}"] = relay.glsl(plan)
        files = {f"{name}.glsl": text.encode() for name, text in sources.items()}
        protect_inputs((shaders / name for name in files), [file.path])
        write_folder(shaders, files)
    for path, exporter in exporters.items():
        content = exporter(diagram).encode()
        with replacing(path) as stream:
            stream.write(content)
    if as_json:
        common.print_json(why_data(diagram, operator) if operator else plan_data(plan))
    elif passes:
        show_passes(passes_in_order, plan)
    elif operator:
        show_why(diagram, operator)
    else:
        show_plan(diagram, target)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A plan keeps nearly all that planning makes, so Python would walk it again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()

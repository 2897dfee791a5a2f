"""`glfuse explain`."""

from dataclasses import replace
from pathlib import Path

import click

from glfuse.base.choices import FUSIONS
from glfuse.cli import common
from glfuse.delegate.devices import DEVICES
from glfuse.ir.options import PlanOptions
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
    common.fusion_option("delegate"),
    common.PLANNING,
    common.RUNNING,
    common.MODEL,
    common.TOLERANCE,
)
@click.option(
    "--compare",
    type=click.Choice([*FUSIONS, *DEVICES]),
    multiple=True,
    help="A mode, or the delegate on a device, to set beside it.  [default: tuned, or delegate]",
)
@click.option("--runs", type=click.IntRange(min=0), default=5, help="Timed runs; 0 for no times.")
@click.option("--no-run", is_flag=True, help="Show only the decisions, as without OpenGL.")
def explain(
    model: str,
    output: Path,
    request: Request,
    compare: tuple[str, ...],
    runs: int,
    no_run: bool,
) -> None:
    """Write one offline page with the graph, every decision, the GLSL and the errors."""
    from glfuse.base.errors import EngineUnavailable
    from glfuse.base.files import replacing, require_other_file
    from glfuse.base.text import counted
    from glfuse.engines.modes import plan_for_this_host
    from glfuse.engines.shaders import ShaderEngine
    from glfuse.runtime.opening import open_context
    from glfuse.views.console import progress_bar, say
    from glfuse.views.page import Subject, Variant, render_page
    from glfuse.views.page.subject import operator_by_operator, timed
    from glfuse.views.words import format_bytes

    options, file = request.options(), request.open(model)
    require_other_file(output, file.path, request.inputs, request.captured)
    shapes = request.samples(file)[0].shapes
    with replacing(output) as stream:  # opened first, so that a bad path costs no run
        checked, unchecked = None, "--no-run was given"
        if not no_run:
            try:
                checked = request.check(file, progress_bar)
            except EngineUnavailable as error:
                unchecked = str(error)
                say(f"The page shows decisions only: {error}", "yellow", stderr=True)
        imported = checked.model if checked else file.model(shapes)
        engine = request.engines()[0]
        has_plan = bool(checked.plan) if checked else isinstance(engine, ShaderEngine)
        if has_plan:
            plan = (checked and checked.plan) or plan_for_this_host(imported, options)
            variants, compared = [Variant(options, plan)], _compared(options, compare)
        else:
            variants = [operator_by_operator(imported, options.precision)]
            compared = _compared(variants[0].options, compare) if compare else []
        variants += (Variant(other, plan_for_this_host(imported, other)) for other in compared)
        if checked and runs and has_plan:
            variants = timed(
                open_context(request.backend), variants, checked.sample.arrays, runs, progress_bar
            )
        shown, *others = variants
        subject = Subject(file.name, imported, shown, others, checked, "" if checked else unchecked)
        size = stream.write(render_page(subject).encode())
    facts = [counted(len(shown.plan.dispatches), "dispatch")] if has_plan else []
    facts += [counted(len(checked.report.findings), "finding")] if checked else []
    say(f"Wrote {output} ({format_bytes(size)}): {', '.join(facts) or 'nothing was run'}.")


def _compared(options: PlanOptions, names: tuple[str, ...]) -> list[PlanOptions]:
    default = "tuned" if options.fusion == "delegate" else "delegate"
    variants = (
        replace(options, fusion=name)
        if name in FUSIONS
        else replace(options, fusion="delegate", device=name)
        for name in names or [default]
    )
    return [variant for variant in dict.fromkeys(variants) if variant != options]

"""`glfuse fix` and `glfuse reduce`."""

from pathlib import Path

import click

from glfuse.base.errors import EngineUnavailable, InputError, require
from glfuse.cli import common
from glfuse.request import Request


@click.command()
@common.model_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    required=True,
    help="The new .tflite, or a .task or .litertlm to put the model back into its bundle.",
)
@common.with_request(
    common.engine_option(), common.PRECISION, common.DEVICE, common.RUNNING, common.MODEL
)
@click.option(
    "--cut-at", multiple=True, metavar="TENSOR", help="Make it an output, and drop the tail."
)
@click.option("--nhwc", is_flag=True, help="Make a PyTorch export take and return images as NHWC.")
@common.verbose_option
@common.json_option
def fix(
    model: str,
    output: Path,
    request: Request,
    cut_at: tuple[str, ...],
    nhwc: bool,
    verbose: bool,
    as_json: bool,
) -> None:
    """Write an equivalent model that the GPU runs, and computes correctly."""
    common.start_early(request, model)

    from glfuse.base.files import is_bundle, map_file, replacing
    from glfuse.cli.outputs import reserve
    from glfuse.importers.bundles import with_model
    from glfuse.views.progress import show_progress
    from glfuse.views.repair_text import show_repair

    file = request.open_tflite(model)
    reserve([output], [file.path, request.inputs], as_json)
    wants_bundle = is_bundle(output)
    require(file.member or not wants_bundle, f"{model} is in no bundle, so give -o a .tflite")
    repair = request.fix(file, cut_at, nhwc, show_progress)
    if repair.is_usable:
        content = repair.content
        if wants_bundle and file.path and file.member:
            content = with_model(map_file(file.path), file.member, content)
        with replacing(output) as stream:
            stream.write(content)
    if as_json:
        common.print_json(
            {**repair.to_dict(), "written": str(output) if repair.is_usable else None}
        )
    else:
        show_repair(repair, output if repair.is_usable else None, verbose)
    raise SystemExit(1 if repair.unrepaired else 0)


@click.command()
@common.model_argument
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="A folder.")
@click.option("--code", help="The finding to keep.  [default: the first]")
@common.with_request(
    common.engine_option(),
    common.COMMAND,
    common.fusion_option(),
    common.PRECISION,
    common.DEVICE,
    common.RUNNING,
    common.MODEL,
    common.TOLERANCE,
)
def reduce(model: str, output: Path, code: str | None, request: Request) -> None:
    """Shrink a failing model to a case for a bug report."""
    from glfuse.base.files import write_folder
    from glfuse.base.text import counted
    from glfuse.checking.scope import Scope
    from glfuse.cli.outputs import protect_inputs
    from glfuse.repair.reduce import FILE_NAMES, reduce_model
    from glfuse.views.console import say
    from glfuse.views.progress import show_progress

    file = request.open_tflite(model)
    protect_inputs((output / name for name in FILE_NAMES), [file.path, request.inputs])
    whole = request.check(file, show_progress, Scope(asks_litert=True))
    for note in whole.report.notes:
        say(f"Note: {note}.", "yellow", stderr=True)
    wanted = [found for found in whole.report.findings if code in (None, found.code)]
    wanted = wanted or [found for found in whole.report.tolerated if code == found.code]
    # The findings of a search come with a pattern, and matter more than an operator on the CPU.
    finding = min(wanted, key=lambda found: not found.pattern, default=None)
    if finding is None:
        raise InputError(f"{model} shows no {code or 'finding'}, so there is nothing to reduce")
    if finding.operator is None:
        raise EngineUnavailable(finding.message)
    if finding.signature != file.signature_name:
        file = file.at(finding.signature)
    whole = whole.part_with(finding)
    if why := whole.report.why_not_run:
        raise EngineUnavailable(f"{finding.code} is only predicted, so it cannot be reduced: {why}")
    engine = next(one for one in request.engines(file) if one.name == whole.report.engine)
    engine = engine.at(finding.precision or engine.options.precision)
    engine.self_test()  # an engine that fails on everything would "reduce" to any operator
    reduction = reduce_model(engine, file, whole, finding, request.tolerance, show_progress)
    write_folder(output, reduction.files)
    before, after = whole.report.operators, len(reduction.operators)
    say(f"{counted(before, 'operator')} became {after}, which still show {finding.code}.", "bold")
    say(f"Wrote {', '.join(reduction.files)} to {output}.\n")
    say(reduction.files["report.md"].decode().strip())

"""`glfuse fix` and `glfuse reduce`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from glfuse.base.choices import ALL_ENGINES
from glfuse.base.errors import InputError
from glfuse.cli import common
from glfuse.request import Request

if TYPE_CHECKING:
    from glfuse.importers import ModelFile


def _open_tflite(request: Request, model: str) -> "ModelFile":
    file = request.open(model)
    if not file.is_tflite:
        raise InputError(f"{model} is not a .tflite model, and only those can be rewritten")
    return file


@click.command()
@common.model_argument
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, help="The new .tflite."
)
@common.with_request(
    common.engine_option("all"), common.PRECISION, common.DEVICE, common.RUNNING, common.MODEL
)
@common.json_option
def fix(model: str, output: Path, request: Request, as_json: bool) -> None:
    """Write an equivalent model that the engines compute correctly."""
    from dataclasses import asdict, replace

    from glfuse.base.files import replacing, require_other_file
    from glfuse.repair.evidence import telling_samples
    from glfuse.repair.fix import fix_model
    from glfuse.views.console import progress_bar
    from glfuse.views.repair_text import show_repair

    file = _open_tflite(request, model)
    require_other_file(output, file.path, request.inputs)
    samples = telling_samples(file, request.samples(file), are_random=request.inputs is None)
    engines = replace(request, engine=request.engine or ALL_ENGINES).engines()
    repair = fix_model(engines, file, samples, progress_bar, request.precision is None)
    is_written = bool(repair.changes or not repair.unrepaired)
    if is_written:
        with replacing(output) as stream:
            stream.write(repair.content)
    if as_json:
        fields = {name: value for name, value in asdict(repair).items() if name != "content"}
        common.print_json({**fields, "written": str(output) if is_written else None})
    else:
        show_repair(repair, output if is_written else None, any(file.reader.dynamic_axes))
    raise SystemExit(1 if repair.unrepaired else 0)


@click.command()
@common.model_argument
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="A folder.")
@click.option("--code", help="The finding to keep.  [default: the first]")
@common.with_request(
    common.engine_option(),
    common.COMMAND,
    common.fusion_option("delegate"),
    common.PRECISION,
    common.DEVICE,
    common.RUNNING,
    common.MODEL,
    common.TOLERANCE,
)
def reduce(model: str, output: Path, code: str | None, request: Request) -> None:
    """Shrink a failing model to a case for a bug report."""
    from glfuse.base.files import require_other_file, write_folder
    from glfuse.base.text import counted
    from glfuse.checking.judge import Scope
    from glfuse.repair.reduce import reduce_model
    from glfuse.views.console import progress_bar, say

    file = _open_tflite(request, model)
    whole = request.check(file, progress_bar, Scope(asks_litert=True))
    wanted = [found for found in whole.report.findings if code in (None, found.code)]
    # The findings of a search come with a pattern, and matter more than an operator on the CPU.
    finding = min(wanted, key=lambda found: not found.pattern, default=None)
    if finding is None:
        shows = f"{model} shows no {code or 'finding'} with --precision {whole.report.precision}"
        raise InputError(f"{shows}, so there is nothing to reduce")
    whole = next((part for part in whole.parts if part.report.engine == finding.engine), whole)
    engine = next(own for own in request.engines() if own.name == whole.report.engine)
    engine.self_test()  # an engine that fails on everything would "reduce" to any operator
    reduction = reduce_model(engine, file, whole, finding, request.tolerance, progress_bar)
    for name in reduction.files:
        require_other_file(output / name, file.path, request.inputs)
    write_folder(output, reduction.files)
    before, after = whole.report.operators, len(reduction.operators)
    say(f"{counted(before, 'operator')} became {after}, which still show {finding.code}.", "bold")
    say(f"Wrote {', '.join(reduction.files)} to {output}.\n")
    say(reduction.files["report.md"].decode().strip())

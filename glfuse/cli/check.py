"""`glfuse check` and `glfuse diff`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from glfuse.base.choices import GL_ENGINE, SHADER_ENGINES
from glfuse.base.errors import GlfuseError, InputError
from glfuse.cli import common
from glfuse.request import Request

if TYPE_CHECKING:
    from glfuse.regression.suite import Result

_MOST_RUNS = 100
_OPTIONS = (
    common.COMMAND,
    common.fusion_option(),
    common.PLANNING,
    common.RUNNING,
    common.MODEL,
    common.TOLERANCE,
)


@click.command()
@click.argument(
    "models", metavar="MODEL...", nargs=-1, required=True, type=click.Path(readable=False)
)
@common.with_request(common.engine_option(), *_OPTIONS, common.CAPTURED)
@click.option(
    "--accept",
    multiple=True,
    metavar="CODE[:WHICH]",
    help="Count this finding as a warning. WHICH is an operator's name or number; "
    "unsupported:cpu takes only what stays on the CPU, and not what stops the delegate.",
)
@click.option("--tensors", is_flag=True, help="List every stored tensor's error and fp16 headroom.")
@click.option("--junit", type=click.Path(path_type=Path), help="Write JUnit XML here.")
@click.option("--markdown", type=click.Path(path_type=Path), help="Write a summary here.")
@common.verbose_option
@common.json_option
def check(
    models: tuple[str, ...],
    request: Request,
    accept: tuple[str, ...],
    tensors: bool,
    junit: Path | None,
    markdown: Path | None,
    verbose: bool,
    as_json: bool,
) -> None:
    """Run a model on each engine, and say where and why it differs from the reference.

    With several models or a folder of them, it goes on past one that is bad or that crashes.
    """
    if len(models) == 1:
        common.start_early(request, models[0])

    from glfuse.base.files import replacing
    from glfuse.cli.outputs import reserve
    from glfuse.faults import require_codes
    from glfuse.regression.suite import expand_folders
    from glfuse.views import summaries

    require_codes(accept)
    names = expand_folders(models)
    writers = {junit: summaries.junit_xml, markdown: summaries.markdown}
    bundles = (name.rpartition(":")[0] for name in names)
    reserve([junit, markdown], [*names, *bundles, request.inputs, request.captured], as_json)
    if len(models) == 1 and names == [*models]:
        results = [_check_one(names[0], request, accept, tensors, verbose, as_json)]
    elif request.captured:
        raise InputError("captured outputs belong to one model, not to several")
    else:
        # Each run of a real engine has the limit to itself, and a search takes many.
        is_emulated = all(engine.name in SHADER_ENGINES for engine in request.engines())
        is_emulated &= any((request.engine, request.fusion, request.switch_off))
        seconds = request.timeout * (1 if is_emulated else _MOST_RUNS)
        arguments = [*common.arguments_of(request), *(f"--accept={code}" for code in accept)]
        results = _check_many(names, arguments, seconds, as_json)
    for path in filter(None, writers):
        with replacing(path) as stream:
            stream.write(writers[path](results))
    raise SystemExit(max(result.status for result in results))


def _check_one(
    model: str,
    request: Request,
    accept: tuple[str, ...],
    tensors: bool,
    verbose: bool,
    as_json: bool,
) -> "Result":
    from glfuse.regression.suite import Result
    from glfuse.views.progress import show_interim, show_progress
    from glfuse.views.report_text import show_report

    start = time.monotonic()
    try:
        checked = request.check(request.open(model), show_progress, listener=show_interim)
    except GlfuseError as error:
        common.print_error(str(error), as_json)
        return Result(model, error.exit_status, time.monotonic() - start, error=str(error))
    report = checked.report.accepting(accept)
    if as_json:
        common.print_json(report.to_dict())
    else:
        show_report(report, tensors, verbose)
    return Result(model, 0 if report.ok else 1, time.monotonic() - start, report)


def _check_many(
    models: list[str], arguments: list[str], timeout: float, as_json: bool
) -> list["Result"]:
    from textwrap import indent

    from glfuse.base.text import counted
    from glfuse.regression.suite import check_apart
    from glfuse.views.console import say
    from glfuse.views.summaries import explanation, headline

    results = []
    for number, model in enumerate(models, 1):
        results.append(result := check_apart(model, arguments, timeout))
        colour = "red" if result.status else "green"
        say(f"[{number}/{len(models)}] {model}: {headline(result)}", colour, stderr=as_json)
        if result.report and result.status and not as_json:
            say(indent(explanation(result.report), "  "))
    passed = sum(not result.status for result in results)
    if as_json:
        rows = [{**vars(r), "report": r.report and r.report.to_dict()} for r in results]
        common.print_json({"ok": passed == len(results), "models": rows})
    else:
        say(f"{passed} of {counted(len(results), 'model')} passed.", "bold")
    return results


@click.command()
@click.argument("old", type=click.Path(readable=False))
@click.argument("new", type=click.Path(readable=False))
@common.with_request(common.engine_option(GL_ENGINE), *_OPTIONS)
@common.json_option
def diff(old: str, new: str, request: Request, as_json: bool) -> None:
    """Compare two versions of a model: outputs, dispatches and findings."""
    from glfuse.importers.sample import remarks_on
    from glfuse.regression.versions import differences_of
    from glfuse.views.console import say
    from glfuse.views.progress import show_progress

    files = [request.open(model) for model in (old, new)]
    engines = request.engines(files[0] if request.engine else None)
    signatures = [request.signatures(file) for file in files]
    for remark in remarks_on([sample for _, samples, _ in signatures[0] for sample in samples]):
        say(f"Note: {remark}.", "yellow", stderr=True)
    lines: list[str] = []
    for engine in engines:
        found = differences_of(
            engine, signatures[0], signatures[1], request.tolerance, show_progress
        )
        lines += [f"engine: {engine.name}", *found] if found and engines[1:] else found
    if as_json:
        common.print_json({"ok": not lines, "differences": lines})
    else:
        say("\n".join(lines) or "No difference in the outputs, the dispatches or the findings.")
    raise SystemExit(1 if lines else 0)

"""Plans, checks and times all that `explain` puts on a page."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from glfuse.base.choices import CL_ENGINE, EMULATED_ENGINES, ENGINES, FUSIONS, GL_ENGINE, MIXED
from glfuse.base.errors import EngineUnavailable, GlfuseError, require
from glfuse.checking.check import Checked
from glfuse.checking.judge import Scope
from glfuse.checking.report import Report
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.options import PlanOptions
from glfuse.repair.same_model import why_another_model
from glfuse.request import Request
from glfuse.targets import TARGETS
from glfuse.views.console import say
from glfuse.views.page.subject import Subject, Variant, checked_variant, planned_variant
from glfuse.views.page.timing import timed
from glfuse.views.progress import show_progress

_NO_RUN = "--no-run was given"
_ONLY_PLANNED = "`--engine all` or `--compare {}` runs it"


class _Source(NamedTuple):
    file: ModelFile
    sample: Sample  # that the plans are made and timed for
    model: AnyModel
    is_fixed: bool


class _Side(NamedTuple):
    request: Request
    excuse: str = ""  # for not running it


def gather(
    request: Request,
    file: ModelFile,
    fixed: ModelFile | None,
    names: Sequence[str],
    runs: int | None,
) -> Subject:
    """`runs` are the timed ones; with None, nothing is run at all."""
    for name, target in TARGETS.items():
        if name in (request.engine, *names):
            require(name in _engines_for(file), f"{target.title} runs only .tflite models")
    repaired = fixed and _source(request, fixed, is_fixed=True)
    if repaired:
        _require_repair(_source(request, file, is_fixed=False), repaired)
    shown, checked = _shown(request, file, runs is not None)
    if checked and checked.report.signature != file.signature_name:  # the page is of that one
        signature = checked.report.signature
        file = file.at(signature)
        fixed = fixed and fixed.at(signature)
        repaired = fixed and _source(request, fixed, is_fixed=True)
    sample = checked.sample if checked else _first_sample(request, file)
    original = _Source(file, sample, shown.model, is_fixed=False)
    sides = list(_sides(request, shown, file, names))
    if runs is None:
        sides = [side._replace(excuse=_NO_RUN) for side in sides]
    known = {
        (part.report.engine, part.options): part.report
        for part in (checked.parts if checked else ())
        if part.report.signature == file.signature_name
    }
    variants = [shown, *(_variant(side, original, known) for side in sides[1:])]
    if repaired:
        variants += (_variant(side, repaired, {}) for side in sides)
    if runs:
        arrays = {
            source.is_fixed: source.sample.arrays for source in (original, repaired) if source
        }
        variants = timed(
            variants, lambda variant: arrays[variant.is_fixed], runs, request.gl, show_progress
        )
    return Subject(file.name, variants[0], variants[1:], checked, fixed.name if fixed else "")


def _require_repair(original: _Source, repaired: _Source) -> None:
    old, new = original.model, repaired.model
    why: str | None = "only a .tflite can be repaired"
    if isinstance(old, Model) and isinstance(new, Model):
        why = why_another_model(old, new, original.sample.arrays)
    require(not why, f"{repaired.file.name} is not a repair of {original.file.name}: {why}")


def _engines_for(file: ModelFile) -> Sequence[str]:
    return ENGINES if file.is_tflite else (GL_ENGINE,)


def _source(request: Request, file: ModelFile, is_fixed: bool) -> _Source:
    sample = _first_sample(request, file)
    return _Source(file, sample, file.model(sample.shapes), is_fixed)


def _first_sample(request: Request, file: ModelFile) -> Sample:
    return request.signatures(file)[0].samples[0]


def _shown(request: Request, file: ModelFile, is_run: bool) -> tuple[Variant, Checked | None]:
    unchecked = _NO_RUN
    if is_run:
        try:
            checked = request.check(file, show_progress)
            return checked_variant(checked), checked
        except EngineUnavailable as error:
            unchecked = str(error)
            say(f"The page shows decisions only: {error}", "yellow", stderr=True)
    return _variant(_Side(request, unchecked), _source(request, file, is_fixed=False), {}), None


def _sides(
    request: Request, shown: Variant, file: ModelFile, names: Sequence[str]
) -> Iterator[_Side]:
    """The one that is shown, then the others, each once."""
    inputs = request.captured if request.inputs is None else request.inputs
    plain = replace(request, engine=None, engine_command=None, captured=None, inputs=inputs)
    if shown.engine in ("command", "captured"):
        yield _Side(replace(request, engine=None))
    else:
        yield _Side(_asking_for(plain, shown.engine))
    defaults = [] if shown.is_stand_in else ["tuned", *_engines_for(file)]
    seen = {(shown.engine, shown.options)}
    for name in names or defaults:
        asking = _asking_for(plain, name)
        engine = asking.engines()[0]
        if (engine.name, engine.options) not in seen:
            seen.add((engine.name, engine.options))
            # A real engine takes a process of its own, and many runs to place an error.
            is_checked = request.is_default_for(file) or name in request.engine_names
            is_unasked = not (engine.runs_its_plan or names or is_checked)
            yield _Side(asking, _ONLY_PLANNED.format(name) if is_unasked else "")


def _asking_for(plain: Request, name: str) -> Request:
    if plain.precision == MIXED and name != CL_ENGINE:
        plain = replace(plain, precision="fp16")
    if name == GL_ENGINE:
        return replace(plain, fusion="delegate")
    if name in EMULATED_ENGINES:
        return replace(plain, engine=name, fusion="delegate")
    if name in ENGINES:
        return replace(plain, engine=name, fusion="delegate", device="generic", switch_off=())
    if name in FUSIONS:
        return replace(plain, fusion=name)
    return replace(plain, fusion="delegate", device=name)


def _variant(side: _Side, source: _Source, known: dict[tuple[str, PlanOptions], Report]) -> Variant:
    request, unchecked = side
    engine = request.engines()[0]
    report = known.get((engine.name, engine.options))
    if report is None and not unchecked:
        try:
            checked = request.check(source.file, show_progress, Scope())
            report = (checked.parts or [checked])[0].report  # of this signature
        except GlfuseError as error:
            unchecked = str(error)
    planned = planned_variant(engine.name, source.model, engine.options, request.gl)
    if report is not None and report.why_not_run:
        return replace(planned, unchecked=report.why_not_run, is_fixed=source.is_fixed)
    return replace(planned, report=report, unchecked=unchecked, is_fixed=source.is_fixed)

"""Plans, checks and times all that `explain` puts on a page. Nothing is evaluated twice."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from glfuse.base.choices import CL_ENGINE, EMULATED_ENGINES, ENGINES, FUSIONS, GL_ENGINE, MIXED
from glfuse.base.errors import EngineUnavailable, GlfuseError, require
from glfuse.checking.check import Checked
from glfuse.checking.expectation import Expectation
from glfuse.checking.recomputed import expectation_of
from glfuse.checking.scope import BARE, FULL, Scope
from glfuse.checking.whole_file import check_signature
from glfuse.engines.engine import Engine
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample
from glfuse.ir.layout import Shape
from glfuse.ir.model import AnyModel, Model, graph_of
from glfuse.repair.same_model import why_other_inputs, why_other_outputs
from glfuse.request import Request
from glfuse.targets import TARGETS
from glfuse.targets.costs import costs_of
from glfuse.views.console import say
from glfuse.views.page.subject import (
    Subject,
    Variant,
    checked_variant,
    planned_variant,
    variant_of_part,
)
from glfuse.views.page.timing import timed
from glfuse.views.progress import show_progress

_NO_RUN = "--no-run was given"
_ONLY_PLANNED = "`--engine all` or `--compare {}` runs it"
_TOO_LARGE = "on a model of this size, only `--compare tuned` runs it"
# Above this, compiling tuned's kernels takes a large part of the check's time, or several times it.
_MOST_WORK_UNASKED = 1 << 20
# A side is looked into only if its outputs are wrong, and is not run without fusion again.
_FROM_OUTSIDE = Scope(most_elements=0)
# All that can give a finding, so that none seems gone for want of a look; but no advice.
_FOR_FINDINGS = Scope(asks_litert=True)


class _Side(NamedTuple):
    request: Request
    excuse: str = ""  # for not running it
    is_named: bool = False  # by --compare; if not, the sample that is drawn will do


@dataclass(frozen=True)
class _Source:
    """One signature of the original or of the repaired file."""

    request: Request
    file: ModelFile
    checked: Checked | None  # of the whole file, on the chosen engines
    unchecked: str  # why there is none
    like: Sample | None = None  # the original's, if this is the repaired file

    @property
    def is_fixed(self) -> bool:
        return self.like is not None

    @cached_property
    def parts(self) -> list[Checked]:
        parts = (self.checked.parts or [self.checked]) if self.checked else []
        return [part for part in parts if part.report.signature == self.file.signature_name]

    @cached_property
    def samples(self) -> list[Sample]:
        signatures = self.request.signatures(self.file)
        return next(s.samples for s in signatures if s.file.signature == self.file.signature)

    @cached_property
    def twin(self) -> Sample | None:
        """Both files are drawn for one sample, or else their shapes and costs would not compare."""
        if (like := self.like) is None:
            return None
        fitting = [s for s in self.samples if not why_other_inputs(like.shapes, s.shapes)]
        return min(fitting, key=lambda s: s.description != like.description, default=None)

    @cached_property
    def drawn(self) -> Checked | None:
        twin = self.twin
        parts = [p for p in self.parts if not twin or p.sample.description == twin.description]
        kept = (p for p in parts if self.checked and p.outcome is self.checked.outcome)
        return next(kept, parts[0]) if parts else None

    @property
    def sample(self) -> Sample:
        """That the plans are made and timed for."""
        return self.drawn.sample if self.drawn else self.twin or self.samples[0]

    @cached_property
    def model(self) -> AnyModel:
        return self.drawn.model if self.drawn else self.file.model(self.sample.shapes)

    @cached_property
    def expectation(self) -> Expectation | None:
        if not isinstance(self.model, Model):
            return None
        if self.drawn is None:
            return expectation_of(self.model, self.sample, FULL.most_elements, show_progress)
        return Expectation(self.model, self.sample.arrays, self.drawn.outcome.expected)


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
    if fixed:
        _require_same_inputs(request, file, fixed)
    checked, unchecked = (None, _NO_RUN) if runs is None else _check(request, file, FULL)
    original = _Source(request, _drawn_signature(file, checked), checked, unchecked)
    engines = request.engines(file)
    optional = [e.name for e in engines if e.is_last_resort and request.is_default_for(file)]
    planned = {} if checked else {engine.name: _planned(engine, original) for engine in engines}
    shown = checked_variant(checked) if checked else _most_telling([*planned.values()], optional)
    sides = list(_sides(request, shown, file, names))
    variants = [shown, *(_variant(side, original, planned) for side in sides[1:])]
    repaired = fixed and _repaired(original, fixed)
    if repaired:
        variants += (_variant(side, repaired, {}) for side in sides)
    if runs:
        arrays = {s.is_fixed: s.sample.arrays for s in (original, repaired) if s}
        variants = timed(variants, lambda v: arrays[v.is_fixed], runs, request.gl, show_progress)
    return Subject(
        name=file.name,
        shown=variants[0],
        others=variants[1:],
        checked=checked,
        fixed_name=fixed.name if fixed else "",
        checked_fixed=repaired.checked if repaired else None,
        chosen=[engine.name for engine in engines],
        optional=optional,
    )


def _check(request: Request, file: ModelFile, scope: Scope) -> tuple[Checked | None, str]:
    try:
        return request.check(file, show_progress, scope), ""
    except EngineUnavailable as error:
        say(f"The page shows decisions only: {error}", "yellow", stderr=True)
        return None, str(error)


def _drawn_signature(file: ModelFile, checked: Checked | None) -> ModelFile:
    is_another = checked and checked.report.signature != file.signature_name
    return file.at(checked.report.signature) if checked and is_another else file


def _require_same_inputs(request: Request, file: ModelFile, fixed: ModelFile) -> None:
    why: str | None = "only a .tflite can be repaired"
    if file.is_tflite:
        old, new = (request.signatures(one)[0].samples[0].shapes for one in (file, fixed))
        why = why_other_inputs(old, new)
    require(not why, f"{fixed.name} is not a repair of {file.name}: {why}")


def _repaired(original: _Source, fixed: ModelFile) -> _Source:
    request, checked, unchecked = original.request, None, original.unchecked
    if original.checked:
        checked, unchecked = _check(request, fixed, _FOR_FINDINGS)
    drawn = _drawn_signature(fixed, original.checked)
    repaired = _Source(request, drawn, checked, unchecked, like=original.sample)
    if original.expectation and repaired.expectation:
        why = why_other_outputs(original.expectation, repaired.expectation)
        require(not why, f"{fixed.name} is not a repair of {original.file.name}: {why}")
    return repaired


def _engines_for(file: ModelFile) -> Sequence[str]:
    return ENGINES if file.is_tflite else (GL_ENGINE,)


def _most_telling(planned: Sequence[Variant], optional: Sequence[str]) -> Variant:
    """As a check chooses: the first that fails, or else the first that starts."""

    def dullness(variant: Variant) -> tuple[bool, bool]:
        fails = bool(variant.findings) and variant.engine not in optional
        return not fails, not (fails or variant.partition.starts)

    return min(planned, key=dullness)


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
    chosen = [engine.name for engine in request.engines(file) if engine.name in ENGINES]
    seen = {(shown.engine, shown.options)}
    for name in (*(names or defaults), *chosen):
        asking = _asking_for(plain, name)
        engine = asking.engines()[0]
        if (engine.name, engine.options) not in seen:
            seen.add((engine.name, engine.options))
            is_asked = name in (*names, *chosen)
            yield _Side(asking, "" if is_asked else _excuse(name, shown.model), name in names)


def _excuse(name: str, model: AnyModel) -> str:
    """For only planning a side that nobody asked for."""
    if name in ENGINES:
        return _ONLY_PLANNED.format(name)
    is_large = isinstance(model, Model) and costs_of(model.graph).work > _MOST_WORK_UNASKED
    return _TOO_LARGE if is_large else ""


def _asking_for(plain: Request, name: str) -> Request:
    if plain.precision == MIXED and name != CL_ENGINE:
        plain = replace(plain, precision="fp16")
    if name not in ENGINES or name in EMULATED_ENGINES:
        plain = replace(plain, litert=None)
    if name == GL_ENGINE:
        return replace(plain, fusion="delegate")
    if name in EMULATED_ENGINES:
        return replace(plain, engine=name, fusion="delegate")
    if name in ENGINES:
        return replace(plain, engine=name, fusion="delegate", device="generic", switch_off=())
    if name in FUSIONS:
        return replace(plain, fusion=name)
    return replace(plain, fusion="delegate", device=name)


def _planned(engine: Engine, source: _Source, why: str = "") -> Variant:
    planned = planned_variant(engine.name, source.model, engine.options, source.request.gl)
    return replace(planned, unchecked=source.unchecked or why, is_fixed=source.is_fixed)


def _variant(side: _Side, source: _Source, planned: dict[str, Variant]) -> Variant:
    engine = side.request.engines()[0]
    if (known := planned.get(engine.name)) and known.options == engine.options:
        return known
    if source.checked is None:
        return _planned(engine, source)
    key = engine.name, engine.options
    part = next((part for part in source.parts if (part.report.engine, part.options) == key), None)
    if part is None and side.excuse:
        return _planned(engine, source, side.excuse)
    try:
        part = part or _check_side(side, engine, source)
    except GlfuseError as error:
        return _planned(engine, source, str(error))
    variant = replace(variant_of_part(part, source.checked), is_fixed=source.is_fixed)
    if _input_shapes(variant.model) == _input_shapes(source.model):
        return variant
    # Its worst sample has other shapes than the one that all plans are costed and timed for.
    return replace(_planned(engine, source, variant.unchecked), report=variant.report)


def _input_shapes(model: AnyModel) -> list[Shape]:
    return [tensor.shape for tensor in graph_of(model).inputs]


def _check_side(side: _Side, engine: Engine, source: _Source) -> Checked:
    """On the reference's values that the first check left."""
    request, file, drawn = side.request, source.file, source.sample
    samples = source.samples if side.is_named else []
    samples = [drawn, *(other for other in samples if other.description != drawn.description)]
    scope = replace(BARE if samples[1:] else _FROM_OUTSIDE, tries_fp16=not request.precision)
    with closing(engine):
        return check_signature(
            engine, file, samples, request.tolerance, show_progress, scope, source.expectation
        )

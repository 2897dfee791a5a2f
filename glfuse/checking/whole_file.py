"""Checks every signature of a file on every engine."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from glfuse.base.errors import BeyondThisMachine, InputError
from glfuse.base.progress import Progress, silent
from glfuse.checking import interim
from glfuse.checking.ahead import run_ahead
from glfuse.checking.check import Checked, check_model
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import finding_of
from glfuse.checking.interim import Listener
from glfuse.checking.recomputed import expectation_of
from glfuse.checking.report import Finding
from glfuse.checking.scope import BARE, FULL, Scope
from glfuse.checking.several import stopped_report, summed_up
from glfuse.engines.engine import Engine
from glfuse.engines.predicted import PredictedEngine, ready
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample, Signature, load_samples
from glfuse.ir.model import Model
from glfuse.reference.compare import Tolerance, for_each_signature


def check_file(
    engines: Sequence[Engine],
    signatures: Sequence[Signature],
    tolerance: Tolerance = None,
    progress: Progress = silent,
    scope: Scope = FULL,
    is_default: bool = False,
    listener: Listener | None = None,
) -> Checked:
    """If nobody chose the engines, one may be predicted, and the last resort is optional."""
    tolerances = for_each_signature(tolerance, [file.output_names for file, *_ in signatures])
    unasked = [] if signatures[1:] else signatures[0].file.other_signatures()
    general = [engine for engine in engines if engine.runs_other_models]  # unlike a capture
    parts: list[Checked] = []
    for signature, given in zip(signatures, tolerances, strict=True):
        fitting = general if parts else engines
        listening = _told_of_plans(listener, fitting, signature)
        for part in _on_each(fitting, signature, given, progress, scope, is_default, unasked):
            parts.append(part)
            if listening and (fitting[1:] or signatures[1:]):
                listening(interim.of_report(part.report))
    optional = [engine.name for engine in engines if is_default and engine.is_last_resort]
    checked = summed_up(parts, scope.tries_fp16, optional)
    notes = (*checked.report.notes, *_on_random_inputs(signatures))
    if unasked:
        names = ", ".join(repr(file.signature_name) for file in unasked)
        notes += (f"these signatures were not run: {names}",)
    return replace(checked, report=replace(checked.report, notes=notes))


def check_signature(
    engine: Engine,
    file: ModelFile,
    samples: Sequence[Sample],
    tolerance: Tolerance,
    progress: Progress,
    scope: Scope,
    known: Expectation | None,
) -> Checked:
    """The findings are its own, but another signature can stop the engine, or own a tolerance."""
    others = file.other_signatures()
    given = for_each_signature(tolerance, [one.output_names for one in (file, *others)])[0]
    checked = check_model(engine, file, samples, given, progress, scope, known)
    is_stopped = any(stoppers_in(other, engine) for other in others)
    return replace(checked, report=stopped_report(checked.report)) if is_stopped else checked


def _told_of_plans(
    listener: Listener | None, engines: Sequence[Engine], signature: Signature
) -> Listener | None:
    """The listener, if this check is long enough for it."""
    file, samples, _ = signature
    model = file.operators(samples[0].shapes) if listener and file.is_tflite else None
    if not (listener and model and interim.is_long(model)):
        return None
    for planned in filter(None, (interim.of_plan(engine, model) for engine in engines)):
        listener(planned)
    return listener


def _on_random_inputs(signatures: Sequence[Signature]) -> Iterator[str]:
    names = [repr(signature.file.signature_name) for signature in signatures if signature.is_random]
    if 0 < len(names) < len(signatures):
        yield f"the given inputs do not fit {' or '.join(names)}, which had random ones"


def _on_each(
    engines: Sequence[Engine],
    signature: Signature,
    tolerance: Tolerance,
    progress: Progress,
    scope: Scope,
    is_default: bool,
    unasked: Sequence[ModelFile],
) -> Iterator[Checked]:
    (file, samples, _), known = signature, None
    if engines[1:] or (file.is_tflite and not engines[0].runs_its_plan):
        first = samples[0]
        model = file.model(first.shapes)
        first.require_outputs(model)
        if engines[1:]:
            engines = [ready(engine, file, model, must_run=not is_default) for engine in engines]
        assert isinstance(model, Model)
        run_ahead(engines, file, model, first, scope.tries_fp16)
        known = expectation_of(model, first, scope.most_elements, progress)
    for engine in engines:
        # The reference and the run without fusion are the same for all, so each is made once.
        is_first = engine is engines[0]
        once = scope if is_first else replace(scope, asks_litert=False, runs_apart=False)
        once = replace(once, is_optional=is_default and engine.is_last_resort)
        try:
            checked = check_model(engine, file, samples, tolerance, progress, once, known)
        except BeyondThisMachine as reason:
            if not is_default:
                raise
            forecast = PredictedEngine(engine.options, engine, str(reason))
            checked = check_model(forecast, file, samples, tolerance, progress, once, known)
        checked = _with_stoppers(checked, engine, unasked)
        engine.close()
        yield checked


def _with_stoppers(checked: Checked, engine: Engine, others: Sequence[ModelFile]) -> Checked:
    stoppers = tuple(finding for other in others for finding in stoppers_in(other, engine))
    if not stoppers:
        return checked
    report = stopped_report(checked.report)
    return replace(checked, report=replace(report, findings=stoppers + report.findings))


def stoppers_in(file: ModelFile, engine: Engine) -> Sequence[Finding]:
    """A signature that was not asked for can still keep an engine from starting."""
    if not engine.is_on_phones:
        return ()
    with suppress(InputError):  # its stored sizes may be placeholders
        model = file.operators()
        if engine.runs_its_plan and (plan := engine.plan(model)):
            fatal = (finding_of(hazard) for hazard in plan.trace.hazards if hazard.is_fatal)
            return [replace(finding, signature=file.signature_name) for finding in fatal]
        with engine.load(file, model) as session:
            starts = session.starts
        if not starts:
            return check_model(engine, file, load_samples(file), scope=BARE).report.findings
    return ()

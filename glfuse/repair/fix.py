"""Repairs a model, and verifies the result."""

from collections.abc import Sequence
from dataclasses import replace

from glfuse.base.errors import EngineUnavailable, NotForEngine
from glfuse.base.progress import Progress, silent
from glfuse.checking.findings import finding_of
from glfuse.checking.report import Report
from glfuse.checking.several import check_on_each
from glfuse.engines.engine import Engine
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample
from glfuse.ir.model import Model
from glfuse.repair.draft import Draft, Job
from glfuse.repair.result import Repair, Unrepaired
from glfuse.repair.rounds import Repairer
from glfuse.repair.verification import verified


def fix_model(
    engines: Sequence[Engine],
    file: ModelFile,
    samples: Sequence[Sample],
    progress: Progress = silent,
    tries_fp16: bool = False,
) -> Repair:
    model = file.operators(samples[0].shapes)
    running, not_run = _split_by_readiness(engines, file, model)
    job, positions = (
        Job(engines, running, samples, tries_fp16, progress),
        range(len(model.file_operators)),
    )
    original = Draft(job, file, positions, positions)
    repairer = Repairer(original)
    repairer.repair_all()
    was_runnable = not any(hazard.is_certain for hazard in original.predicted)
    if was_runnable and not _report(repairer.draft).ok and _report(original).ok:
        repairer = Repairer(original)  # a precaution must not break a model that worked
    draft = repairer.draft
    verified_on, cpu_error = verified(original, draft)
    report = _report(draft)
    foreseen = tuple(
        replace(finding_of(hazard), engine=hazard.engine, predicted=True)
        for hazard in draft.predicted
        if hazard.engine in not_run
    )
    return Repair(
        content=draft.file.content,
        changes=tuple(repairer.changes),
        unrepaired=tuple(Unrepaired(**vars(draft.in_users_file(own))) for own in report.findings),
        warnings=tuple(map(draft.in_users_file, report.warnings + foreseen)),
        dispatches=(len(original.dispatches), len(draft.dispatches)),
        verified_on=verified_on,
        cpu_error=cpu_error,
        run_on=tuple(engine.name for engine in running),
        not_run=not_run,
        fp16_ok=report.fp16_ok,
    )


def _report(draft: Draft) -> Report:
    job = draft.job
    if job.engines[1:]:
        return check_on_each(job.running, draft.checked, job.tries_fp16).report
    return draft.checked(job.running[0]).report


def _split_by_readiness(
    engines: Sequence[Engine], file: ModelFile, model: Model
) -> tuple[list[Engine], dict[str, str]]:
    """The engines that can run the model here, and why the others cannot."""
    running, reasons = [], {}
    for engine in engines:
        try:
            engine.load(file, model).close()
            engine.self_test()
        except (EngineUnavailable, NotForEngine) as reason:
            reasons[engine.name] = reason
        else:
            running.append(engine)
    if not running:
        raise next(iter(reasons.values()))
    return running, {name: str(reason) for name, reason in reasons.items()}

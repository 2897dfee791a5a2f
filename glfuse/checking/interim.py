"""What is known of one engine before a long check ends."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from glfuse.checking.findings import finding_of
from glfuse.checking.report import Finding, Report
from glfuse.engines.engine import Engine
from glfuse.engines.partition import Partition, partition_of
from glfuse.ir.model import Model

_FEWEST_OPERATORS = 100  # of a model whose check is long enough for that to matter


class Interim(NamedTuple):
    engine: str
    partition: Partition
    findings: Sequence[Finding]
    is_of_plan: bool


Listener = Callable[[Interim], None]


def is_long(model: Model) -> bool:
    return len(model.file_operators) >= _FEWEST_OPERATORS


def of_plan(engine: Engine, model: Model) -> Interim | None:
    if not engine.is_on_phones or (plan := engine.plan(model)) is None:
        return None
    certain = [hazard for hazard in plan.trace.hazards if hazard.is_certain]
    partition = partition_of(model, plan.on_cpu, not any(hazard.is_fatal for hazard in certain))
    return Interim(engine.name, partition, list(map(finding_of, certain)), is_of_plan=True)


def of_report(report: Report) -> Interim:
    return Interim(report.engine, report.partition, report.findings, bool(report.why_not_run))

"""Starts the runs of an engine that has a process of its own, long before they are judged.

Its driver compiles on one core, so the reference and the other engines can use the rest.
"""

from collections.abc import Iterable

from glfuse.checking.apart import is_worth_a_process
from glfuse.checking.expectation import Expectation
from glfuse.checking.worst_case import would_strike
from glfuse.engines.engine import Engine, Session
from glfuse.importers import ModelFile
from glfuse.importers.sample import Sample
from glfuse.ir.model import Model
from glfuse.targets.halves import halves_of

_MOST_WEIGHTS = 100 << 20  # with more, the engines take turns, to spare memory


def run_ahead(
    engines: Iterable[Engine], file: ModelFile, model: Model, sample: Sample, tries_fp16: bool
) -> None:
    if not is_worth_a_process(model.graph) or _count_weights(model) > _MOST_WEIGHTS:
        return
    inputs = sample.arrays_for(model)
    for engine in engines:
        engine.run_ahead(file, model, inputs)
        if tries_fp16:
            engine.at("fp16").run_ahead(file, model, inputs)


def _count_weights(model: Model) -> int:
    operands = {x for operator in model.file_operators for x in operator.inputs if x}
    return sum(x.size for x in operands if x.data is not None)


def prepare_verdict(engine: Engine, session: Session, expectation: Expectation) -> None:
    """While the run goes on, work out what a right result will be held to."""
    model = expectation.model
    assert isinstance(model, Model)
    if session.is_running:
        expectation.estimate_rounding()
    if session.is_running and engine.options.fp16 and (plan := engine.plan(model)):
        would_strike(expectation, halves_of(model, plan, engine.options))

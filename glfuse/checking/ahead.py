"""Starts the runs of an engine that has a process of its own, long before they are judged.

Its driver compiles on one core, so the reference and the other engines can use the rest.
"""

from collections.abc import Iterable

from glfuse.checking.apart import is_worth_a_process
from glfuse.engines.engine import Engine
from glfuse.importers import ModelFile
from glfuse.importers.sample import Sample
from glfuse.ir.model import Model

_MOST_WEIGHTS = 100 << 20  # with more, the engines take turns, to spare memory


def run_ahead(
    engines: Iterable[Engine], file: ModelFile, model: Model, sample: Sample, tries_fp16: bool
) -> None:
    constants = {
        x for node in model.file_operators for x in node.inputs if x and x.data is not None
    }
    if not is_worth_a_process(model.graph) or sum(x.size for x in constants) > _MOST_WEIGHTS:
        return
    inputs = sample.arrays_for(model)
    for engine in engines:
        engine.run_ahead(file, model, inputs)
        if tries_fp16:
            engine.at("fp16").run_ahead(file, model, inputs)

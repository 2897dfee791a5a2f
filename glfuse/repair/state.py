"""A first run starts from a blank state, so it shows little of what becomes of variables."""

from collections.abc import Mapping

import numpy as np

from glfuse.ir.layout import Array
from glfuse.reference import evaluate
from glfuse.reference.compare import error_of
from glfuse.repair.draft import Draft


def error_in_a_later_run(new: Draft, old: Draft) -> float:
    """The largest, of the outputs and of the variables that a next run would read."""
    carried = [variable for variable in old.model.state if variable.first_read]
    if not carried:
        return 0
    rng, state = np.random.default_rng(0), {}
    for variable in carried:
        values = old.expectation.values[variable.final]
        # Drawn from its values after one run, which fills all of a ring buffer with likely ones.
        state[variable.name] = rng.choice(values.ravel(), values.shape) if values.size else values
    (outputs, finals), (right_outputs, right_finals) = _run(new, state), _run(old, state)
    triples = [*zip(outputs, right_outputs, old.model.graph.outputs, strict=True)]
    triples += (
        (finals[v.name], right_finals[v.name], v.final) for v in carried if v.name in finals
    )
    return max(error_of(a, b, tensor) if a.shape == b.shape else np.inf for a, b, tensor in triples)


def _run(draft: Draft, state: Mapping[str, Array]) -> tuple[list[Array], dict[str, Array]]:
    """Without rounding to steps, so that no tie can go the other way."""
    model = draft.model
    held = {
        variable.first_read: given
        for variable in model.state
        if variable.first_read and (given := state.get(variable.name)) is not None
        if given.shape == variable.first_read.shape
    }
    finals = {variable.name: variable.final for variable in model.state}
    values = evaluate(
        model.graph,
        draft.job.samples[0].arrays,
        rounds=False,
        adjust=lambda tensor, computed: held.get(tensor, computed),
        keeps=set(finals.values()),
    )
    return [values[t] for t in model.graph.outputs], {n: values[t] for n, t in finals.items()}

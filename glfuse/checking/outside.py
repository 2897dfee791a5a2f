"""Judges a model with no look inside: by where the GPU's work ends, or by the plan alone."""

from contextlib import closing

from glfuse.checking.examination import Examination, delivered_by
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Findings
from glfuse.engines.engine import Engine, Session
from glfuse.engines.shaders import ShaderEngine
from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor, Values
from glfuse.runtime.edges import resized
from glfuse.runtime.executable import Executable
from glfuse.runtime.opening import open_context

NOTE = "the model is large, so the tensors inside it are compared only if a result is wrong"


def examine_plan(session: Session, expectation: Expectation, findings: Findings) -> Examination:
    """With no run to clear it, a hazard counts unless these values cannot set it off."""
    assert isinstance(expectation.model, Model)
    for hazard in session.hazards:
        findings.add(hazard, strikes=hazard.can_strike(expectation.model, expectation.values))
    return Examination({})


def examine_from_outside(
    engine: Engine, session: Session, expectation: Expectation, findings: Findings
) -> Examination:
    """It lists what planning saw, and explains no wrong result."""
    for hazard in session.hazards:
        findings.add(hazard, strikes=hazard.is_certain or hazard.is_predicted)
    if session.runs_whole or not session.starts:
        results = delivered_by(session, expectation)
    else:
        results = _ends_of_partition(engine, session, expectation.values)
    return Examination(results, expectation.verdicts(results))


def _ends_of_partition(engine: Engine, session: Session, right: Values) -> Values:
    """The CPU's part is taken as it should be."""
    assert isinstance(engine, ShaderEngine)
    plan = session.plan
    assert plan

    def in_model(tensor: Tensor) -> Tensor:
        return plan.counterparts.get(tensor, tensor)

    given = ((in_model(stored), stored) for stored in plan.graph.inputs)
    inputs = [resized(right[t] if t.data is None else t.data, stored) for t, stored in given]
    with closing(Executable(open_context(engine.gl), plan, spares_memory=True)) as executable:
        ends = zip(map(in_model, plan.graph.outputs), executable.run(inputs), strict=True)
    return {tensor: resized(values, tensor) for tensor, values in ends if tensor in right}

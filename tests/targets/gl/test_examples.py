"""Each example graph shows the decision or the fault that it is named after."""

import os
from pathlib import Path

import numpy as np
import pytest

import glfuse
from glfuse.base.errors import DelegateError
from glfuse.base.files import bundled
from glfuse.engines.modes import make_plan
from glfuse.glsl.codegen.dispatch import generate
from glfuse.importers import open_model
from glfuse.ir.options import PlanOptions

GOLDEN = Path(__file__).parent / "golden"


def relu(x):
    return np.maximum(x, 0)


# The dispatches' labels, and what the graph computes.
FUSED = {
    "inline_chain": (["scale+shift"], lambda x: [3 * x + np.arange(1, 9) / 2]),
    "in_place": (["double_pairs+sin"], lambda x: [np.sin(2 * x)]),
    "max_relu_add": (["add(maximum,relu)"], lambda a, b, c: [np.maximum(a, b) + relu(c)]),
    "nested_fusion": (["mul(add(mirror))"], lambda a, b, c: [c * (b + a[:, :, ::-1])]),
}
REFUSED = {
    "consumer_input_not_auto": (["sin", "mirror"], lambda x: [np.sin(x)[:, :, ::-1]]),
    "consumer_output_not_auto": (["transpose(sin)"], lambda x: [np.sin(x).swapaxes(1, 2)]),
    "duplicate_input": (["sin", "cos", "add"], lambda x: [np.sin(x) + np.cos(x)]),
    "graph_input": (["add"], lambda a, b: [a + b]),
    "multiple_consumers": (["relu", "add", "sin"], lambda a, b: [relu(a) + b, np.sin(relu(a))]),
    "multiple_operands": (["sincos(relu)"], lambda x: [np.sin(relu(x)), np.cos(relu(x))]),
    "multiple_outputs": (["sincos", "add"], lambda a, b: [np.sin(a) + b, np.cos(a)]),
    "producer_output_not_auto": (["double_pairs", "add"], lambda a, b: [2 * a + b]),
    "two_heavy_shaders": (["cos", "add(sin)"], lambda a, b: [np.sin(a) + np.cos(b)]),
    "workload_mismatch": (["relu", "add"], lambda a, b: [relu(a) + b]),
}
FAULTY = {
    "broadcast_operand_rebound": (["subtract(exp)"], lambda x, mean: [x - mean]),
    "output_fused_away": (["sin+relu"], lambda x: [0 * x, relu(np.sin(x))]),
}
RUNNING = FUSED | REFUSED | FAULTY


def planned(name, *switched_off):
    return make_plan(
        open_model(name).model(), PlanOptions("delegate", switched_off=frozenset(switched_off))
    )


def test_every_example_is_tested():
    names = {path.stem for path in Path(str(bundled("graphs"))).glob("*.toml")}
    assert names == {*RUNNING, "inplace_redeclaration"}


@pytest.mark.parametrize("name", RUNNING)
def test_dispatches_and_numbers(name):
    (labels, function), plan, rng = RUNNING[name], planned(name), np.random.default_rng(0)
    assert [dispatch.shader.label for dispatch in plan.dispatches] == labels
    inputs = [rng.uniform(-2, 2, tensor.shape).astype(np.float32) for tensor in plan.inputs]
    with glfuse.compile(name, "delegate") as program:
        for actual, expected in zip(program(*inputs), function(*inputs), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("name", REFUSED)
def test_the_refusal_has_its_reason(name):
    assert name in {d.reason for d in planned(name).trace.decisions if not d.applied}


@pytest.mark.parametrize("name", [*RUNNING, "inplace_redeclaration"])
def test_only_the_faulty_ones_have_a_fault(name):
    expected = [] if name in FUSED | REFUSED else [name]
    assert [fault.code for fault in planned(name).trace.hazards] == expected


def test_a_redeclaration_is_refused_until_its_decision_is_switched_off():
    with pytest.raises(DelegateError, match="'square' is declared again"):
        glfuse.compile("inplace_redeclaration", "delegate")
    plan = planned("inplace_redeclaration", "in_place:0")
    assert (len(plan.dispatches), plan.trace.hazards) == (2, [])


@pytest.mark.parametrize("name", FUSED)
def test_the_fused_source_is_as_recorded(name):
    """UPDATE_GOLDEN=1 records it anew."""
    plan, path = planned(name), GOLDEN / f"{name}.glsl"
    text = generate(plan, plan.dispatches[0]).text
    main = text[text.index("void main") :]
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(main)
    assert main == path.read_text()

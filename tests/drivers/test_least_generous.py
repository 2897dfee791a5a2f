"""The kernels rely on nothing that the specification leaves open."""

import numpy as np
import pytest

import glfuse
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.ir.options import PlanOptions
from glfuse.runtime.executable import Executable
from glfuse.selftest.builder import ModelBuilder
from glfuse.selftest.cases import CASES
from tests import test_recorded_xla as recorded
from tests.native.test_kernels import assert_matches_reference
from tests.targets.gl import test_kernels as delegate

pytestmark = pytest.mark.usefixtures("least_generous_driver")


def computed(source, x):
    graph = f"""
        format = 1
        outputs = ["y"]
        inputs = {{ x = [4] }}
        node = [{{ label = "n", inputs = ["x"], outputs = ["y"], source = "{source}" }}]
    """
    return glfuse.compile(graph.encode(), "none")(np.full(4, x, np.float32))[0][0]


def test_it_divides_by_way_of_the_reciprocal():
    assert computed("value_0 = 2.0 * -value_0 / value_0.wzyx;", 41) > -2
    assert computed("value_0 /= 0.5 * value_0.wzyx + 20.5;", 41) < 1


def test_it_truncates_halves():
    assert computed("value_0.xy = unpackHalf2x16(packHalf2x16(value_0.xy));", 2051.9) == 2050


@pytest.mark.parametrize(("name", "x", "least"), [("exp", 40, 4e-6), ("log", 1.001, 4e-4)])
def test_its_functions_err(name, x, least):
    right = getattr(np, name)(np.float64(np.float32(x)))
    assert least < abs(computed(f"value_0 = {name}(value_0);", x) / right - 1) < 2 * least


def test_it_spoils_what_is_left_open():
    assert computed("value_0 = vec4(ivec4(value_0) % 5);", -7) > 1e6
    assert computed("value_0 = sqrt(value_0);", -1) == 12345
    assert np.isnan(computed("value_0 = uintBitsToFloat(texelFetch(input_data_0, 1));", 1))


def test_its_unwritten_memory_holds_nans(context):
    builder = ModelBuilder()
    content = builder.build(builder.op("NEG", [builder.input((4,))]))
    executable = Executable(context, plan := make_plan(open_model(content).model(), PlanOptions()))
    with context.current():
        assert np.isnan(executable.buffers.read(plan.graph.outputs[0])).all()


@pytest.mark.parametrize("name", CASES)
def test_every_operator_case(name):
    assert_matches_reference(CASES[name](), "tuned")


@pytest.mark.parametrize("name", [name for name in delegate.SOUND if name.endswith("-plain")])
def test_the_delegates_kernels(name):
    delegate.test_what_the_real_delegate_gets_right_is_right(name)


@pytest.mark.parametrize(
    "name", [name for name in recorded.FILES if name.startswith(("near_", "every_function_f"))]
)
def test_the_functions_of_hlo(name):
    recorded.test_module(name, "tuned")

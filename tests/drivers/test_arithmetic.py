"""What must be exact is so however a driver divides and rounds."""

import numpy as np
import pytest

import glfuse
from glfuse.selftest.builder import ModelBuilder
from tests.support import hlo

pytestmark = pytest.mark.usefixtures("either_driver")

DIVISORS, FACTORS = (axis.ravel() for axis in np.mgrid[1:257, -128:128])
SPECIAL = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1, -3, 3e38, -2e-38], np.float32)


def operator(name, *inputs, fusion="tuned", **settings):
    builder = ModelBuilder()
    content = builder.build(builder.op(name, [builder.input(x.shape, x.dtype) for x in inputs]))
    return glfuse.compile(content, fusion, **settings)(*inputs)[0]


def instruction(name, a, b):
    kind = hlo.shape("f32", a.shape)
    lines = f"a = {kind} parameter(0)", f"b = {kind} parameter(1)"
    return hlo.run(hlo.module(*lines, f"ROOT r = {kind} {name}(a, b)"), a, b)


def any_normal_floats(rng):
    bits = rng.integers(0x00800000, 0x7F800000, 40_000) | rng.integers(0, 2, 40_000) << 31
    return bits.astype(np.uint32).view(np.float32)


@pytest.mark.parametrize(
    ("dtype", "fusion"), [("int32", "tuned"), ("float32", "tuned"), ("float32", "delegate")]
)
@pytest.mark.parametrize("offset", [0, 1])
def test_floor_div_and_floor_mod_of_multiples(dtype, fusion, offset):
    b = (DIVISORS * np.where(FACTORS % 3, 1, -1)).astype(dtype).reshape(1, 64, 64, 16)
    a = (b * FACTORS.reshape(b.shape) + offset).astype(dtype)
    np.testing.assert_array_equal(operator("FLOOR_DIV", a, b, fusion=fusion), a // b)
    np.testing.assert_array_equal(operator("FLOOR_MOD", a, b, fusion=fusion), a % b)


def test_floor_div_and_floor_mod_of_the_largest_integers():
    ends = np.array([2**31 - 1, 1 - 2**31, -(2**31), 2**24 + 1, -3, 1, 49], np.int32)
    a, b = np.repeat(ends, len(ends)), np.tile(ends, len(ends))
    np.testing.assert_array_equal(operator("FLOOR_DIV", a, b), a // b)
    np.testing.assert_array_equal(operator("FLOOR_MOD", a, b), a % b)


@pytest.mark.parametrize(("name", "right"), [("divide", np.divide), ("remainder", np.fmod)])
def test_hlo_divides_to_the_last_bit(name, right):
    rng, count = np.random.default_rng(0), len(SPECIAL)
    a = np.concatenate([DIVISORS * FACTORS, any_normal_floats(rng), SPECIAL.repeat(count)])
    b = np.concatenate([DIVISORS, any_normal_floats(rng), np.tile(SPECIAL, count)])
    a, b = a.astype(np.float32), b.astype(np.float32)
    with np.errstate(all="ignore"):
        wanted = right(a, b)
    # A driver may flush what lies below the normal numbers, as XLA does.
    kept = ~((wanted != 0) & (abs(wanted) <= np.finfo(np.float32).tiny))
    hlo.assert_same([instruction(name, a, b)[0][kept]], [wanted[kept]])


@pytest.mark.parametrize("name", ["SIN", "COS"])
def test_sine_and_cosine_hold_far_from_zero(name):
    x = np.geomspace(1e-6, 9e4, 4000, dtype=np.float32) * np.tile(np.float32([1, -1]), 2000)
    wanted = getattr(np, name.lower())(x.astype(np.float64))
    np.testing.assert_allclose(operator(name, x), wanted, rtol=0, atol=3e-7)


@pytest.mark.parametrize("name", ["LOG", "SQRT", "RSQRT"])
def test_logarithms_and_roots_of_zero_and_below(name):
    wanted = {"LOG": -np.inf, "SQRT": 0, "RSQRT": np.inf}[name]
    np.testing.assert_array_equal(operator(name, np.float32([0, -1])), [wanted, np.nan])


def test_fp16_rounds_what_it_stores_to_the_nearest_half():
    x = np.random.default_rng(0).normal(size=(1, 8, 8, 16)).astype(np.float32)
    builder = ModelBuilder()
    content = builder.build(builder.op("ABS", [builder.op("NEG", [builder.input(x.shape)])]))
    (result,) = glfuse.compile(content, "none", precision="fp16")(x)
    np.testing.assert_array_equal(result, abs(x).astype(np.float16))


def test_hlo_takes_roots_to_the_last_bit():
    x = np.append(abs(any_normal_floats(np.random.default_rng(0))), np.arange(5000) ** 2.0)
    kind = hlo.shape("f32", x.shape)
    source = hlo.module(f"x = {kind} parameter(0)", f"ROOT r = {kind} sqrt(x)")
    hlo.assert_same(hlo.run(source, x := x.astype(np.float32)), [np.sqrt(x)])

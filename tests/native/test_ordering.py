"""Sort, top-k and exact arithmetic on OpenGL, against NumPy."""

import numpy as np
import pytest

from glfuse.selftest.builder import ModelBuilder, options
from tests.support.hlo import TYPES, assert_same, comparator, module, run, shape


def drawn(kind, sizes):
    """Few distinct values, so that there are ties; integers reach their type's ends."""
    dtype, rng = np.dtype(TYPES[kind]), np.random.default_rng(sum(sizes))
    if dtype.kind in "bf":
        return rng.integers(-20, 20, sizes).astype(dtype)
    limits = np.iinfo(dtype)
    values = [limits.min, limits.max, *rng.integers(limits.min, limits.max, 50, dtype)]
    return rng.choice(np.array(values, dtype), sizes)


@pytest.mark.parametrize(
    ("kind", "sizes", "axis"),
    [
        ("f32", (2,), 0),
        ("s32", (70_001,), 0),  # more steps than one invocation may loop
        ("u32", (3, 33, 5), 1),
        ("s64", (65, 2), 0),
        ("u64", (2, 1, 3, 2, 31), 4),
        ("f16", (3, 64), 1),
        ("s8", (129,), 0),
        ("pred", (40,), 0),
    ],
)
def test_a_sort_is_stable(kind, sizes, axis):
    keys, places = shape(kind, sizes), shape("s32", sizes)
    text = module(
        f"x = {keys} parameter(0)",
        f"i = {places} iota(), iota_dimension={axis}",
        f"y = ({keys}, {places}) sort(x, i), dimensions={{{axis}}}, to_apply=order",
        others=comparator([kind, "s32"]),
    )
    x = drawn(kind, sizes)
    assert_same(run(text, x), [np.sort(x, axis), np.argsort(x, axis, "stable").astype("i4")])


def test_a_sort_has_more_operands_than_a_shader_has_buffers():
    names = [f"x{i}" for i in range(40)]
    text = module(
        *(f"{name} = s32[9] parameter({i})" for i, name in enumerate(names)),
        f"y = ({','.join(['s32[9]'] * 40)}) sort({','.join(names)}),",
        "dimensions={0}, to_apply=order",
        others=comparator(["s32"] * 40, "compare(a39, b39), direction=GT"),
    )
    x = np.random.default_rng(0).permutation(360).astype("i4").reshape(40, 9)
    assert_same(run(text, *x), x[:, np.argsort(-x[39])])


def test_elements_move_as_bits():
    bits = np.uint32([0xFFC00001, 0xFF800000, 0x80000001, 0x80000000, 0, 1, 0x7F800001, 0x7FC00002])
    text = module("x = f32[8] parameter(0)", "y = f32[8] sort(x), dimensions={0}")
    (result,) = run(text, bits[[4, 7, 0, 5, 3, 1, 6, 2]].view("f4"))
    np.testing.assert_array_equal(result.view("u4"), bits)


@pytest.mark.parametrize(
    ("kind", "sizes", "k", "largest"),
    [
        ("f32", (70_001,), 40, True),
        ("f32", (3, 129), 1, False),
        ("s32", (2, 2, 2500), 256, True),
        ("s32", (5, 131), 131, False),
        ("u32", (300,), 257, True),
        ("u64", (2, 50), 9, False),
        ("f32", (2, 7), 0, True),
    ],
)
def test_top_k_breaks_ties_towards_the_lower_index(kind, sizes, k, largest):
    kept = (*sizes[:-1], k)
    text = module(
        f"x = {shape(kind, sizes)} parameter(0)",
        f"y = ({shape(kind, kept)}, {shape('s32', kept)}) topk(x),",
        f"k={k}, largest={str(largest).lower()}",
    )
    x = drawn(kind, sizes)
    order = np.argsort((-x if kind == "f32" else ~x) if largest else x, kind="stable")[..., :k]
    assert_same(run(text, x), [np.take_along_axis(x, order, -1), order.astype("i4")])


def test_a_long_reduction_under_any_function():
    text = module(
        "x = u32[2,70001] parameter(0)",
        "first = u32[] parameter(1)",
        "y = u32[2] reduce(x, first), dimensions={1}, to_apply=mix",
        others="mix { a = u32[] parameter(0) b = u32[] parameter(1) ROOT c = u32[] xor(a, b) }",
    )
    x = drawn("u32", (2, 70_001))
    assert_same(run(text, x, np.uint32(5)), [np.bitwise_xor.reduce(x, 1, initial=5)])


@pytest.mark.parametrize(
    ("opcode", "function"),
    [("add", np.add), ("subtract", np.subtract), ("multiply", np.multiply), ("divide", np.divide)],
)
def test_a_literal_zero_is_not_folded_away(opcode, function):
    text = module(
        "x = f32[5] parameter(0)",
        "zero = f32[] constant(0)",
        "zeros = f32[5] broadcast(zero), dimensions={}",
        f"y = f32[5] {opcode}(zeros, x)",
    )
    x = np.float32([0, -0.0, -2, np.inf, np.nan])
    with np.errstate(all="ignore"):
        assert_same(run(text, x), [function(np.float32(0), x)])


@pytest.mark.parametrize("fusion", ["none", "tuned"])
def test_tflite_int64_is_exact_beyond_a_double(fusion):
    builder = ModelBuilder()
    a, b = builder.input((9,), "int64"), builder.input((9,), "int64")
    results = [
        builder.op(name, [a, b]) for name in ("ADD", "MUL", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM")
    ]
    axis, table = builder.constant([0], "int32"), options("Reducer")
    results += [builder.op(name, [a, axis], (), table) for name in ("SUM", "REDUCE_PROD")]
    results.append(builder.op("MUL", [a, builder.constant(1, "int64")]))
    x, y = drawn("s64", (9,)) | 1, drawn("s64", (10,))[1:] >> 20
    wanted = [x + y, x * y, x // y, x % y, np.maximum(x, y), x.sum(), x.prod(), x]
    assert_same(run(builder.build(*results), x, y, fusion=fusion), wanted)

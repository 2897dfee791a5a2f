import numpy as np
import pytest

import glfuse

GRAPH = """
format = 1
outputs = ["z"]
inputs = { x = [1, 2, 2, 4] }

[[node]]
label = "second"
inputs = ["y"]
outputs = ["z"]
source = "value_0 += $shift$;"
parameters = { shift = [1.0, 2, 3, 4] }

[[node]]
label = "first"
inputs = ["x"]
outputs = ["y"]
source = '''
// A comment may hold anything: $ } value_9
value_0 *= 2.0;
'''
"""
X = np.ones((1, 2, 2, 4), np.float32)


@pytest.mark.parametrize("fusion", ["none", "delegate", "tuned"])
def test_nodes_may_come_in_any_order(fusion):
    (z,) = glfuse.compile(GRAPH.encode(), fusion)(X)
    np.testing.assert_array_equal(z, X * [3, 4, 5, 6])


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('inputs = ["x"]', 'inputs = ["z"]', "cycle: "),
        ('inputs = ["x"]', 'inputs = ["w"]', "needs tensor 'w', which nothing provides"),
        ('inputs = ["x"]', 'inputs = ["x", "x"]', "one tensor twice"),
        ('outputs = ["y"]', 'outputs = ["x"]', "two sources"),
        ("format = 1", "format = 2", "in format 2"),
        ('label = "first"', 'lable = "first"', "unknown field `lable`"),
        ("[1, 2, 2, 4]", "[1, 2, 0, 4]", ">= 1"),
        ("[1, 2, 2, 4]", "[1, 99999, 99999, 4]", "elements"),
        ("$shift$", "$shift", "second #0: a template must close"),
        ("$shift$", "$slide$", "no parameter 'slide'"),
        ("value_0 += $shift$", "$input_data_0[0] = value_0$", "can only be read"),
        ("outputs = [", "outputs = ", "line 3"),
    ],
)
def test_mistakes_are_named(old, new, complaint):
    with pytest.raises(glfuse.InputError, match=complaint):
        glfuse.compile(GRAPH.replace(old, new, 1).encode())


@pytest.mark.parametrize("fusion", ["none", "delegate", "tuned"])
def test_a_compile_error_names_the_node_and_its_line_even_after_fusion(fusion):
    with pytest.raises(glfuse.ShaderError) as caught:
        glfuse.compile(GRAPH.replace("2.0;", "two;").encode(), fusion)
    assert "first #1, line 2" in str(caught.value)
    assert str(caught.value).endswith("value_0 *= two;")


def test_reads_out_of_bounds_give_zero_and_unwritten_places_stay_zero():
    source = "if (gid.x == 1) return;\nvalue_0 += $input_data_0[gid.x, gid.y, 1000000]$;"
    graph = GRAPH.replace("value_0 *= 2.0;", source).replace('["z"]', '["y"]', 1)
    (y,) = glfuse.compile(graph.encode())(X)
    np.testing.assert_array_equal(y[0, :, :, 0], [[1, 0], [1, 0]])


def with_sources(first, second="value_0 += $shift$;"):
    return GRAPH.replace("value_0 *= 2.0;", first).replace("value_0 += $shift$;", second).encode()


@pytest.mark.parametrize("fusion", ["none", "delegate", "tuned"])
@pytest.mark.parametrize("marker", ["", "$inplace_update:value_0$"])
def test_a_macro_ends_with_its_node(fusion, marker):
    first = f"#define max min\n#define shift 5.0\nvalue_0 = max(value_0 * shift, 7.0);\n{marker}"
    (z,) = glfuse.compile(with_sources(first, "value_0 = max(value_0, 2.0 * $shift$);"), fusion)(X)
    np.testing.assert_array_equal(z, X * [5, 5, 6, 8])


@pytest.mark.parametrize("fusion", ["none", "delegate", "tuned"])
@pytest.mark.parametrize(
    ("first", "value"),
    [
        ("#define A (B * 2.0)\n#define B 3.0\nvalue_0 *= A;", 6),
        ("#define abs(x) (3.0 * abs(x))\nvalue_0 = abs(value_0);", 3),
        ("#if 0\n#define max min\n#endif\nvalue_0 = max(value_0, 7.0);", 7),
        ("#define \\\n max min\nvalue_0 = max(value_0, 7.0);", 2),
        (
            "#define max min\n#undef max\nvalue_0 = max(value_0, 7.0);",
            7,
        ),
        ("#if 1\n#define max min\n#define V value_0\n$inplace_update:V$; max(V, 1.0);\n#endif", 2),
    ],
)
def test_macros_mean_in_their_node_what_they_mean_in_glsl(first, value, fusion):
    (z,) = glfuse.compile(with_sources(first, "value_0 = max(value_0, 2.0);"), fusion)(X)
    np.testing.assert_array_equal(z, X * value)


@pytest.mark.parametrize("fusion", ["none", "delegate", "tuned"])
@pytest.mark.parametrize("rounds", [60_000, 70_000])
def test_a_long_loop_runs_to_its_end_or_is_refused(fusion, rounds):
    loop = f"for (int i = 0; i < {rounds}; ++i) value_0 = abs(value_0) + 1.0;"
    refusal = None
    try:
        (z,) = glfuse.compile(with_sources(loop), fusion)(X)
        np.testing.assert_array_equal(z, X * [2, 3, 4, 5] + rounds)
    except glfuse.GLError as error:
        refusal = str(error)
    assert refusal is None or (rounds > 65_535 and "cut a loop short" in refusal)


def test_check_does_not_pass_a_loop_that_was_cut_short(context):
    if context.driver.max_loop_iterations > 70_000 or "Mesa 22" not in context.renderer.version:
        pytest.skip("this driver may run the whole loop")
    loop = "int i = 0;\nwhile (++i < 70000) value_0 = abs(value_0) + 1.0;"
    with pytest.raises(glfuse.GLError, match=r"shader of .*first.*cut a loop short"):
        glfuse.check(with_sources(loop))


@pytest.mark.parametrize("fusion", ["none", "delegate", "tuned"])
@pytest.mark.parametrize("shift", [3_000_000_000, -(2**31), [1, 2, 3, 2**32 - 256]])
def test_a_large_integer_keeps_its_value(fusion, shift):
    graph = GRAPH.replace("[1.0, 2, 3, 4]", str(shift)).replace("+= $shift$", "= vec4($shift$)")
    np.testing.assert_array_equal(glfuse.compile(graph.encode(), fusion)(X)[0], X * shift)


@pytest.mark.parametrize("shift", [2**32, -(2**31) - 1, [-1, 2**31]])
def test_an_integer_that_glsl_cannot_hold_is_refused(shift):
    with pytest.raises(glfuse.InputError, match="parameter shift fits neither"):
        glfuse.compile(GRAPH.replace("[1.0, 2, 3, 4]", str(shift)).encode())

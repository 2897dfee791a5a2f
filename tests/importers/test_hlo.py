import random
import re
import subprocess
import sys

import numpy as np
import pytest

from glfuse import InputError
from glfuse.importers import open_model
from tests.support.hlo import RECORDED, assert_same, comparator, module, plan_of, run

X = "x = f32[4] parameter(0)"
LONG_STYLE = """\
I0101 12:00:00.000000 1 compiler.cc:12] a log line (with a {
HloModule m.1, is_scheduled=true, entry_computation_layout={(f32[2,3]{1,0})->f32[3]{0}}

FileNames
1 "a {file}.py"

%sum-1 (a: f32[], b: f32[]) -> f32[] {
  %b = f32[] parameter(1), metadata={op_name="}\\" // {" source_line=3}
  %a = f32[] parameter(0), sharding={replicated}
  ROOT %s = f32[] add(f32[] %a, f32[] %b)  // a comment
}

ENTRY %main.2 (x: (f32[2,3], /*index=1*/pred[])) -> f32[3]{0} {
  %x = (f32[2,3]{0,1:T(8,128)}, /*index=1*/pred[]) parameter(0)
  %constant = f32[2,3]{1,0} constant({ { 1, -2, 3e0 }, { /*i0=1*/ 0.5, -inf, 6 } })
  %ROOT.1 = f32[2,3] get-tuple-element((f32[2,3], pred[]) %x), index=0
  %p = f32[2,3]{1,0} multiply(f32[2,3]{1,0} %ROOT.1, f32[2,3]{1,0} %constant)
  %zero = f32[] constant(0)
  ROOT %r = f32[3]{0} reduce(f32[2,3]{1,0} %p, f32[] %zero), dimensions={0}, to_apply=%sum-1
  %after = f32[] negate(%zero)
}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_long_style_with_all_its_trimmings(encoding):
    text = LONG_STYLE.replace("\n", "\r\n").encode(encoding)
    outputs = run(text, np.ones((2, 3), "f4"), np.array(True), fusion="reference")
    assert_same(outputs, [np.float32([1.5, -np.inf, 9])])


def test_old_text_has_other_names_and_no_comparator():
    text = module(
        X,
        "s = f32[4] sort(x), dimensions={0}",
        "i = s64[2] constant(s64[2] {3, 0})",
        "g = f32[2] gather(s, i), output_window_dims={}, elided_window_dims={0}, "
        "gather_dims_to_operand_dims={0}, index_vector_dim=1, window_bounds={1}",
    )
    assert_same(run(text, np.float32([2, 9, -1, 4])), [np.float32([9, -1])])


def test_bfloat16_comes_and_goes_as_float32():
    text = module("x = bf16[2] parameter(0)", "y = bf16[2] negate(x)")
    assert_same(run(text, np.float32([1.00390625, 1.005])), [np.float32([-1, -1.0078125])])


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (
            "y = f32[4] negat(x)",
            "column 12: negat y: glfuse does not know this opcode; is it negate?",
        ),
        ("y = f32[4] negate(x", "line 5, column 1: expected ')' or ','"),
        ("y = f32[4] negate(z)", "column 19: y reads z, which is not defined above"),
        ("y = f32[4] negate(s32[4] x)", "column 26: x is f32[4], not s32[4]"),
        ("y = f32[5] negate(x)", "it gives f32[4], but is declared f32[5]"),
        ("y = f32[4] add(x)", "it takes 2 operands, not 1"),
        ("y = f32[4] xor(x, x)", "it does not take float32"),
        ("x = f32[4] negate(x)", "x is defined on line 3 already"),
        ("y = c64[4] convert(x)", "column 5: the element type c64"),
        ("y = f32[<=4] negate(x)", "not fixed whole numbers"),
        ("y = f32[4] parameter(2)", "parameter(2) breaks the numbering"),
        ("y = f32[99999,99999] iota(), iota_dimension=0", "over 268,435,456 elements"),
        ("y = f32[2] constant({...})", "its values were left out"),
        ("y = f32[2,2] constant({1, 2, 3, 4})", "its braces do not fit f32[2,2]"),
        ("y = u8[] constant(256)", "256 does not fit u8[]"),
        (
            "y = pred[4] compare(x, x), direction=UP",
            "column 38: compare y: direction must be one of",
        ),
        ("y = pred[4] compare(x, x)", "its attribute direction is missing"),
        ("y = f32[2] slice(x), slice={[3:5]}", "slice must be a [start:limit:stride] within"),
        ("y = f32[4] sort(), dimensions={0}", "it needs at least one operand"),
        ("y = f32[4] sort(x), dimensions={0,0}", "dimensions must be distinct"),
        ("y = f32[4] sort(x), dimensions={0}, to_apply=order", "must take (float32[], float32[])"),
        ("y = f32[4] sort(x), dimensions={0}, to_apply=other", "there is no computation other"),
        ("y = (f32[5], s32[5]) topk(x), k=5", "k is 5, outside [0, 4]"),
        ("y = f32[4] call(x), to_apply=main", "main calls itself"),
        ("y = f32[4] while(x), condition=order, body=b", "order takes (s32[], s32[]), but gets"),
        ('y = f32[4] custom-call(x), custom_call_target="fft"', "must be one of TopK"),
        ("y = (f32[4], u32[2]) rng-bit-generator(x), algorithm=rng_philox", "must be uint64[2]"),
        (f"y = {'(' * 40}{')' * 40} tuple()", "tuples nest deeper than the limit of 32"),
    ],
)
def test_an_error_gives_its_place(line, complaint):
    with pytest.raises(InputError, match=r"line [45], column \d+") as refusal:
        open_model(module(X, line, others=comparator(["s32"])))
    assert complaint in str(refusal.value)


def test_a_sort_names_the_operand_that_does_not_match():
    text = module(X, "z = f32[5] parameter(1)", "y = () sort(x, x, z), dimensions={0}")
    with pytest.raises(InputError, match=r"dimensions must match.*operand 2.*\[5\].*\[4\]"):
        open_model(text)


def nested_calls(depth, calls):
    bodies = [
        f"c{n} {{\n{X}\n"
        + "".join(f"y{i} = f32[4] call(x), to_apply=c{n + 1}\n" for i in range(calls * (n < depth)))
        + "}\n"
        for n in range(depth + 1)
    ]
    return module(X, "y = f32[4] call(x), to_apply=c0", others="".join(bodies))


def test_calls_may_neither_nest_nor_multiply_without_end(monkeypatch):
    open_model(nested_calls(31, 1))  # with the entry's, 32 calls
    monkeypatch.delattr("glfuse.importers.hlo.Writer")  # a refusal writes nothing out
    with pytest.raises(InputError, match="calls nest deeper than the limit of 32"):
        open_model(nested_calls(32, 1))
    with pytest.raises(InputError, match="over 100,000 instructions"):
        open_model(nested_calls(25, 2))


def test_too_many_instructions_are_refused_unparsed(monkeypatch):
    monkeypatch.setattr("glfuse.importers.hlo.size.MAX_INSTRUCTIONS", 2)
    lines = X, 'y = (f32[4]) tuple(x), metadata={op_name="a = f32[4]"} // b = f32[4]'
    open_model(module(*lines))
    monkeypatch.delattr("glfuse.importers.hlo.parse")
    with pytest.raises(InputError, match="it has 3 instructions; the limit is 2"):
        open_model(module(*lines, "z = f32[4] negate(x)"))


def test_importing_makes_no_large_array():
    text = module(
        "c = f32[] constant(1)",
        "b = f32[16000,16000] broadcast(c), dimensions={}",
        "n = f32[16000,16000] negate(b)",
    )
    tensors = [tensor for node in open_model(text).model().graph for tensor in node.inputs]
    assert [tensor.size for tensor in tensors if tensor.data is not None] == [1]


def test_only_bfloat16_pays_for_importing_its_library():
    code = (
        "import glfuse, sys; glfuse.compile('topk_rewrite'); sys.exit('ml_dtypes' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_stablehlo_text_gets_advice():
    with pytest.raises(InputError, match='dialect="hlo"'):
        open_model(b"module @jit_f {\n}")


@pytest.mark.parametrize("path", sorted(RECORDED.glob("*.hlo"))[::7], ids=lambda path: path.stem)
def test_a_damaged_word_raises_nothing_but_an_input_error(path):
    words, rng, refused = re.findall(r"\w+|\W", path.read_text()), random.Random(0), 0
    for _ in range(8):
        damaged = list(words)
        place = rng.choice([i for i, word in enumerate(words) if word.strip()])
        damaged[place] = rng.choice(["0", "-1", "9", "", rng.choice(words)])
        try:
            plan_of("".join(damaged).encode(), "none")
        except InputError:
            refused += 1
    assert refused

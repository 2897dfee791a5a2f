"""What `fix` writes equals the original on inputs that it did not see, or says where it does."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import glfuse
from glfuse.importers import open_model
from glfuse.ir import ops
from glfuse.repair import fix as fixing
from glfuse.rewriting.rules import copies, functions, reductions
from glfuse.selftest.builder import options
from glfuse.selftest.case import Case
from tests.support.files import pack, unpack
from tests.support.planting import spoilt
from tests.support.quirks import sketched
from tests.support.signatures import with_signatures

ON_GL = {"engine": "gl", "precision": "fp32"}


def assert_same_on(inputs, content, repair):
    arrays = [np.asarray(x, np.float32) for x in inputs]
    before, after = (Case(x, arrays).litert_outputs() for x in (content, repair.content))
    for found, wanted in zip(after, before, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)


def compared(s, name, x, bound):
    return s.builder.op(name, [x, s.builder.constant(bound)], dtype="bool")


def selected(s, condition, *sides):
    sides = [s.builder.constant(x) if isinstance(x, float) else x for x in sides]
    shape = np.broadcast_shapes(*(x.shape for x in (condition, *sides)))
    return s.builder.op("SELECT_V2", [condition, *sides], shape, dtype="float32")


def test_the_guard_for_a_row_that_is_masked_whole_still_guards():
    def draw(s):
        x, mask = s.input((1, 1, 2, 4)), s.input((1, 1, 2, 4))
        logits = s.binary("ADD", x, selected(s, compared(s, "GREATER", mask, 0.0), 0.0, -np.inf))
        is_open = s.builder.op("LOGICAL_NOT", [compared(s, "EQUAL", logits, -np.inf)])
        table = options("Reducer", keepDims=True)
        has_any = s.builder.op("REDUCE_ANY", [is_open, s.integers([3])], (1, 1, 2, 1), table)
        return selected(s, has_any, s.op("SOFTMAX", [logits], kind="Softmax", beta=1.0), 0.0)

    case = sketched(draw)
    repair = glfuse.fix(case.content, inputs=[case.inputs[0], np.abs(case.inputs[1])], **ON_GL)
    assert (repair.unrepaired, repair.partition.on_cpu) == ((), 0)
    assert_same_on([case.inputs[0], [[[[0, 0, 0, 0], [1, 0, 1, 0]]]]], case.content, repair)


def test_a_power_that_two_selects_hide_stays_hidden():
    def draw(s):
        x = s.input((1, 4))
        power = s.binary("POW", x, 0.4)
        return [selected(s, compared(s, "GREATER", x, bound), power, x) for bound in (0.01, 0.5)]

    repair = glfuse.fix(content := sketched(draw).content, **ON_GL)
    assert repair.unrepaired == ()
    assert_same_on([[[-2, 0, 0.2, 3]]], content, repair)


def test_a_select_that_replaces_infinities_is_not_blended():
    def draw(s):
        x = s.input((1, 2, 2, 4))
        finite = selected(s, compared(s, "LESS", s.unary("ABS", x), np.inf), x, 0.0)
        return s.convolution(s.convolution(s.convolution(finite)))

    repair = glfuse.fix(content := sketched(draw).content, **ON_GL)
    assert any("hides values that are not finite" in left.why_left for left in repair.unrepaired)
    assert_same_on([np.resize([np.inf, 1, np.nan, -np.inf, 2], (1, 2, 2, 4))], content, repair)


def test_a_select_whose_nan_no_guard_reaches_is_found_on_other_inputs_and_left():
    def draw(s):
        x = s.input((1, 2, 2, 4))
        mixed = s.depthwise(s.unary("SQRT", s.pool(x)))
        least = s.op("REDUCE_MIN", [x, s.integers([1, 2])], (1, 1, 1, 4), "Reducer", keepDims=True)
        return selected(s, compared(s, "GREATER", least, 0.0), mixed, x)

    repair = glfuse.fix(content := sketched(draw).content, **ON_GL)
    assert any("hides values that are not finite" in left.why_left for left in repair.unrepaired)
    assert_same_on([-np.ones((1, 2, 2, 4))], content, repair)


def test_a_blend_states_its_condition(glfuse_cli, tmp_path):
    def draw(s):
        x = s.input()
        return selected(s, compared(s, "GREATER", x, 0.3), x, s.unary("SIN", x))

    (tmp_path / "model").write_bytes(sketched(draw).content)
    done = glfuse_cli("fix", tmp_path / "model", "--engine=gl", "-o", tmp_path / "fixed")
    assert "equal only if the values that it reads are finite" in " ".join(done.stdout.split())


@pytest.mark.parametrize("engine", ["gl", "drift"])
@pytest.mark.parametrize("reverse", [False, True])
def test_an_exclusive_running_sum_does_not_cancel_beside_a_large_term(engine, reverse):
    flags = {"kind": "Cumsum", "exclusive": True, "reverse": reverse}
    content = sketched(lambda s: s.op("CUMSUM", [s.input((1, 4)), s.integers(1)], **flags)).content
    repair = glfuse.fix(content, engine=engine, precision="fp32")
    assert (bool(repair.changes), repair.unrepaired) == (True, ())
    assert_same_on([[[1e10, 1, 2, 1e10]]], content, repair)


def with_open_axes(content, sizes):
    root = unpack(content)
    root.subgraphs[0].tensors[root.subgraphs[0].inputs[0]].shapeSignature = sizes
    return pack(root)


def open_axes_of(repair):
    (details,) = Interpreter(model_content=repair.content).get_input_details()
    return details["shape_signature"].tolist()


def tiled_mean(s):
    return s.op("MEAN", [s.input((1, 72, 64, 4)), s.integers([1, 2])], (1, 4), "Reducer")


def padded_pool(s):
    return s.pool(s.pad(s.input((1, 4, 4, 4)), rows=(1, 1)))


def test_axes_that_a_repair_depends_on_become_static_and_the_others_do_not():
    def draw(s):
        operands = [s.input((1, 72, 64, 4)), s.integers([1, 2])]
        return s.op("MEAN", operands, (1, 1, 1, 4), "Reducer", keepDims=True)

    repair = glfuse.fix(with_open_axes(sketched(draw).content, [-1, -1, -1, 4]), **ON_GL)
    assert open_axes_of(repair) == [-1, 72, 64, 4]
    assert any("static" in note for note in repair.notes)


def test_axes_stay_dynamic_where_the_repair_allows():
    repair = glfuse.fix(with_open_axes(sketched(padded_pool).content, [-1, -1, -1, 4]), **ON_GL)
    assert (len(repair.changes), open_axes_of(repair)) == (1, [-1, -1, -1, 4])
    assert not any("static" in note for note in repair.notes)


def _through_abs(site, stored, right):
    return site.emit_stored(stored.with_operands({0: site.elementwise("abs", site.x)}))


def test_a_planted_repair_that_is_wrong_only_for_negative_values_is_stopped(monkeypatch):
    with spoilt(monkeypatch, copies.copy_before, _through_abs):
        repair = glfuse.fix(content := sketched(padded_pool).content, **ON_GL)
    assert (repair.changes, repair.content) == ((), content)


def test_a_planted_lowering_that_is_wrong_only_for_negative_values_is_stopped(monkeypatch):
    def without_lower_bound(site, op, right):
        return right(site, op) and site.elementwise("minimum", site.x, 1.0)

    content = sketched(lambda s: s.unary("RELU_0_TO_1", s.input())).content
    with spoilt(monkeypatch, functions.clamp_as_extremes, without_lower_bound):
        repair = glfuse.fix(content, **ON_GL)
    assert (repair.content, repair.is_usable) == (content, False)
    assert "with other inputs, of both signs" in repair.notes[0]


def test_a_planted_rule_that_is_wrong_only_in_a_second_signature_is_stopped(monkeypatch):
    def wrong_for_tall_maps(site, stored, right):
        result = right(site, stored)
        return site.elementwise("mul", result, 1.01) if site.x.shape[1] > 72 else result

    def taller(s):
        return s.op("MEAN", [s.input((1, 80, 64, 4)), s.integers([1, 2])], (1, 4), "Reducer")

    content = with_signatures(first=sketched(tiled_mean).content, second=sketched(taller).content)
    with spoilt(monkeypatch, reductions.mean_as_pool, wrong_for_tall_maps):
        repair = glfuse.fix(content, **ON_GL)
    assert [change.signature for change in repair.changes] == ["first"]
    (left,) = repair.unrepaired
    assert (left.signature, "would change the model's results" in left.why_left) == ("second", True)


def test_an_edit_that_spoils_another_signature_is_stopped(monkeypatch):
    def spoiling(old, new, is_lowered):
        root = unpack(bytes(new.file.content))
        root.subgraphs[1].operators[0].opcodeIndex = root.subgraphs[1].operators[1].opcodeIndex
        return new.followed_by(open_model(pack(root)).module, range(len(new.numbers))), []

    other = sketched(lambda s: s.unary("COS", s.unary("SIN", s.input()))).content
    content = with_signatures(first=sketched(tiled_mean).content, second=other)
    monkeypatch.setattr(fixing, "with_true_axes", spoiling)
    with pytest.raises(glfuse.GlfuseError, match=r"in the signature 'second'.*nothing is written"):
        glfuse.fix(content, signature="first", **ON_GL)


def test_a_planted_rule_that_is_wrong_only_at_another_size_leaves_no_such_size(monkeypatch):
    def with_its_size_written_down(site, stored, right):
        rows = site.emit(ops.Slice((0,) * 4, (1,) * 4), [site.x], site.x.shape)
        return site.emit_stored(stored.with_operands({0: site.elementwise("subtract", rows, 0.0)}))

    content = with_open_axes(sketched(padded_pool).content, [1, -1, 4, 4])
    with spoilt(monkeypatch, copies.copy_before, with_its_size_written_down):
        repair = glfuse.fix(content, **ON_GL)
    assert (len(repair.changes), open_axes_of(repair)) == (1, [1, 4, 4, 4])

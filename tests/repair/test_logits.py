"""A language model whose outputs have no names is still judged and repaired by its tokens."""

import numpy as np
import pytest

import glfuse
from glfuse.importers import logits
from glfuse.selftest.case import Case
from tests.support.half_patterns import softmax
from tests.support.quirks import sketched

TOKENS, WIDTH = 24, 256


def language_model(vocabulary=10_000, offset=0.0, width=WIDTH, last=lambda s, x: x):
    """With an `offset`, all its logits lie near 256 times that."""

    def draw(s):
        rng = np.random.default_rng(0)
        ids = s.builder.input((TOKENS,), "int32")
        s.inputs.append(rng.integers(vocabulary, size=TOKENS, dtype=np.int32))
        table = s.builder.constant(rng.normal(1, 1, (vocabulary, width)))
        rows = s.builder.op("EMBEDDING_LOOKUP", [ids, table], (TOKENS, width), dtype="float32")
        weights = s.builder.constant(rng.normal(offset, 0.1, (vocabulary, width)))
        bias = s.builder.constant(rng.normal(1, 0.1, vocabulary))
        shape = TOKENS, vocabulary
        return last(s, s.op("FULLY_CONNECTED", [rows, weights, bias], shape, "FullyConnected"))

    return sketched(draw)


def turned_twice(s, x):
    """Its last axis is as long as before, but holds other values."""
    turned = s.op("TRANSPOSE", [x, s.integers([1, 0])], x.shape[::-1])
    return s.reshape(turned, x.shape)


@pytest.mark.parametrize(
    ("choices", "has_logits"),
    [
        ({}, True),
        ({"last": lambda s, x: s.reshape(x, (1, *x.shape))}, True),
        ({"last": softmax}, False),
        ({"last": lambda s, x: s.unary("RELU", x)}, False),
        ({"last": turned_twice}, False),
        ({"vocabulary": 4096}, False),
    ],
)
def test_logits_are_a_layers_score_for_each_token(choices, has_logits):
    model = language_model(**choices).model()
    assert model.logits is (model.graph.outputs[0] if has_logits else None)


def test_features_as_wide_as_their_table_is_high_are_no_logits(monkeypatch):
    monkeypatch.setattr(logits, "_FEWEST_TOKENS", 8)
    assert language_model(vocabulary=16, width=8).model().logits
    assert not language_model(vocabulary=16, width=16).model().logits


def test_logits_far_from_zero_lose_their_order_in_fp16_and_get_it_back():
    case = language_model(offset=-1.6)
    choices = {"inputs": case.inputs, "engine": "drift", "precision": "fp16"}
    report = glfuse.check(case.content, **choices)
    assert report.outputs[0].fused < 0.05
    assert [finding.code for finding in report.findings] == ["fp16_rounding"]

    repair = glfuse.fix(case.content, **choices)

    assert repair.unrepaired == ()
    assert any("logits share" in change.description for change in repair.changes)
    assert glfuse.check(repair.content, **choices).ok
    results = Case(repair.content, case.inputs).litert_outputs()
    np.testing.assert_allclose(results, case.reference_outputs(), rtol=1e-5)


def test_logits_near_zero_are_left_as_they_are():
    case = language_model()
    repair = glfuse.fix(case.content, inputs=case.inputs, engine="drift", precision="fp16")
    assert not any("logits" in change.description for change in repair.changes)

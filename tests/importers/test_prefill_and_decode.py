"""A language model's signatures get inputs that belong together, and its next token counts."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import glfuse
from glfuse.importers import open_model
from glfuse.request import Request
from glfuse.selftest.builder import options
from tests.support.files import pack, unpack
from tests.support.quirks import sketched
from tests.support.signatures import with_signatures

LENGTH, WIDTH = 8, 4


def step(tokens):
    """It writes its embeddings into the cache, and attends to that."""

    def draw(s):
        x, mask = s.input((1, tokens, WIDTH)), s.input((1, tokens, LENGTH))
        cache, positions = s.input((1, LENGTH, WIDTH)), s.builder.input((tokens,), "int32")
        zero, bounds = s.integers([0]), map(s.integers, ([0], [1]))
        first = s.builder.op("SLICE", [positions, *bounds], (1,))
        joined = s.builder.op("CONCATENATION", [zero, first, zero], (3,), options("Concatenation"))
        new = s.op("DYNAMIC_UPDATE_SLICE", [cache, x, joined], cache.shape)
        weights = s.op("SOFTMAX", [mask], kind="Softmax", beta=1.0)
        return [new, s.op("BATCH_MATMUL", [weights, new], x.shape, "BatchMatMul")]

    return sketched(draw).content


def language_model():
    root = unpack(with_signatures(prefill_3=step(3), decode=step(1)))
    names = ["embeddings", "mask", "kv_cache_0", "input_pos"], ["kv_cache_0", "logits"]
    for signature in root.signatureDefs:
        for entries, side in zip((signature.inputs, signature.outputs), names, strict=True):
            for entry, name in zip(entries[::-1], side, strict=True):
                entry.name = name
    return pack(root)


MODEL = language_model()


def inputs_of(**choices):
    request = Request(**choices)
    signatures = request.signatures(open_model(MODEL, request.signature))
    return {
        file.signature_name: dict(
            zip((names[0] for names in file.input_names), sample.arrays, strict=True)
        )
        for file, (sample,), _ in signatures
    }


def handed_over(inputs):
    runner = Interpreter(model_content=MODEL).get_signature_runner("prefill_3")
    return runner(**inputs)["kv_cache_0"]


def test_decode_goes_on_where_prefill_ended():
    prefill, decode = inputs_of().values()
    assert (prefill["input_pos"].tolist(), decode["input_pos"].tolist()) == ([0, 1, 2], [3])
    assert (prefill["mask"][0] == 0).sum(1).tolist() == [1, 2, 3]
    assert (decode["mask"] == 0).sum() == 4
    np.testing.assert_array_equal(decode["kv_cache_0"], handed_over(prefill))
    np.testing.assert_equal(inputs_of(signature="decode")["decode"], decode)


def test_a_given_prefill_hands_its_own_cache_over():
    given = inputs_of(seed=5)["prefill_3"] | {"input_pos": np.int32([2, 3, 4])}
    decode = inputs_of(inputs=given)["decode"]
    assert decode["input_pos"].tolist() == [5]
    np.testing.assert_array_equal(decode["kv_cache_0"], handed_over(given))


@pytest.mark.parametrize(
    ("right", "actual", "precision", "status"),
    [
        ([9, 1, 0, 0], [9, 2, 0, 0], "fp16", "differs"),
        ([9, 1, 0, 0], [9, 2, 0, 0], "fp32", "wrong"),
        ([0.09, 0.01, 0, 0], [0.09, 0.05, 0, 0], "fp16", "wrong"),  # any token is as likely
        ([9, 1, 0, 0], [9, 8.9, 0, 0], "fp16", "wrong"),  # half of the probability has moved
        ([9, 8.99, 0, 0], [8.99, 9, 0, 0], "fp16", "differs"),
        ([900, 899, 0, 0], [899, 900, 0, 0], "fp16", "wrong"),
    ],
)
def test_logits_are_judged_by_the_next_token(right, actual, precision, status, tmp_path):
    given = inputs_of(signature="decode")["decode"]
    given["embeddings"][...] = given["kv_cache_0"][...] = right
    np.savez(capture := tmp_path / "out.npz", out0=given["kv_cache_0"], out1=np.float32([[actual]]))
    choices = {"captured": capture, "precision": precision, "signature": "decode"}
    assert glfuse.check(MODEL, inputs=given, **choices).outputs[1].status == status
    assert glfuse.check(MODEL, inputs=given, tolerance=1e-4, **choices).outputs[1].status == "wrong"

"""LiteRT-LM's bundles, and files whose weights lie behind the flatbuffer."""

import io
import os

import litert_lm_builder as lm
import numpy as np
import pytest

import glfuse
from glfuse.importers import members_of, open_model
from glfuse.module import writer
from glfuse.selftest.case import Case
from tests.support.quirks import sketched

FAULTY = sketched(lambda s: s.pool(s.pad(s.binary("SUB", s.input(), 9.0), (1, 0))))
LAYER = sketched(lambda s: s.convolution(s.input()))
TOKENIZER = b"not a model" * 100


@pytest.fixture
def bundle(tmp_path):
    builder, kinds = lm.LitertLmFileBuilder(), lm.TfLiteModelType
    for kind, case in ((kinds.PREFILL_DECODE, FAULTY), (kinds.EMBEDDER, LAYER)):
        (path := tmp_path / f"{kind.name}.tflite").write_bytes(case.content)
        builder.add_tflite_model(str(path), kind)
    (path := tmp_path / "tokenizer.model").write_bytes(TOKENIZER)
    builder.add_sentencepiece_tokenizer(str(path))
    with (path := tmp_path / "chat.litertlm").open("wb") as stream:
        builder.build(stream)
    return path


def test_its_models_are_named_after_their_types(bundle):
    assert members_of(bundle) == ["prefill_decode.tflite", "embedder.tflite"]
    assert open_model(f"{bundle}:embedder").content == LAYER.content
    with pytest.raises(glfuse.InputError, match="choose a model as FILE:NAME, from prefill_decode"):
        open_model(bundle)


def test_a_repaired_model_goes_back_into_a_bundle_that_its_makers_read(bundle, glfuse_cli):
    fixed, options = bundle.with_stem("fixed"), ["--engine=cl", "--precision=fp32"]
    assert glfuse_cli("fix", f"{bundle}:prefill_decode", "-o", fixed, *options).returncode == 0

    lm.peek_litertlm_file(str(fixed), str(folder := bundle.parent / "parts"), io.StringIO())
    parts = [path.read_bytes() for path in folder.iterdir()]
    assert {TOKENIZER, LAYER.content, bytes(open_model(f"{fixed}:prefill_decode").content)} <= {
        *parts
    }
    assert glfuse.check(f"{fixed}:prefill_decode", engine="cl").ok


@pytest.mark.parametrize(("size", "words"), [(20, "header is damaged"), (17000, "truncated")])
def test_a_bundle_that_is_cut_short_says_so(size, words, bundle):
    with pytest.raises(glfuse.InputError, match=words):
        open_model(bundle.read_bytes()[:size])


def test_weights_that_do_not_fit_a_flatbuffer_are_written_behind_it(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(writer, "_MOST_WEIGHTS_WITHIN", 0)
        content = writer.write_module(open_model(LAYER.content).module)
    assert content.endswith(LAYER.model().graph[0].op.bias.tobytes())
    np.testing.assert_equal(Case(content, LAYER.inputs).litert_outputs(), LAYER.litert_outputs())

    (path := tmp_path / "large.tflite").write_bytes(content)
    os.truncate(path, 3 << 30)  # it takes no room on disk
    assert Case(open_model(path).content, LAYER.inputs).reference_outputs()[0].any()

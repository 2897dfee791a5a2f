"""Plain `check` and `fix` say each cause once, and fit a screen."""

import re

import pytest

from benchmarks.real_models import bert
from glfuse.views.layers import layer_of

NN = "torch.nn.modules"


@pytest.mark.parametrize(
    ("tensor", "layer"),
    [
        (f"__main__.M/a.Block_0/{NN}.normalization.LayerNorm_layer_norm;1", "0.layer_norm"),
        (f"a.Net/a.Stage_body/{NN}.conv.Conv2d_3;;a.Net/a.Stage_head;", "body.3 (Conv2d)"),
        ("__main__.Net;4", "Net"),
        ("sequential/dense_1/MatMul;sequential/dense_1/BiasAdd", None),
        ("model/tf.math.reduce_mean/Mean", None),
        ("arith.constant8", None),
        ("", None),
    ],
)
def test_a_pytorch_layer_is_named_by_its_attributes(tensor, layer):
    assert layer_of(tensor) == layer


def test_a_transformer_fits_a_screen_however_many_blocks_it_has(glfuse_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bert").write_bytes(bert(tokens=8, layers=2, width=12, words=20))

    checked, fixed = glfuse_cli("check", "bert"), glfuse_cli("fix", "bert", "-o", "fixed")

    for printed in (checked.stdout, fixed.stdout):
        lines = printed.splitlines()
        assert (len(lines) <= 40, max(map(len, lines)) <= 100) == (True, True), printed
    causes = re.findall(r"^(?:finding|warning): (\w+ on \w+)", checked.stdout, re.MULTILINE)
    assert "unsupported on gl" in causes
    assert len(causes) == len(set(causes))
    assert checked.stdout.index("first cause") < checked.stdout.index("finding:")


def test_verbose_adds_the_shader(glfuse_cli, faulty_model):
    brief, full = (glfuse_cli("check", faulty_model, *more).stdout for more in ((), ["--verbose"]))

    assert ("\n    | " in brief, "\n    | " in full) == (False, True)
    assert "Next: run `glfuse fix`" in brief

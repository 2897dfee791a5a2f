"""Plain `check` and `fix` say each cause once, and fit a screen."""

import re
from dataclasses import replace

import pytest

import glfuse
from benchmarks.real_models import bert
from glfuse.repair.result import Change
from glfuse.views.layers import layer_of
from glfuse.views.repair_text import show_repair

NN = "torch.nn.modules"


@pytest.mark.parametrize(
    ("tensor", "layer"),
    [
        (f"__main__.M/a.Block_0/{NN}.normalization.LayerNorm_layer_norm;1", "0.layer_norm"),
        (f"a.Net/a.Stage_body/{NN}.conv.Conv2d_3;;a.Net/a.Stage_head;", "body.3 (Conv2d)"),
        ("__main__.Net;4", "Net"),
        ("__main__.build.<locals>.Net/a.Stage_head;", "head"),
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
    assert "no wrong numbers, but unsupported" in checked.stdout
    assert "Those are only operators on the CPU" in fixed.stdout
    assert checked.stdout.index("first cause") < checked.stdout.index("finding:")


def test_a_long_list_of_changes_is_summed_up_unless_verbose(faulty_model, capsys):
    repair = glfuse.fix(faulty_model, engine="gl", precision="fp32")
    changes = [Change("unsupported", n, "ADD", f"form {n}", 1) for n in range(9)]

    for verbose in (False, True):
        show_repair(replace(repair, changes=(*changes, *repair.changes)), None, verbose)
        printed = capsys.readouterr().out
        assert (printed.count("form "), "tiled_mean" in printed) == (9 * verbose, True)
        assert ("0, 1, 2 and 6 more" in printed) != verbose


def test_verbose_adds_the_shader(glfuse_cli, faulty_model):
    brief, full = (glfuse_cli("check", faulty_model, *more).stdout for more in ((), ["--verbose"]))

    assert ("\n    | " in brief, "\n    | " in full) == (False, True)
    assert "Next: run `glfuse fix`" in brief

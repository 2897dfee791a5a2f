"""A saturated output must not pass for proof that a repair is right."""

import numpy as np
import pytest

import glfuse
from glfuse.base.errors import RepairError
from glfuse.repair import verification
from tests.support.quirks import sketched


def detector(gain, offset):
    """Its padded pool needs a repair."""

    def draw(s):
        x = s.pool(s.pad(s.input(), rows=(1, 0)), "AVERAGE_POOL_2D")
        return s.unary(
            "LOGISTIC", s.binary("ADD", s.binary("MUL", s.unary("ABS", x), gain), offset)
        )

    return sketched(draw).content


def test_other_random_inputs_are_added_where_they_settle_an_output():
    content = detector(400.0, 0.0)
    assert "inconclusive_output" in [
        warning.code for warning in glfuse.check(content, "none").warnings
    ]
    repair = glfuse.fix(content, engine="gl")
    assert repair.changes
    assert "inconclusive_output" not in [warning.code for warning in repair.warnings]


def test_a_repair_that_only_saturation_hides_is_refused(monkeypatch):
    interpreted = verification._interpreted

    def spoilt(draft):
        outputs = interpreted(draft)
        return outputs if draft.file.content == content else [np.ones_like(x) for x in outputs]

    content = detector(400.0, 0.0)
    monkeypatch.setattr(verification, "_interpreted", spoilt)
    with pytest.raises(RepairError, match="is off by"):
        glfuse.fix(content, engine="gl")


def test_a_result_that_stays_saturated_is_not_called_right(glfuse_cli, tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(detector(1.0, 30.0))
    done = glfuse_cli("fix", path, "--engine=gl", "-o", tmp_path / "fixed.tflite")
    assert (done.returncode, "is right" in done.stdout) == (0, False)
    assert "prove nothing" in done.stdout

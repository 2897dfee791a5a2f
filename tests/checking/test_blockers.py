"""The table of what keeps a model off the GPU, and accepting a part of it."""

import json

import pytest

import glfuse
from glfuse.base.errors import InputError
from glfuse.testing import assert_equivalent
from tests.support import drift_patterns
from tests.support.blockers import split
from tests.support.quirks import sketched


def _cut_in_two(s, first):
    x = s.unary("SIN", s.unary("ABS", s.unary(first, s.input((1, 2, 2, 4)))))
    return split(s, s.unary("CEIL", s.unary("CEIL", x)))


STARTING = sketched(lambda s: _cut_in_two(s, "NEG")).content
STOPPING = sketched(lambda s: _cut_in_two(s, "SIGN")).content


@pytest.fixture(scope="module")
def stopping():
    return glfuse.check(STOPPING, engine="gl")


def test_blockers_are_grouped_with_the_worst_first(stopping):
    rows = json.loads(json.dumps(stopping.to_dict()))["blockers"]
    assert [(row["blocks"], row["name"], row["operators"]) for row in rows] == [
        ("stops", "SIGN", [0]),
        ("would_stop", "SPLIT", [5]),
        ("on_cpu", "CEIL", [3, 4]),
    ]
    assert {row["code"] for row in rows} == {"unsupported"}
    assert rows[2]["reason"] == "the delegate does not know CEIL"


@pytest.mark.parametrize(
    ("accepted", "left"),
    [
        (["unsupported"], []),
        (["unsupported:cpu"], [0]),
        (["unsupported:CEIL"], [0, 5]),
        (["unsupported:sign", "unsupported:4"], [3, 5]),
        (["tiled_mean:0"], [0, 3, 4, 5]),
    ],
)
def test_a_part_of_the_blockers_can_be_accepted(stopping, accepted, left):
    report = stopping.accepting(accepted)
    assert [finding.operator for finding in report.findings] == left
    assert report.blockers == stopping.blockers


def test_accepting_the_cpu_does_not_accept_a_delegate_that_fails():
    assert assert_equivalent(STARTING, engine="gl", accept="unsupported:cpu").accepted == 3
    with pytest.raises(AssertionError, match="SIGN at 0 stops the delegate"):
        assert_equivalent(STOPPING, engine="gl", accept=["unsupported:cpu"])


@pytest.mark.parametrize(
    ("word", "complaint"),
    [("unsupported:", "lacks an operator"), ("tiled_mean:cpu", "names nothing"), ("cpu", "codes")],
)
def test_what_cannot_be_accepted_is_an_error(word, complaint):
    with pytest.raises(InputError, match=complaint):
        assert_equivalent(STARTING, engine="gl", accept=[word])


@pytest.mark.parametrize("command", ["check", "fuse"])
def test_the_terminal_shows_one_row_for_each_group(command, glfuse_cli, tmp_path):
    (tmp_path / "model").write_bytes(STOPPING)
    shown = glfuse_cli(command, tmp_path / "model", "--engine=gl").stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    rows = "stops the delegate SIGN 0", "would stop it SPLIT 5", "stays on the CPU CEIL 3,4"
    for start in rows:
        assert sum(line.startswith(start) for line in lines) == 1


def test_the_declined_operators_of_each_engine_are_listed_and_accepted():
    def draw(s):
        x = s.reshape(s.unary("TANH", s.input()), (1, 12))
        return drift_patterns.pad(s, x, [(0, 0), (1, 1)])

    report = glfuse.check(sketched(draw).content, engine="all", precision="fp32")
    found = [
        (blocker.engine, blocker.blocks, blocker.name, blocker.operators)
        for blocker in report.blockers
    ]
    assert sorted(found) == [(engine, "on_cpu", "PAD", (2,)) for engine in ("cl", "drift", "gl")]
    assert len({blocker.reason for blocker in report.blockers}) == 2
    assert {row.verdict for row in report.accepting(["unsupported:cpu"]).engines} == {"accepted"}

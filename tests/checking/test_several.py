"""The summary of several engines."""

import glfuse
from glfuse.views.verdict import coverage
from tests.support.quirks import sketched


def summed_up(draw):
    return glfuse.check(sketched(draw).content, engine="all", precision="fp32")


def test_the_first_cause_is_the_first_operator_that_stops_the_engine():
    def two_blockers(s):
        x = s.binary("ADD", s.input(), s.input((1, 1, 1, 1)))
        return s.binary("SUB", x, s.input((1, 1, 1, 1)))

    report = summed_up(two_blockers)
    assert [found.code for found in report.findings if found.engine == "gl"] == [
        "unsupported",
        "small_operand_first",
    ]
    assert report.engines[0].cause == "unsupported"


def test_the_closing_line_owns_up_to_an_inconclusive_output():
    report = summed_up(lambda s: s.unary("LOGISTIC", s.binary("ADD", s.input(), 30.0)))
    assert "1 result that these inputs cannot settle" in coverage(report)

"""The summary of several engines."""

from glfuse.checking.check import check_model
from glfuse.checking.several import check_on_each
from glfuse.importers import open_model
from glfuse.request import Request
from glfuse.views.verdict import coverage
from tests.support.quirks import sketched


def summed_up(draw):
    request, file = Request(), open_model(sketched(draw).content)
    samples = request.samples(file)
    return check_on_each(
        request.engines(), lambda engine: check_model(engine, file, samples), tries_fp16=False
    ).report


def test_the_first_cause_is_the_first_operator_that_stops_the_engine():
    def two_blockers(s):
        x = s.binary("ADD", s.input(), s.input((1, 1, 1, 1)))
        return s.binary("SUB", x, s.input((1, 1, 1, 1)))

    report = summed_up(two_blockers)
    assert [own.code for own in report.findings] == ["unsupported", "small_operand_first"]
    assert report.engines[0].cause == "unsupported"


def test_the_closing_line_owns_up_to_an_inconclusive_output():
    report = summed_up(lambda s: s.unary("LOGISTIC", s.binary("ADD", s.input(), 30.0)))
    assert "1 result that these inputs cannot settle" in coverage(report)

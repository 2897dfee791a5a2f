"""The search by cuts, on an engine with a planted fault that runs in this process."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from glfuse.base.errors import DelegateError
from glfuse.checking.check import check_model
from glfuse.checking.scope import BARE
from glfuse.engines.engine import Engine, Session
from glfuse.engines.predictions import any_known_hazards
from glfuse.importers import open_model
from glfuse.importers.samples import Sample
from glfuse.ir.options import PlanOptions
from tests.support.planted_engine import outputs_of
from tests.support.quirks import sketched


@dataclass(frozen=True)
class Planted(Engine):
    fault: str
    refuses: str = ""  # any model with an operator of this name
    runs: list = field(default_factory=list, compare=False)

    name = title = "planted"
    has_precisions = False

    def predict(self, model):
        return any_known_hazards(model)

    def load(self, file, model, progress=None):
        engine = self

        class Running(Session):
            def run(self, inputs):
                engine.runs.append(file.content)
                if any(operator.origin.name == engine.refuses for operator in model.file_operators):
                    raise DelegateError("no such kernel")
                return outputs_of(engine.fault, file.content, inputs)

        return Running()


def chain(length, special):
    """An error anywhere in it reaches the output. `special` holds names by their place."""

    def draw(s):
        x = s.input()
        for place in range(length):
            if place in special:
                x = s.unary(special[place], x)
            else:
                x = s.binary("MUL", x, -1.0) if place % 2 else s.binary("ADD", x, 0.01)
        return x

    return sketched(draw)


def search(case, fault, refuses="", samples=1):
    engine = Planted(PlanOptions(), fault, refuses)
    given = [Sample("given", [x + n / 100 for x in case.inputs]) for n in range(samples)]
    report = check_model(engine, open_model(case.content), given, scope=BARE).report
    assert report.search_runs == len(engine.runs) - (1 if refuses else samples)
    return report, len(engine.runs)


@pytest.mark.parametrize("place", [0, 16, 17, 149, 299])
def test_one_operator_among_300_takes_at_most_25_runs(place):
    report, runs = search(chain(300, {place: "COS"}), "cos")
    assert [(f.code, f.operator, f.pattern) for f in report.findings] == [
        ("mismatch", place, (place,))
    ]
    assert runs <= 25


@pytest.mark.parametrize("place", [1, 17, 100, 299])
def test_a_fault_of_fusion_is_found_though_an_output_between_would_hide_it(place):
    """At 17, the pair lies across two of the stretches that are screened."""
    special = {50: "COS", place - 1: "ABS", place: "COS"}
    report, runs = search(chain(300, special), "cos_after_abs")
    assert [found.pattern for found in report.findings] == [(place - 1, place)]
    assert runs <= 25


def test_it_goes_on_past_the_first_fault():
    report, runs = search(chain(300, {40: "COS", 250: "COS"}), "cos")
    assert [found.operator for found in report.findings] == [40, 250]
    assert runs <= 25


def test_a_kernel_that_is_wrong_everywhere_costs_no_more():
    places = range(5, 300, 30)
    special = dict.fromkeys(places, "COS")

    def draw(s):
        x = total = s.input()
        for place in range(300):
            x = s.unary(special.get(place, "NEG"), x)
            total = s.binary("ADD", total, x) if place in special else total
        return [x, total]

    report, runs = search(sketched(draw), "cos")
    assert len(report.findings) == len(places)
    assert runs <= 25


def test_a_fault_that_only_a_cut_brings_about_is_not_reported():
    report, _ = search(chain(12, {3: "ABS", 9: "COS"}), "cos_or_last_abs")
    assert [found.operator for found in report.findings] == [9]


def test_a_refusal_is_placed_and_so_is_the_wrong_number_behind_it():
    report, _ = search(chain(300, {77: "SIN", 200: "COS"}), "cos", refuses="SIN")
    assert [found.operator for found in report.findings] == [77, 200]
    assert "no such kernel" in report.findings[0].message
    assert [row.status for row in report.outputs] == ["not run"]


def test_a_refusal_among_300_takes_at_most_25_runs():
    report, runs = search(chain(300, {123: "SIN"}), "none", refuses="SIN")
    assert ([found.operator for found in report.findings], runs <= 25) == ([123], True)


def test_further_samples_cost_one_run_more_each():
    case = chain(60, {30: "COS"})
    assert search(case, "cos", samples=4)[1] == search(case, "cos")[1] + 2 * 3


def test_a_right_engine_is_run_once():
    report, runs = search(chain(60, {30: "COS"}), "none")
    assert (report.ok, runs) == (True, 1)


def test_a_broken_pow_is_not_blamed_on_a_negative_base_that_it_never_had():
    case = sketched(lambda s: s.binary("POW", s.binary("ADD", s.size(), 1.0), 4.0))
    assert [found.code for found in search(case, "pow")[0].findings] == ["mismatch"]


def test_a_nan_that_the_model_itself_computes_hides_no_fault_beside_it():
    case = sketched(lambda s: s.unary("COS", s.unary("SQRT", s.input())))
    assert np.isnan(case.reference_outputs()[0]).any()
    assert search(case, "none")[0].ok
    assert [found.operator for found in search(case, "cos")[0].findings] == [1]

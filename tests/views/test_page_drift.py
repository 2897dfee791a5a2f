"""ML Drift's plan on the page, with and without the real engine's findings."""

import re

from playwright.sync_api import expect

from glfuse.ir.options import PlanOptions
from glfuse.views.page import Subject, render_page
from glfuse.views.page.subject import planned_variant
from tests.support import drift_plans
from tests.support.drift_patterns import PATTERNS
from tests.support.pages import TOUR, card, explain, tab
from tests.support.quirks import sketched
from tests.support.reported import data_of, model_of

DRIFT = "--engine", "drift", "--precision", "fp32"


def linked_pool(s):
    pooled = s.pool(s.input((1, 4, 4, 4)))
    return [s.binary("ADD", s.unary("TANH", pooled), s.input(pooled.shape))]


def test_a_kernel_shows_its_operations_and_no_invented_code(visit, tmp_path):
    (model := tmp_path / "linked.tflite").write_bytes(sketched(linked_pool).content)
    page = visit(explain(model, tmp_path, *DRIFT, "--no-run"))
    panel = page.locator("#panel")
    expect(page.locator("header .standing")).to_have_text("not run")
    expect(panel).to_contain_text("its plan is glfuse's forecast")

    card(page, "TANH").click()

    expect(panel.locator(".code .text")).to_have_text([re.compile("pool"), "tanh", "add"])
    expect(panel.locator("section", has_text="How it was made")).to_contain_text("is linked to")
    assert not re.search("GLSL|workgroup|workload", panel.text_content())
    expect(tab(page, "Compare")).to_contain_text("Memory traffic, weights apart")
    assert not re.search(r"undefined\b|NaN", page.evaluate(TOUR))


def test_the_real_engine_s_finding_lies_on_the_plan_and_leads_to_its_decision(visit, tmp_path):
    name = "pad_then_max_pool"
    words = *DRIFT, "--inputs", str(data_of(name)), "--compare", "gl"
    page = visit(explain(model_of(name), tmp_path, *words))
    panel = page.locator("#panel")
    expect(page.locator("header .standing")).to_have_text("wrong")
    expect(panel.locator(".finding h4").first).to_have_text("!pad_merged_into_poolfinding")
    expect(card(page, "dispatch 0")).to_have_class(re.compile(r"\bbad\b"))

    panel.get_by_role("button", name="See the decision behind it").click()

    expect(panel.locator(".outcome.good")).to_contain_text("merge_pad")
    tab(page, "Compare")
    expect(panel.locator("option:checked")).to_have_text(["ML Drift", "GL delegate"])
    expect(panel.locator(".same summary")).to_contain_text("1 place fused alike")


def models():
    yield from (make().model() for make in list(drift_plans.MODELS.values())[::12])
    yield from (sketched(sides[0][0]).model() for sides in PATTERNS.values())


def test_every_decision_of_many_plans_has_its_step():
    passes = set()
    for model in models():
        shown = planned_variant("drift", model, PlanOptions("delegate"))
        page = render_page(Subject("model", shown))
        decisions = shown.plan.trace.decisions
        assert page.count('"applied":') == len(decisions)
        passes |= {decision.pass_name for decision in decisions if decision.applied}
    assert passes >= {"link", "join", "subgraph", "drop_no_op", "merge_pad"}

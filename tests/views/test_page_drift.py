"""ML Drift's plan on the page, with and without the real engine's findings."""

import re

import pytest
from playwright.sync_api import expect

import glfuse
from glfuse.ir.options import PlanOptions
from glfuse.views.graph.diagram import Diagram
from glfuse.views.page import Subject, render_page
from glfuse.views.page.listings import Listings
from glfuse.views.page.steps import Steps
from glfuse.views.page.subject import planned_variant
from tests.support import drift_plans
from tests.support.drift_patterns import MAP, PATTERNS, halves
from tests.support.normalizations import centring, from_moments
from tests.support.pages import TOUR, card, explain, in_both_browsers, tab
from tests.support.quirks import sketched
from tests.support.reported import FOLDER, data_of, model_of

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

    expect(panel.locator(".outcome.good code")).to_have_text("merge_pad")  # it has no switch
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


def first_step(draw, pass_name):
    """Before and after: the boxes in focus, and those around them."""
    shown = planned_variant("drift", sketched(draw).model(), PlanOptions("delegate"))
    steps = Steps(Diagram(shown.model, shown.plan, shown.options), Listings()).steps
    step = next(entry for entry in steps if entry["pass"] == pass_name and entry["applied"])
    return [
        [" ".join(words).strip() for role, *words in step[side]["boxes"] if (role == "focus") == on]
        for side in ("before", "after")
        for on in (True, False)
    ]


def test_a_special_kernel_is_drawn_with_all_its_members_and_then_as_one():
    def normalized(s):
        return s.unary("TANH", from_moments(s, s.unary("SIN", s.input(MAP)))["result"])

    members, around, (kernel,), left = first_step(normalized, "subgraph")
    assert len(members) == 10
    assert around == left == ["sin #0", "tanh #11"]
    assert kernel == "mean_stdde…zation #1"


def test_a_special_kernel_is_drawn_without_the_operand_that_it_ignores():
    def confused(s):
        return centring(s, s.input(MAP), s.input(MAP))["result"]

    _, read_before, _, read_after = first_step(confused, "subgraph")
    assert (len(read_before), read_after) == (2, read_before[:1])


def test_a_link_is_drawn_into_its_kernel_and_leaves_that_one_s_other_readers_alone():
    def split(s):
        return halves(s, lambda a, b: [s.unary("TANH", a), s.unary("SIN", b)])

    _, around, kernel, left = first_step(split, "link")
    assert kernel == ["split #0 + tanh #1"]
    assert left == around
    assert "sin #2" in left


@pytest.fixture(scope="module")
def sliced(page_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("split")
    case = sketched(lambda s: halves(s, lambda a, b: s.binary("SUB", a, b)))
    (model := folder / "split.tflite").write_bytes(case.content)
    fixed = folder / "sliced.tflite"
    fixed.write_bytes(glfuse.fix(model, engine="drift", precision="fp32").content)
    return page_of(model, *DRIFT, "--fixed", str(fixed), "--compare", "drift")


@in_both_browsers
def test_a_failing_split_is_marked_and_both_sides_open_in_view(visit, sliced):
    page = visit(sliced)
    expect(page.locator(".verdict")).to_contain_text("It starts, and then fails.")

    places = tab(page, "Compare").locator(".different .list .stretch")

    expect(places).to_have_text([re.compile(r"SPLIT #0.*! \w+.*SLICE #0.*SLICE #1")])
    places.get_by_role("button", name="SPLIT #0").click()
    for side, operation in enumerate(("split", "slice")):
        code = places.locator(".drawer").nth(side).locator(".code").first
        expect(code).to_contain_text(operation)
        expect(code).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize("model", ["max_relu_add", FOLDER.parent / "xla" / "jax_top_k.hlo"])
def test_only_a_tflite_file_gets_ml_drift_s_page(glfuse_cli, tmp_path, model):
    done = glfuse_cli("explain", model, *DRIFT, "--no-run", "-o", tmp_path / "page.html")
    assert (done.returncode, "only .tflite" in done.stderr) == (2, True)

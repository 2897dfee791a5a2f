"""The page must not mislead, nor lose its reader: on reported models, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

import glfuse
from glfuse.selftest.builder import ModelBuilder, options
from tests.support.pages import TOUR, card, explain, tab
from tests.support.reported import data_of, model_of

ALONE = "--compare", "delegate", "--runs", "0", "--precision", "fp32"


@pytest.fixture(scope="module")
def lost_output(tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("lost"), "output_feeds_relu"
    fixed = folder / "mended.tflite"
    fixed.write_bytes(glfuse.fix(model_of(name), engine="gl", precision="fp32").content)
    words = "--inputs", str(data_of(name)), "--fixed", str(fixed), "--precision", "fp32"
    return explain(model_of(name), folder, *words)


@pytest.fixture(scope="module")
def rebound(tmp_path_factory):
    return explain(model_of("instance_norm_div"), tmp_path_factory.mktemp("rebound"), *ALONE)


@pytest.fixture(scope="module")
def blazeface(tmp_path_factory):
    return explain("face_detection_short_range", tmp_path_factory.mktemp("face"), "--no-run")


def test_an_edge_that_was_fused_away_shows_its_own_tensor(visit, lost_output):
    page = visit(lost_output)
    panel = page.locator("#panel")

    page.locator("#graph .link.lost .badge").click()

    expect(panel.locator("h2")).to_have_text("Fused away")
    expect(panel).to_contain_text(re.compile(r"tanh_1 float32\S+ never stored"))
    expect(panel).to_contain_text(re.compile(r"the largest difference is 0\.\d"))
    expect(tab(page, "Not fused").locator("h2")).to_have_text("1 edge not fused")
    shown = page.evaluate(TOUR)
    assert "No other edge has this reason" in shown
    assert not re.search(r"All 1\b|\b1 (edge|place|dispatche|operator|finding)s|undefined\b", shown)


def test_no_folder_of_this_machine_is_in_the_page(visit, lost_output):
    text = lost_output.read_text()

    assert visit(lost_output).title() == "output_feeds_relu.tflite · glfuse"
    assert "output_feeds_relu.npz" in text
    assert str(lost_output.parent) not in text
    assert str(model_of("any").parent) not in text


def test_compare_takes_any_two_and_says_which_is_wrong(visit, lost_output):
    panel = tab(page := visit(lost_output), "Compare")
    standings = panel.locator(".sides .standing")
    expect(page.locator("header .standing")).to_have_text("wrong")
    expect(panel.locator("option:checked")).to_have_text(["GL delegate", "GL delegate, fixed"])
    expect(standings).to_have_text(["wrong", "right"])
    expect(panel.locator(".bars .standing")).to_have_text(["wrong"] * 4)
    sides = panel.locator(".different .list .stretch").first.locator("> div")
    expect(sides.nth(0)).to_contain_text("TANH #0, RELU #1! output_fused_away")
    expect(sides.nth(1)).to_contain_text(re.compile("TANH #0.*RELU #"))

    panel.get_by_label("Right side").select_option(label="tuned")
    expect(standings).to_have_text(["wrong", "right"])
    panel.locator(".different .list .stretch > div:nth-child(2) button").first.click()
    expect(panel.locator(".drawer .code")).to_contain_text("void main()")
    expect(panel.locator(".drawer h4")).to_contain_text("tuned: dispatch 0")


def test_a_side_that_is_chosen_again_shows_its_own_name(visit, lost_output):
    panel = tab(visit(lost_output), "Compare")

    for label in ("tuned", "GL delegate, fixed", "tuned"):
        panel.get_by_label("Right side").select_option(label=label)
        expect(panel.locator("option:checked")).to_have_text(["GL delegate", label])


def test_back_returns_to_the_step_before(visit, rebound):
    page = visit(rebound, "tab=steps&step=1")
    for _ in range(3):
        page.locator("button.next").click()
    last = page.evaluate("state.step")

    page.go_back()

    page.wait_for_function(f"state.tab === 'steps' && state.step > 1 && state.step < {last}")


def test_a_constant_is_found_at_each_of_its_readers(visit, tmp_path):
    model = ModelBuilder()
    x, factor = model.input((1, 4, 4, 4)), model.constant([1, 2, 3, 4], name="factor")
    for _ in range(3):
        x = model.op("MUL", [x, factor], table=options("Mul"))
    (path := tmp_path / "shared.tflite").write_bytes(model.build(x))
    page = visit(explain(path, tmp_path, "--no-run"))

    page.locator("#search").fill("factor")

    readers = [f"constant of MUL #{number}" for number in range(3)]
    expect(page.locator("#matches li span")).to_have_text(readers)


def test_only_plans_that_start_are_given_a_ratio(visit, tmp_path):
    model = ModelBuilder()
    x = model.op("TANH", [model.input((1, 4, 4, 4))])
    order = model.constant([0, 2, 1, 3], "int32")
    (path := tmp_path / "turned.tflite").write_bytes(model.build(model.op("TRANSPOSE", [x, order])))
    page = visit(explain(path, tmp_path, "--no-run", "--engine", "gl", "--compare", "cl"))

    bars = tab(page, "Compare").locator(".bars").first

    expect(bars).to_contain_text("OpenCL")
    expect(bars).not_to_contain_text("×")  # noqa: RUF001


@pytest.mark.parametrize(
    ("function", "shape", "why"),
    [("LOGISTIC", (1, 4, 4, 4), "computes other values"), ("TANH", (1, 4, 4, 2), "other shapes")],
)
def test_another_model_is_not_taken_for_the_repair(glfuse_cli, tmp_path, function, shape, why):
    for name, operator, sizes in (("old", "TANH", (1, 4, 4, 4)), ("new", function, shape)):
        model = ModelBuilder()
        (tmp_path / name).write_bytes(model.build(model.op(operator, [model.input(sizes)])))

    page = tmp_path / "page.html"
    done = glfuse_cli("explain", tmp_path / "old", "--fixed", tmp_path / "new", "-o", page)

    assert (done.returncode, why in done.stderr, page.exists()) == (2, True, False)


def test_a_finding_leads_to_its_line_and_to_its_decision(visit, rebound):
    page = visit(rebound)
    panel = page.locator("#panel")
    expect(panel).to_contain_text("first passes the tolerance at DIV #6.")

    panel.get_by_role("button", name="Go to DIV #6").click()
    expect(panel.locator(".row.marked", has_text=" / ")).to_be_in_viewport(ratio=0.9)

    panel.get_by_role("button", name="See the decision behind it").click()
    expect(panel.locator(".outcome.good")).to_contain_text("subtract #1 computes input 0 of div #6")
    expect(panel.locator(".outcome.bad")).to_contain_text("broadcast_operand_rebound at DIV #6")
    expect(panel.locator('.after [data-operator="3"]')).to_have_count(0)
    consumer = panel.locator(".renaming tbody tr").last
    expect(consumer).to_contain_text("value_0 is computed, not loaded")
    expect(consumer).to_contain_text("input_data_0 → gone sub_3input_data_1 → input_data_2 sqrt_9")


def test_every_renaming_is_in_sight_and_equal_places_are_set_apart(visit, blazeface):
    page = visit(blazeface, "tab=steps")

    ends = page.evaluate("""() => steps.flatMap(({ renaming }, step) => {
      if (!renaming?.length) return [];
      selectStep(step);
      return document.querySelector(".renaming table").getBoundingClientRect().bottom;
    })""")

    assert len(ends) == 11
    assert max(ends) < 400
    panel = tab(page, "Compare")
    places = re.search(r"(\d+) of (\d+) places", panel.locator(".different h3").text_content())
    assert 0 < int(places[1]) < int(places[2])
    expect(panel.locator(".different .list .stretch")).to_have_count(int(places[1]))
    expect(panel.locator(".sides .standing")).to_have_text(["not run"] * 2)
    expect(tab(page, "Summary")).to_contain_text("164operators in the file")
    expect(panel).to_contain_text("The graph holds 90 operators. It leaves out 74")


def test_search_finds_a_constant(visit, tmp_path):
    page = visit(explain(model_of("conv_absorbs_neighbours"), tmp_path, "--no-run", *ALONE))

    page.locator("#search").fill("const_1")
    expect(page.get_by_role("option").first).to_contain_text("const_1constant of ")
    page.keyboard.press("Enter")

    expect(page.locator("#panel .operands")).to_contain_text("const_1 ")


def test_back_returns_to_the_same_place_in_a_list(visit, blazeface):
    page = visit(blazeface, "tab=unfused")
    panel = page.locator("#panel")
    panel.get_by_role("button", name="Show more").click()
    (item := panel.locator(".item").nth(70)).click()
    top = panel.evaluate("panel => panel.scrollTop")

    page.get_by_role("tab", name="Selection").click()
    expect(panel.locator("h2")).to_contain_text("Not fused: ")
    page.evaluate("history.back()")

    expect(item).to_have_attribute("aria-current", "true")
    assert panel.evaluate("panel => panel.scrollTop") == top > 0

    page.get_by_role("tab", name="Not fused").press("ArrowRight")
    expect(page.get_by_role("tab", selected=True)).to_have_text("Steps")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("tab", name="Compare", selected=True)).to_be_focused()
    assert page.evaluate("[state.step === START.step, state.card]") == [True, None]


def test_nothing_covers_the_selection_at_800_pixels(visit, blazeface):
    page = visit(blazeface)
    page.set_viewport_size({"width": 800, "height": 800})

    covered = page.evaluate("""() => {
      const floating = [...document.querySelectorAll(".floating, aside")];
      const meets = (one) => (other) => {
        const [a, b] = [one, other].map((element) => element.getBoundingClientRect());
        return one !== other && Math.min(a.right, b.right) > Math.max(a.left, b.left)
          && Math.min(a.bottom, b.bottom) > Math.max(a.top, b.top);
      };
      const hidden = cards.filter((_, number) => {
        selectCard(number);
        return floating.some(meets(cardElements[number].querySelector(".box")));
      });
      const crowded = floating.filter((one) => floating.some(meets(one)));
      return [...hidden.map((card) => card.title), ...crowded.map((one) => one.id)];
    }""")

    assert covered == []
    expect(page.locator("#minimap")).to_be_visible()


def test_a_model_that_does_not_start_leads_with_its_blockers(visit, tmp_path):
    model = ModelBuilder()
    wide = model.op("TANH", [model.input((1, 2, 2, 2, 4))])
    flat = model.op("RESHAPE", [wide, model.constant([1, 2, 4, 4], "int32")], (1, 2, 4, 4))
    order = model.constant([0, 2, 1, 3], "int32")
    turned = model.op("TRANSPOSE", [model.op("RELU", [flat]), order], (1, 4, 2, 4))
    (tmp_path / "stuck.tflite").write_bytes(model.build(turned))

    page = visit(explain(tmp_path / "stuck.tflite", tmp_path, "--engine=gl", "--precision=fp32"))

    expect(page.locator(".verdict h2")).to_have_text("GL delegate does not start")
    first = page.locator(".verdict + .blockers .blocker").first
    expect(first).to_contain_text("✕ stops itTRANSPOSE#3")
    cards = [card(page, name) for name in ("TANH", "RELU", "TRANSPOSE")]
    words = [drawn.locator(".figure").text_content() for drawn in cards]
    assert words == ["○ CPU", "● fits the GPU", "✕ stops it"]
    fills = {drawn.locator(".box").evaluate("box => getComputedStyle(box).fill") for drawn in cards}
    assert len(fills) == 3
    standings = tab(page, "Compare").locator(".totals section", has_text="Dispatches")
    expect(standings).to_contain_text("GL delegate does not start")

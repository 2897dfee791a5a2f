"""The page must not mislead, nor lose its reader: on reported models, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from glfuse.selftest.builder import ModelBuilder, options
from tests.support.pages import ALONE, TOUR, card, explain, in_both_browsers, tab, with_inputs
from tests.support.reported import model_of


@pytest.fixture(scope="module")
def rebound(page_of):
    return page_of(model_of("instance_norm_div"), *ALONE)


@pytest.fixture(scope="module")
def blazeface(page_of):
    return page_of("face_detection_short_range", "--no-run", "--engine=gl", "--compare=tuned")


@in_both_browsers
@pytest.mark.parametrize(
    ("name", "precision"),
    [("batch_of_two", "fp32"), ("output_feeds_relu", "fp32"), ("fp16_sum_overflow", "fp16")],
)
def test_the_error_overlay_has_the_figure_of_the_summary(visit, page_of, name, precision):
    page = visit(page_of(*with_inputs(name), "--engine=gl", "--compare=delegate", "--runs=0"))

    wrong = page.locator("#panel tr", has_text="wrong").first
    _, its_precision, error, *_ = wrong.locator("td").all_inner_texts()

    assert its_precision == precision
    assert float(error.replace("∞", "inf")) > 0.5
    assert page.locator(".card.dispatch .figure").last.text_content() == f"▲ {error}"
    expect(page.locator(".card.output .error.bad:visible")).to_have_text(
        f"▲ {error} in {precision}"
    )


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
    expect(panel.locator(".bars .standing")).to_have_text(["wrong"] * 5)
    sides = panel.locator(".different .list .stretch").first.locator("> div")
    expect(sides.nth(0)).to_contain_text("TANH #0, RELU #1! output_fused_away")
    expect(sides.nth(1)).to_contain_text(re.compile("TANH #0.*RELU #"))

    panel.get_by_label("Right side").select_option(label="tuned")
    expect(standings).to_have_text(["wrong", "right"])
    panel.locator(".different .list .stretch > div:nth-child(2) button").first.click()
    expect(panel.locator(".drawer .code")).to_contain_text(["void main()"] * 2)
    expect(panel.locator(".drawer h4")).to_contain_text(["GL delegate: ", "tuned: dispatch 0"])


@in_both_browsers
def test_a_side_that_is_chosen_again_shows_its_own_name(visit, lost_output):
    panel = tab(visit(lost_output), "Compare")

    for label in ("tuned", "GL delegate, fixed", "tuned"):
        panel.get_by_label("Right side").select_option(label=label)
        expect(panel.locator("option:checked")).to_have_text(["GL delegate", label])


@in_both_browsers
def test_back_returns_to_the_step_before(visit, rebound):
    page = visit(rebound, "tab=steps&step=1")
    for _ in range(3):
        page.locator("button.next").click()
    last = page.evaluate("state.step")

    page.go_back()

    page.wait_for_function(f"state.tab === 'steps' && state.step > 1 && state.step < {last}")


def three_readers():
    model = ModelBuilder()
    x, factor = model.input((1, 4, 4, 4)), model.constant([1, 2, 3, 4], name="factor")
    for _ in range(3):
        x = model.op("MUL", [x, factor], table=options("Mul"))
    return model.build(x)


@in_both_browsers
def test_a_constant_is_found_at_each_of_its_readers(visit, page_of, file_of):
    page = visit(page_of(file_of(three_readers), "--no-run", *ALONE))

    page.locator("#search").fill("factor")

    readers = [f"constant of MUL #{number}" for number in range(3)]
    expect(page.locator("#matches li span")).to_have_text(readers)
    page.keyboard.press("Enter")
    expect(page.locator("#panel .operands")).to_contain_text("factor ")


def test_a_finding_leads_to_its_line_and_to_its_decision(visit, rebound):
    page = visit(rebound)
    panel = page.locator("#panel")
    expect(panel).to_contain_text("first passes the tolerance at DIV #6.")

    panel.get_by_role("button", name="Go to DIV #6").click()
    expect(panel.locator(".row.marked", has_text=" / ")).to_be_in_viewport(ratio=0.9)

    panel.get_by_role("button", name="See the decision behind it").click()
    expect(panel.locator(".outcome.good")).to_contain_text("subtract #1 computes input 0 of div #6")
    expect(panel.locator("p.outcome.bad")).to_contain_text("broadcast_operand_rebound at DIV #6")
    expect(panel.locator('.after [data-operator="3"]')).to_have_count(0)


@in_both_browsers
def test_renamed_and_stale_names_stand_out_in_the_code(visit, rebound):
    page = visit(rebound, "tab=steps&step=10")
    after = page.locator(".after .code")

    expect(after.locator(".renamed")).to_have_text(["value_1→value_2"])
    expect(after.locator('[data-operator="6"] mark.stale')).to_have_text(
        ["input_data_0", "input_data_1"]
    )
    expect(page.locator(".stale-note")).to_contain_text(
        "input_data_0 should be sub_3, but is now input_0"
    )
    expect(after.locator("mark.stale").last).to_be_in_viewport(ratio=1)
    colours = after.evaluate("""(code) => [".operand", "mark.new", "mark.stale"].map(
      (kind) => getComputedStyle(code.querySelector(kind)).backgroundColor)""")
    assert len(set(colours)) == 3


def test_a_sound_merge_has_renamed_names_and_no_stale_one(visit, page_of):
    page = visit(page_of("max_relu_add", "--no-run", *ALONE), "tab=steps")

    expect(page.locator(".before mark.old")).to_have_text(["value_1"])
    expect(page.locator(".after .renamed")).to_have_text(["value_1→value_2"] * 2)
    assert page.locator("mark.stale, .stale-note").count() == 0


def test_every_renaming_is_in_sight_and_equal_places_are_set_apart(visit, blazeface):
    page = visit(blazeface, "tab=steps")

    ends = page.evaluate("""() => steps.flatMap(({ renaming }, step) => {
      if (!renaming) return [];
      selectStep(step);
      return document.querySelector(".renaming").getBoundingClientRect().bottom;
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


@in_both_browsers
def test_a_wide_graph_opens_on_a_dispatch_that_nothing_covers_at_800_pixels(visit, page_of):
    page = visit(page_of(model_of("wide_tree_14_inputs"), "--no-run", *ALONE), width=800)

    expect(page.locator(".card.dispatch")).to_be_in_viewport(ratio=0.99)
    graph, legend, minimap = (
        page.locator(f"#{x}").bounding_box() for x in ("canvas", "legend", "minimap")
    )
    assert graph["x"] + graph["width"] <= minimap["x"] + 0.1
    assert graph["y"] + graph["height"] <= legend["y"] + 0.1


def test_every_selected_card_comes_into_sight_at_800_pixels(visit, blazeface):
    page = visit(blazeface, width=800)

    hidden = page.evaluate("""() => cards.filter((_, number) => {
      selectCard(number);
      const box = cardElements[number].querySelector(".box").getBoundingClientRect();
      const room = canvas.getBoundingClientRect();
      return box.left < room.left || box.right > room.right
        || box.top < room.top || box.bottom > room.bottom;
    }).map((card) => card.title)""")

    assert hidden == []


@in_both_browsers
def test_renaming_and_sketches_are_readable_at_800_pixels(visit, rebound):
    page = visit(rebound, width=800)
    heights = "(all) => all.map((element) => element.getBoundingClientRect().height)"

    page.get_by_role("button", name="Go to DIV #6").click()
    assert max(page.locator(".renaming code").evaluate_all(heights)) < 24  # none is broken

    page.get_by_role("button", name="See the decision behind it").click()
    sizes = page.locator(".sketch text").evaluate_all("""(all) => all.map(
      (text) => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a)""")
    assert min(sizes) >= 9
    assert page.evaluate("byId('panel').scrollWidth <= byId('panel').clientWidth")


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
    dispatches = tab(page, "Compare").locator(".totals section", has_text="Dispatches")
    expect(dispatches).to_contain_text("GL delegate does not start")

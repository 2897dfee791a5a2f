"""The page, driven in a real browser."""

import re

import pytest
from playwright.sync_api import expect

import glfuse
from glfuse.base.text import printable
from glfuse.selftest.builder import ModelBuilder, options
from tests.support.pages import ALONE, TOUR, card, explain, tab
from tests.support.reported import model_of

HLO = """HloModule scaled
ENTRY main {
  x = f32[4,8] parameter(0)
  grown = f32[4,8] exponential(x)
  turned = f32[8,4] transpose(grown), dimensions={1,0}
  ROOT squared = f32[8,4] multiply(turned, turned)
}
"""


@pytest.fixture(scope="module")
def report(faulty_model, page_of):
    sides = (f"--compare={name}" for name in ("tuned", "mali", "none"))
    return page_of(faulty_model, "--engine=gl", "--precision=fp32", *sides)


def test_it_opens_on_the_first_finding(visit, report):
    page = visit(report)

    expect(page.locator(".verdict")).to_contain_text("1 finding")
    expect(page.locator("#panel .finding")).to_contain_text("tiled_mean")
    expect(card(page, "MEAN")).to_have_class(re.compile("selected"))
    expect(card(page, "MEAN").locator(".sign")).to_have_text("!")
    expect(card(page, "MEAN")).to_be_in_viewport(ratio=1)
    widths = page.locator(".pictures img").evaluate_all("all => all.map((x) => x.naturalWidth)")
    assert widths == [128] * 3

    page.get_by_role("button", name="Go to MEAN #4").click()
    expect(page.locator("#panel .code")).to_contain_text("barrier()")


def test_a_dispatch_shows_its_operators_their_lines_and_the_renaming(visit, report):
    page = visit(report)

    card(page, "LOGISTIC").click()

    names = [name.split()[0] for name in page.locator("#panel .operator").all_inner_texts()]
    assert names == ["PAD", "CONV_2D", "LOGISTIC", "ADD"]
    lines = [page.locator(f'.row[data-operator="{position}"]').last for position in (1, 2, 3)]
    expect(lines[1]).to_contain_text("exp(")
    assert len({x.evaluate("x => getComputedStyle(x).backgroundColor") for x in lines}) == 3
    expect(page.locator(".code > .row .keyword", has_text="return")).to_be_visible()
    renamings = page.locator(".renaming")
    expect(renamings).to_contain_text(["sigmoid #2", "convolution_2d #1"])
    expect(renamings.first).to_contain_text("Its operands keep their names.")
    expect(renamings.last).to_contain_text("value_0 → value_1")


def test_an_edge_says_why_and_reasons_filter_the_edges(visit, report):
    page = visit(report)
    panel = tab(page, "Not fused")
    counts = [int(text) for text in panel.locator(".reason b").all_inner_texts()]
    assert sum(counts) == panel.locator(".item").count() == page.locator("#graph .badge").count()

    panel.get_by_role("button", name="Several consumers").click()
    expect(panel.locator(".item")).to_have_count(1)
    expect(page.locator("#graph .badge:visible")).to_have_count(1)
    page.locator("#graph .badge:visible").click()

    expect(panel).to_contain_text("ADD #3 → TANH #5")
    expect(panel).to_contain_text("'mixed' is also read by mean #4, mul #6")


def test_the_stepper_shows_graph_and_code_before_and_after(visit, report):
    page = visit(report)
    panel = tab(page, "Steps")
    before, after = panel.locator(".sketch").first, panel.locator(".sketch").last
    expect(panel.locator(".outcome")).to_contain_text("pads by itself")
    expect(before.locator(".focus")).to_have_count(2)
    expect(after.locator(".focus")).to_have_text("convolution_2d #1+ pad #0")

    page.keyboard.press("]")
    expect(panel.locator(".outcome")).to_contain_text("Refused")
    panel.get_by_label("skip refusals").check()
    panel.get_by_role("button", name="Next").click()

    expect(panel.locator(".outcome")).to_contain_text("sigmoid #2 computes input 0 of add #3")
    expect(panel.locator(".before .code")).to_have_count(2)
    expect(panel.locator(".before")).not_to_contain_text("FUSED")
    expect(panel.locator(".after")).to_contain_text("//FUSEDadd(sigmoid)")

    page.keyboard.press("ArrowRight")
    expect(panel.locator(".before")).to_contain_text("//FUSEDadd(sigmoid)")
    expect(panel.locator(".after")).to_contain_text("//FUSEDadd(sigmoid,convolution_2d)")


def test_overlays_are_written_as_well_as_coloured(visit, report):
    page = visit(report)
    figure = card(page, "MEAN").locator(".figure")
    expect(figure).to_contain_text("▲")
    expect(card(page, "LOGISTIC").locator(".figure")).not_to_contain_text("▲")
    expect(page.locator("#plot")).to_contain_text("Error along the graph")

    page.get_by_role("button", name="Time", exact=True).click()
    expect(figure).to_have_text(re.compile(r"[\d.]+ [mµ]s"))
    page.keyboard.press("o")
    expect(figure).to_have_text("147 kB")  # 72 x 128 x 4 floats

    page.locator("#plot svg").click(position={"x": 70, "y": 50})
    expect(page.locator("#panel h2")).to_contain_text("Dispatch 0")


def test_modes_and_devices_stand_side_by_side(visit, report):
    panel = tab(visit(report), "Compare")

    for measure in ("Dispatches", "Memory traffic", "Time on this machine"):
        figures = panel.locator(".totals section", has_text=measure).locator("b")
        expect(figures).to_have_text([re.compile(r"^\d")] * 2)
    panel.get_by_label("Right side").select_option(label="GL delegate on mali")
    expect(panel.locator(".different")).to_contain_text("0 of 5 places")
    expect(panel.locator(".same .list .stretch").first).to_contain_text("in 16x8x1")


def test_a_place_with_a_fault_is_compared_first(visit, report):
    panel = tab(visit(report), "Compare")

    panel.get_by_label("Right side").select_option(label="none")

    places = panel.locator(".different .list .stretch")
    expect(places.first).to_contain_text("MEAN #4! tiled_mean")
    expect(places.nth(1)).to_contain_text("CONV_2D #1")


def test_search_keys_and_the_address(visit, report):
    page = visit(report)
    page.keyboard.press("/")
    page.keyboard.type("gate")  # a tensor that is never stored
    page.keyboard.press("Enter")
    expect(page.locator(".operator[aria-pressed=true]")).to_have_text("LOGISTIC #2")

    for key in ("ArrowUp", "t", "o"):
        page.keyboard.press(key)
    expect(page.locator("#panel h2")).to_have_text("Model input")

    again = visit(report, page.evaluate("location.hash")[1:])
    expect(again.locator("#panel h2")).to_have_text("Model input")
    expect(again.locator("html")).to_have_attribute("data-theme", "dark")
    expect(again.locator("#overlays [aria-pressed=true]")).to_have_text("Time")


def test_an_address_selects_an_edge(visit, report):
    page = visit(report, "tab=selection&link=0")

    expect(page.locator("#graph .link.selected")).to_have_attribute("data-link", "0")
    expect(page.locator("#panel h2")).to_contain_text("Not fused")


def test_an_address_from_another_page_is_ignored(visit, report):
    page = visit(report, "tab=constructor&card=999&step=-1&reason=x&operator=length&variant=9")

    expect(page.locator(".verdict")).to_be_visible()


def test_pan_zoom_and_fit(visit, report):
    page = visit(report)
    page.keyboard.press("f")
    fitted = card(page, "MEAN").bounding_box()

    page.mouse.move(60, 200)
    page.mouse.down()
    page.mouse.move(100, 230)
    page.mouse.up()
    assert card(page, "MEAN").bounding_box()["x"] == pytest.approx(fitted["x"] + 40)
    page.get_by_role("button", name="Zoom in").click()
    assert card(page, "MEAN").bounding_box()["width"] > fitted["width"] * 1.2

    page.get_by_role("button", name="Fit").click()
    assert card(page, "MEAN").bounding_box() == pytest.approx(fitted)


def test_names_stay_text(visit, awkward_graph, awkward_names, tmp_path):
    page = visit(explain(awkward_graph, tmp_path))

    shown = page.evaluate(TOUR)

    for name in awkward_names:
        assert printable(name).replace("\n", "\\n") in shown
    assert "<b>&'awkward.toml" in page.title()
    assert page.evaluate("window.ran") is None
    assert page.locator("script").count() == 2
    page.locator("#search").fill("卷积")
    expect(page.locator("#matches li").first).to_contain_text(awkward_names[2])


def test_without_opengl_it_has_the_decisions(visit, faulty_model, tmp_path, no_opengl):
    page = visit(explain(faulty_model, tmp_path))

    expect(page.locator(".verdict")).to_contain_text("Nothing was run: no usable OpenGL")
    expect(page.locator("#panel")).to_contain_text("planned for a typical hardware GPU")
    expect(page.locator("#panel .finding")).to_contain_text("hazard")
    expect(page.get_by_role("button", name="Error", exact=True)).to_be_disabled()
    assert "//FUSED" in page.evaluate(TOUR)


def test_a_model_that_would_not_start_shows_no_figure_as_ok(visit, tmp_path):
    page = visit(explain(model_of("wide_tree_17_buffers"), tmp_path, *ALONE))

    expect(page.locator("#panel")).to_contain_text("not run")
    assert page.locator("#panel .good").count() == 0
    assert page.evaluate("[check.errors, check.pictures]") == [{}, {}]
    page.get_by_role("button", name="See the decision behind it").click()
    expect(page.locator("#panel .outcome.bad")).to_contain_text("too_many_buffers")
    assert "Not run, since the engine does not start" in page.evaluate(TOUR)


def test_operators_on_the_cpu_are_drawn_too(visit, tmp_path):
    model = ModelBuilder()
    wide = model.op("TANH", [model.input((1, 2, 2, 2, 4))])  # the delegate declines rank 5
    flat = model.op("RESHAPE", [wide, model.constant([1, 2, 4, 4], "int32")], (1, 2, 4, 4))
    (tmp_path / "split.tflite").write_bytes(model.build(model.op("RELU", [flat])))

    page = visit(explain(tmp_path / "split.tflite", tmp_path, *ALONE))

    expect(page.locator(".card.cpu")).to_have_count(2)
    assert "RESHAPE #1 runs on the CPU" in page.evaluate(TOUR)


@pytest.mark.parametrize("fusion", ["delegate", "tuned"])
def test_every_panel_draws_for_hlo(visit, tmp_path, fusion):
    (tmp_path / "scaled.hlo").write_text(HLO)

    shown = visit(explain(tmp_path / "scaled.hlo", tmp_path, "--fusion", fusion)).evaluate(TOUR)

    assert "No findings" in shown
    assert re.search(r"exponential #\d.*void main", shown)
    assert not re.search(r"undefined|NaN|\[object", shown)


def test_a_graph_of_2500_dispatches_opens(visit, tmp_path):
    model = ModelBuilder()
    x = model.input((1, 8, 8, 4))
    pool = options("Pool2D", strideW=1, strideH=1, filterWidth=3, filterHeight=3)
    for _ in range(834):
        branch = model.op("MAX_POOL_2D", [model.op("TANH", [x])], table=pool)
        x = model.op("MUL", [x, branch], table=options("Mul"))
    (tmp_path / "large.tflite").write_bytes(model.build(x))

    page = visit(explain(tmp_path / "large.tflite", tmp_path, "--no-run", *ALONE))

    assert page.locator(".card.dispatch").count() >= 2500
    expect(page.locator(".card.input")).to_be_in_viewport(ratio=1)
    page.locator("#search").fill("2501")
    page.keyboard.press("Enter")
    expect(page.locator(".card.selected")).to_contain_text("#2501")
    expect(page.locator(".card.selected")).to_be_in_viewport(ratio=1)


def test_results_display_themselves_in_a_notebook(visit, tmp_path):
    with glfuse.compile("max_relu_add") as program:
        cells = glfuse.check("output_fused_away")._repr_html_() + program._repr_html_()
    (tmp_path / "cells.html").write_text(f'<meta charset="utf-8">{cells}', encoding="utf-8")

    page = visit(tmp_path / "cells.html")

    checked, compiled = (page.locator("iframe").nth(n).content_frame for n in (0, 1))
    expect(checked.locator("#panel .finding")).to_contain_text("output_fused_away")
    expect(checked.locator(".pictures img")).to_have_count(3)
    compiled.locator(".card.dispatch").click()
    expect(compiled.locator("#panel .code")).to_contain_text("void main()")

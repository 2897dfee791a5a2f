"""Several engines on one page, and a model beside its repair."""

import re

import pytest
from playwright.sync_api import expect

import glfuse
from glfuse.checking import recomputed
from glfuse.repair import same_model
from glfuse.selftest.builder import ModelBuilder
from tests.support.pages import ALONE, TOUR, cells_of, explain, in_both_browsers, tab, with_inputs
from tests.support.reported import model_of

ALL = *with_inputs("output_feeds_scale"), "--engine=all", "--runs=0", "--compare=delegate"
TIMES = "\N{MULTIPLICATION SIGN}"


def test_the_table_of_engines_is_the_one_that_check_prints(visit, page_of, glfuse_cli):
    printed = glfuse_cli("check", *ALL[:4]).stdout.splitlines()
    rows = [" ".join(line.split()) for line in printed if re.match(r" *\w+ +fp\d\d ", line)]

    assert len(rows) == 6
    assert cells_of(visit(page_of(*ALL)).locator(".engines")) == rows


@in_both_browsers
def test_each_engine_has_its_verdict_and_its_finding(visit, page_of):
    page = visit(page_of(*ALL))

    rows = cells_of(page.locator(".engines"))
    assert [row.split()[0] for row in rows] == ["gl", "gl", "cl", "cl", "drift", "drift"]
    assert re.match(r"drift fp32 FAILED \d+ 0 output_fused_away", rows[4])
    expect(page.locator(".finding h4", has_text="drift")).to_contain_text("output_fused_away")
    assert page.locator(".finding .alike").count() == 0


@in_both_browsers
def test_without_a_run_each_engine_has_its_prediction(visit, page_of):
    page = visit(page_of(*ALL, "--no-run"))

    rows = cells_of(page.locator(".engines"))
    assert [row.split()[:3] for row in rows] == [
        [x, "fp32", "predicted:"] for x in ("gl", "cl", "drift")
    ]
    assert "output_fused_away" in rows[2]
    expect(page.locator(".finding h4", has_text="drift")).to_contain_text("predicted, not run")
    assert page.locator("#panel .good").count() == 0


def wide_map():
    model = ModelBuilder()
    return model.build(model.op("TANH", [model.input((1, 256, 256, 4))]))


@pytest.mark.parametrize(("words", "standing"), [((), "not run"), (("--compare=tuned",), "right")])
def test_tuned_runs_on_a_large_model_only_if_it_is_named(visit, page_of, file_of, words, standing):
    path = page_of(file_of(wide_map), "--engine=gl", "--precision=fp32", "--runs=0", *words)

    panel = visit(path, "tab=compare").locator("#panel")

    expect(panel.locator("option:checked")).to_have_text(["GL delegate", "tuned"])
    expect(panel.locator(".sides .standing")).to_have_text(["right", standing])


def lost_and_left_to_the_cpu():
    model = ModelBuilder()
    wide = model.op("TANH", [model.input((1, 2, 2, 2, 4))])
    flat = model.op("RESHAPE", [wide, model.constant([1, 2, 4, 4], "int32")], (1, 2, 4, 4))
    lost = model.op("TANH", [flat])
    return model.build(lost, model.op("RELU", [lost]))


def test_wrong_results_on_any_engine_come_before_what_is_left_to_the_cpu(visit, page_of, file_of):
    words = "--engine=all", "--precision=fp32", "--compare=delegate", "--runs=0"

    page = visit(page_of(file_of(lost_and_left_to_the_cpu), *words))

    expect(page.locator("#panel .finding h4")).to_contain_text(
        ["output_fused_awayfinding on gl", "output_fused_awayfinding on cl", "unsupported"]
    )


def test_cl_is_drawn_by_its_own_kernels(visit, page_of, glfuse_cli):
    model = model_of("softmax_producer")
    kernels = glfuse_cli("fuse", model, "--engine=cl", "--json").stdout.count('"linked"')

    page = visit(page_of(model, "--engine=cl", "--precision=fp32", "--compare=cl"), "overlay=error")

    expect(page.locator(".card.dispatch .figure")).to_have_text([re.compile(r"^\d")] * kernels)
    shown = page.evaluate(TOUR)
    assert "each card is one kernel of the OpenCL back end" in shown
    assert not re.search(r"Not considered|undefined\b|NaN", shown)


@in_both_browsers
def test_the_summary_says_what_fix_changed_and_what_came_of_it(visit, lost_output):
    panel = visit(lost_output).locator("#panel")

    verdicts = panel.locator(".repair tbody .status").all_inner_texts()

    assert verdicts[::2] == ["FAILED"] * 4 + ["ok"] * 2  # gl, cl and drift in both precisions
    assert verdicts[1::2] == ["ok"] * 6
    expect(panel.locator(".repair h2")).to_have_text("mended.tflite has no findings")
    expect(panel.locator(".change")).to_have_text([re.compile(r"\w+ added")])
    assert set(panel.locator(".fate").all_inner_texts()) == {"Gone in the fixed model."}
    assert "glfuse fix" not in panel.text_content()


@in_both_browsers
def test_costs_are_those_that_fix_prints(visit, lost_output, lost_output_repair):
    rows = lost_output_repair.verdicts
    ratios = [f"{row.after.cost / row.before.cost:.2f}{TIMES}" for row in rows]
    page = visit(lost_output)

    assert page.locator(".repair td.numeric").all_inner_texts() == ratios
    panel = tab(page, "Compare")
    expect(panel.locator(".totals section", has_text="cost")).to_contain_text(ratios[0])
    panel.get_by_label("Right side").select_option(label="ML Drift, fixed")
    expect(panel.locator(".sides .standing")).to_have_text(["wrong", "right"])


def turned():
    model = ModelBuilder()
    pooled = model.op("TANH", [model.input((1, 4, 4, 4))])
    return model.build(model.op("TRANSPOSE", [pooled, model.constant([0, 2, 1, 3], "int32")]))


@pytest.fixture(scope="module")
def lowered(file_of, page_of, tmp_path_factory):
    fixed = tmp_path_factory.mktemp("lowered") / "lowered.tflite"
    fixed.write_bytes(glfuse.fix(file_of(turned), engine="gl", precision="fp32").content)
    return page_of(file_of(turned), *ALONE, "--fixed", str(fixed))


@in_both_browsers
def test_a_plan_that_does_not_start_has_no_cost_and_lists_what_was_replaced(visit, lowered):
    panel = visit(lowered, "tab=compare").locator("#panel")

    expect(panel.locator(".sides .standing")).to_have_text(["does not start", "right"])
    figures = panel.locator(".bars b").all_inner_texts()
    assert not re.search(r"\d", "".join(figures[::2]))
    assert all(re.match(r"\d", figure) for figure in figures[1::2])
    assert TIMES not in panel.locator(".totals").text_content()
    place = panel.locator(".different .list .stretch", has_text="Changed by fix: TRANSPOSE →")
    expect(place.locator("> div").first).to_contain_text("TRANSPOSE #1! unsupportedno kernel")


def test_a_fault_that_is_left_is_not_called_gone(visit, page_of):
    model = model_of("output_feeds_relu")

    panel = visit(page_of(model, *ALONE, "--fixed", str(model))).locator("#panel")

    expect(panel.locator(".fate")).to_have_text(["The fixed model still has it."])
    expect(panel.locator(".repair")).to_contain_text("No operator was added, removed or replaced")
    assert "glfuse fix" not in panel.text_content()


@pytest.mark.parametrize(
    ("function", "shape", "why"),
    [("LOGISTIC", (1, 4, 4, 4), "computes other values"), ("TANH", (1, 4, 4, 2), "other shapes")],
)
@pytest.mark.parametrize("words", [(), ("--no-run",)])
def test_another_model_is_not_taken_for_the_repair(
    glfuse_cli, tmp_path, function, shape, why, words
):
    for name, operator, sizes in (("old", "TANH", (1, 4, 4, 4)), ("new", function, shape)):
        model = ModelBuilder()
        (tmp_path / name).write_bytes(model.build(model.op(operator, [model.input(sizes)])))

    page, fixed = tmp_path / "page.html", tmp_path / "new"
    done = glfuse_cli("explain", tmp_path / "old", "--fixed", fixed, "-o", page, *ALONE, *words)

    assert (done.returncode, why in done.stderr, page.exists()) == (2, True, False)


@pytest.mark.parametrize("words", [(), ("--no-run",)])
def test_each_file_has_its_reference_computed_once(monkeypatch, tmp_path, words):
    evaluate, graphs = recomputed.evaluate, []

    def counting(graph, *arguments, **keywords):
        graphs.append(graph)
        return evaluate(graph, *arguments, **keywords)

    for module in (recomputed, same_model):
        monkeypatch.setattr(module, "evaluate", counting)
    model, sides = model_of("max_relu_add"), ("--compare=tuned", "--compare=cl", "--compare=mali")

    explain(model, tmp_path, "--engine=gl", "--fixed", str(model), *sides, *words)

    assert len(graphs) == 2

"""What the page is told: links and their reasons, steps, and pictures."""

import base64
import io
import pickle
import re
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

import glfuse
from glfuse.base.choices import FUSIONS
from glfuse.engines.modes import make_plan
from glfuse.importers import examples, open_model
from glfuse.ir.options import PlanOptions
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.views.graph.diagram import Diagram
from glfuse.views.page import steps as page_steps
from glfuse.views.page.listings import Listings
from glfuse.views.page.pictures import is_picture, pictures_of
from glfuse.views.page.steps import Steps
from glfuse.views.words import without_folders
from tests.support.reported import model_of


def diagram_of(source, fusion="delegate"):
    model, chosen = open_model(source).model(), PlanOptions(fusion)
    return Diagram(model, make_plan(model, chosen), chosen)


@pytest.mark.parametrize("fusion", FUSIONS)
def test_every_stored_tensor_is_a_link_with_a_reason(faulty_model, fusion):
    for source in (*examples(), faulty_model):
        diagram = diagram_of(source, fusion)
        links = [link for link in diagram.links if diagram.cards[link.target].shader]

        reads = [t for shader in diagram.plan.graph for t in dict.fromkeys(shader.inputs)]
        assert [link.tensor for link in links] == [t for t in reads if t.data is None and t.size]
        assert all(link.why.reason != "not_considered" for link in links), source


@pytest.mark.parametrize(
    ("example", "values"),
    [
        ("workload_mismatch", r"is \d+x\d+x\d+, .* unset"),
        ("multiple_consumers", r"is also read by \w+ #\d"),
        ("duplicate_input", r"would read '\w+' twice"),
        ("output_fused_away", r"'\w+' was fused away"),
    ],
)
def test_a_reason_gives_the_values_that_decided_it(example, values):
    whys = [link.why for link in diagram_of(example).links if link.why]

    assert re.search(values, next(why.message for why in whys if why.reason == example))


def test_an_operator_in_two_dispatches_says_which_part_is_where():
    model = ModelBuilder()
    weights, bias = model.constant(np.ones((4, 4))), model.constant(np.zeros(4))
    relu = options("FullyConnected", fusedActivationFunction=1)
    dense = model.op("FULLY_CONNECTED", [model.input((1, 4)), weights, bias], table=relu)

    cards = diagram_of(model.build(dense)).cards

    assert [row.part for card in cards for row in card.rows] == ["fully_connected", "relu"]


@pytest.mark.parametrize("fusion", ["delegate", "tuned"])
def test_each_step_starts_where_the_one_before_it_ended(fusion):
    model = ModelBuilder()
    x = model.input((1, 4, 4, 4))
    for _ in range(3):
        x = model.op("ADD", [x, model.input(x.shape)], table=options("Add"))
    diagram = diagram_of(model.build(x), fusion)

    steps = Steps(diagram, Listings()).steps

    assert len(steps) == len(diagram.plan.trace.decisions)
    applied = [step for step in steps if step["applied"]]
    for earlier, later in pairwise(applied):
        assert earlier["after"]["boxes"][0] in later["before"]["boxes"]
    assert applied[-1]["after"]["boxes"][0] == ["focus", "add #2", "+ 2 nodes"]
    # The delegate writes code at each step, `tuned` only at the end.
    assert [step["isLater"] for step in applied] == [fusion == "tuned", False]


@pytest.mark.parametrize("name", ["instance_norm_div", "nested_fusion", "wide_tree_add_mul"])
def test_code_changes_by_one_merge_at_a_time(name):
    listings = Listings()
    merges = [
        step for step in Steps(diagram_of(model_of(name)), listings).steps if "result" in step
    ]

    def operators_in(*codes):
        return {n for _, listing in codes for n in listings.listings[listing][1::2]} - {-1}

    assert len(merges) > 2
    for step in merges:
        assert (operators_in(step["result"]), step["isLater"]) == (
            operators_in(*step["code"]),
            False,
        )


def test_long_drafts_have_limited_room(monkeypatch):
    monkeypatch.setattr(page_steps, "_LONGEST_DRAFT", 8)
    monkeypatch.setattr(page_steps, "_ROOM_FOR_LONG_DRAFTS", 10)
    model = ModelBuilder()
    x = model.input((1, 4, 4, 4))
    for _ in range(12):
        x = model.op("TANH", [x])

    steps = Steps(diagram_of(model.build(x)), Listings()).steps

    merges = [step for step in steps if step["applied"]]
    assert [step["isLater"] for step in (merges[0], merges[-2], merges[-1])] == [False, True, False]
    assert merges[-1]["code"][0][1] is None


def test_a_message_loses_its_folders_but_a_tensor_keeps_its_slashes():
    message = "/home/me/run.sh fails (/tmp/x/out.npz) at '/net/conv/Relu', 1/2 of a/b/c"

    assert without_folders(message) == "run.sh fails (out.npz) at '/net/conv/Relu', 1/2 of a/b/c"


def decoded(address):
    return np.array(Image.open(io.BytesIO(base64.b64decode(address.split(",")[1]))).convert("RGB"))


def test_pictures_find_one_wrong_value_and_mark_nan():
    expected = np.random.default_rng(0).random((2, 64, 64, 5))
    actual = expected.copy()
    actual[1, 33, 7, 4] += 1

    pictures = pictures_of(expected, actual, side=16)
    assert pictures["what"] == "channel 4, batch item 1, shrunk 4 times"
    assert np.argwhere(decoded(pictures["difference"]).any(axis=2)).tolist() == [[8, 1]]

    actual[0, 0, 0, 2] = np.nan
    pictures = pictures_of(expected, actual, side=64)
    assert pictures["notFinite"] == 1
    assert decoded(pictures["actual"])[0, 0].tolist() == [255, 0, 255]


def test_only_maps_are_pictures():
    assert all(map(is_picture, [(1, 8, 8, 32), (8, 8, 3)]))
    assert not any(map(is_picture, [(1, 1, 1, 32), (1, 896, 16), (8, 8), (1, 8, 8, 0)]))


def test_a_report_that_displays_itself_is_still_plain_data():
    report = glfuse.check("max_relu_add")

    assert pickle.loads(pickle.dumps(report)) == report
    assert "_html" not in report.to_dict()

"""A model from PyTorch: its layers' names, and its repeated blocks."""

import re

import pytest
from playwright.sync_api import expect

from glfuse.selftest.builder import ModelBuilder, options
from glfuse.views.graph.repeats import repeats_in
from glfuse.views.layers import own_layer_of
from tests.support.pages import ALONE, TOUR, in_both_browsers


def encoder():
    """Five blocks. From the second on, each has a MEAN that the delegate gets wrong."""
    model = ModelBuilder()
    x = model.input((1, 72, 128, 4))

    def layer(block, name, operator, inputs, shape, table=None):
        scopes = "models.Net", "models.Encoder_encoder", f"models.Block_{block}", f"nn.Layer_{name}"
        output = model.tensor(shape, name="/".join(scopes) + ";")
        model.operator(operator, inputs, [output], table)
        return output

    pooling = options("Pool2D", strideW=1, strideH=1, filterWidth=3, filterHeight=3)
    for block in range(5):
        if block:
            axes, keep = model.constant([1, 2], "int32"), options("Reducer", keepDims=True)
            gate = layer(block, "squeeze", "MEAN", [x, axes], (1, 1, 1, 4), keep)
        else:
            gate = layer(block, "squeeze", "MAX_POOL_2D", [x], x.shape, pooling)
        x = layer(block, "excite", "MUL", [x, gate], x.shape, options("Mul"))
    return model.build(x)


@pytest.fixture(scope="module")
def blocks(page_of, file_of):
    return page_of(file_of(encoder), "--no-run", *ALONE)


@in_both_browsers
def test_it_opens_on_the_first_finding_with_the_other_blocks_folded(visit, blocks):
    page = visit(blocks)

    expect(page.locator(".card.selected")).to_be_in_viewport(ratio=0.99)
    expect(page.locator(".card.selected .layer")).to_have_text("encoder.1.squeeze")
    expect(page.locator("#panel .finding")).to_contain_text("In encoder.1.squeeze")
    drawn = page.locator(".card:not(.away) .layer")
    expect(drawn).to_have_text(["encoder.1.squeeze", "encoder.1.excite"])
    expect(page.locator(".fold .name")).to_have_text(["encoder.0", "encoder.2 to 4"])
    expect(page.locator(".fold", has=page.locator(".sign"))).to_contain_text("3 warnings")

    page.locator(".fold", has_text="2 to 4").click()
    expect(page.locator(".card.selected .layer")).to_have_text("encoder.2.squeeze")
    expect(drawn).to_have_count(10)
    expect(page.locator(".fold").first).to_be_hidden()

    page.go_back()
    expect(drawn).to_have_count(2)


def test_search_finds_a_layer_in_a_folded_block(visit, blocks):
    page = visit(blocks)

    page.locator("#search").fill("encoder.4.squeeze")
    page.keyboard.press("Enter")

    expect(page.locator(".card.selected")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#panel")).to_contain_text("In encoder.4.squeeze")
    page.get_by_role("button", name="Fold repeats").click()
    expect(page.locator(".card.dispatch:not(.away)")).to_have_count(2)
    # Only the output keeps its name in the file, since that is what an application asks for.
    assert not re.search(r"models\.Block_[0-3]|undefined\b|NaN", page.evaluate(TOUR))


@pytest.mark.parametrize(("operator", "layer"), [("FULLY_CONNECTED", "query"), ("ADD", "norm")])
def test_a_layer_keeps_its_name_when_a_normalization_is_merged_into_it(operator, layer):
    merged = "models.Net/nn.LayerNorm_norm;;models.Net/nn.Linear_query;1"

    assert own_layer_of(operator, merged) == layer


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("e.0.a e.0.b e.1.a e.1.b e.2.a e.2.b", {"e": "012"}),
        ("e.0.a e.0.b e.0.bias e.1.a e.1.b e.2.a e.2.b", {"e": "12"}),
        ("e.0.a e.0.b e.2.a e.2.b", {}),  # not in a row
        ("e.0 e.1 e.2", {}),  # the layers of a Sequential
        ("s.0.x s.1.0.a s.1.0.b s.1.1.a s.1.1.b", {"s.1": "01"}),
    ],
)
def test_only_blocks_in_a_row_with_the_same_layers_are_repeats(names, expected):
    repeats = repeats_in(dict(enumerate(names.split())))

    assert {parent: "".join(blocks) for parent, blocks in repeats} == expected

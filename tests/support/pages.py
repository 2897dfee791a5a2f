"""Writing a page, and finding things in it."""

import json
import re

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from glfuse.cli import cli
from tests.support.reported import data_of, model_of

expect.set_options(timeout=20_000)

in_both_browsers = pytest.mark.parametrize("browser_kind", ["chromium", "firefox"])
# For a page of one engine, with no other plan run.
ALONE = "--engine", "gl", "--compare", "delegate", "--runs", "0", "--precision", "fp32"

# Draws every panel that the page has, and returns all the text that they showed.
TOUR = """() => {
  const seen = [];
  const look = (changes) => { update(changes); seen.push(byId("panel").textContent); };
  Object.keys(TABS).forEach((tab) => look({ tab }));
  cards.forEach((_, card) => look({ ...NOTHING, tab: "selection", card }));
  links.forEach((_, link) => look({ ...NOTHING, tab: "selection", link }));
  steps.forEach((_, step) => look({ tab: "steps", step }));
  data.variants.forEach((_, base) => data.variants.forEach((_, variant) => {
    update({ tab: "compare", base, variant });
    byId("panel").querySelectorAll("[aria-expanded]").forEach((button) => button.click());
    look({});
  }));
  Object.keys(overlays).forEach((overlay) => overlays[overlay].available && look({ overlay }));
  return seen.join("\\n");
}"""


def explain(model, folder, *words):
    path = folder / "report.html"
    words = ["explain", str(model), "-o", str(path), "--runs", "1", *words]
    assert CliRunner().invoke(cli, words, catch_exceptions=False).exit_code == 0
    return path


def data_in(page):
    """What its script is told."""
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page.read_text())[1])


def with_inputs(name):
    """The words for a reported model and its sample."""
    return model_of(name), "--inputs", str(data_of(name))


def cells_of(table):
    """The words in each row of its body."""
    return [" ".join(row.split()) for row in table.locator("tbody tr").all_inner_texts()]


def card(page, text):
    return page.locator("#graph .card", has_text=text)


def tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.locator("#panel")

"""Models to look at, and real browsers to look at them with."""

import importlib
import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import glfuse
from glfuse.selftest.builder import ModelBuilder, options
from tests.support.pages import explain, with_inputs
from tests.support.reported import data_of, model_of


@pytest.fixture(scope="session")
def faulty_model(tmp_path_factory):
    """A pad that folds away, a fused ADD, a fork, and a MEAN that the delegate gets wrong."""
    model = ModelBuilder()

    def named(name, operator, inputs, shape=None, table=None):
        output = model.tensor(shape or inputs[0].shape, name=name)
        model.operator(operator, inputs, [output], table)
        return output

    image = model.input((1, 72, 128, 4), name="image")
    border = model.constant([[0, 0], [1, 1], [1, 1], [0, 0]], "int32")
    padded = named("padded", "PAD", [image, border], (1, 74, 130, 4))
    weights = model.constant(np.random.default_rng(0).uniform(0, 0.1, (4, 3, 3, 4)))
    window = options("Conv2D", padding=1, strideW=1, strideH=1)
    bias = model.constant(np.zeros(4))
    features = named("features", "CONV_2D", [padded, weights, bias], image.shape, window)
    gate = named("gate", "LOGISTIC", [model.input(image.shape, name="mask")])
    mixed = named("mixed", "ADD", [features, gate], table=options("Add"))
    axes, keep = model.constant([1, 2], "int32"), options("Reducer", keepDims=True)
    squeezed = named("squeezed", "MEAN", [mixed, axes], (1, 1, 1, 4), keep)
    bent = named("bent", "TANH", [mixed])
    scaled = named("scaled", "MUL", [mixed, squeezed], table=options("Mul"))
    result = named("result", "SUB", [scaled, bent], table=options("Sub"))
    path = tmp_path_factory.mktemp("models") / "faulty.tflite"
    path.write_bytes(model.build(result))
    return path


@pytest.fixture(scope="session")
def awkward_names():
    return [
        "</script><script>window.ran = 1</script>",
        "\"><img src=x onerror='window.ran = 1'> &amp; \\N\\",
        "Größe 卷积 שלום [bold]x[/bold]",
        "bell\x07 \x1b[31m\n}*/ $x$ <!--",
    ]


@pytest.fixture(scope="session")
def awkward_graph(awkward_names, tmp_path_factory):
    """A shader graph that has those names for its tensors, and for its nodes too."""
    a, b, c, d = (json.dumps(name, ensure_ascii=False) for name in awkward_names)
    nodes = [
        (b, [a], b, "value_0 = abs(value_0);"),
        (c, [b], c, "value_0 = max(value_0, 0.5);"),
        (d, [b], d, "value_0 = -value_0;"),
        (a, [c, '"other"'], '"sum"', "value_0 += value_1;"),
    ]
    text = (
        f'format = 1\noutputs = ["sum", {d}]\n[inputs]\n{a} = [1, 4, 4, 4]\nother = [1, 4, 4, 4]\n'
    )
    for label, inputs, output, source in nodes:
        text += f"[[node]]\nlabel = {label}\ninputs = [{', '.join(inputs)}]\n"
        text += f'outputs = [{output}]\nsource = "{source}"\n'
    path = tmp_path_factory.mktemp("models") / "<b>&'awkward.toml"
    path.write_text(text, encoding="utf-8")
    return path


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The first tests all go to one worker, so only that one starts browsers and writes pages."""
    items.sort(key=lambda item: item.path.parent != Path(__file__).parent)


class Window:
    """One tab, for many tests. It notes every console message, script error and request."""

    def __init__(self, browser):
        self.complaints, self._visited = [], []
        context = browser.new_context(offline=True)
        context.on("request", self._note_request)
        context.on("console", lambda message: self.complaints.append(message.text))
        context.on("weberror", lambda failure: self.complaints.append(failure.error.stack))
        self._page = context.new_page()

    def _note_request(self, request):
        address = request.url.partition("#")[0]
        if not address.startswith("data:") and address not in self._visited:
            self.complaints.append(f"request for {request.url}")

    def open(self, path, fragment="", width=1280):
        # Without a query of its own, a page that is open already would not be loaded anew.
        self._visited.append(address := f"{path.as_uri()}?{len(self._visited)}")
        if self._page.viewport_size != (size := {"width": width, "height": 800}):
            self._page.set_viewport_size(size)
        self._page.goto(f"{address}#{fragment}", timeout=120_000)
        assert self.complaints == []
        return self._page


@pytest.fixture(scope="package")
def window_of():
    """It ends with this package, since Playwright's event loop would block any other."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "scripts")
        browser = importlib.import_module("browser")

    @cache
    def launched(kind):
        executable = browser.find(kind)
        assert executable, f"there is no {kind} here; scripts/test installs it"
        channel = browser.channel_of(kind, executable)
        return Window(playwright[kind].launch(executable_path=executable, channel=channel))

    with sync_playwright() as playwright:
        yield launched


@pytest.fixture
def browser_kind():
    """Tests that are marked `in_both_browsers` override it."""
    return os.environ.get("GLFUSE_BROWSER", "chromium")


@pytest.fixture
def visit(window_of, browser_kind):
    """Opens a page from disk. Any complaint of the browser fails the test."""
    window = window_of(browser_kind)
    window.complaints.clear()
    yield window.open
    assert window.complaints == []


@pytest.fixture(scope="package")
def page_of(tmp_path_factory):
    """Writes the page of a model, once for each set of options."""
    return cache(lambda model, *words: explain(model, tmp_path_factory.mktemp("page"), *words))


@pytest.fixture(scope="package")
def lost_output_repair():
    name = "output_feeds_relu"
    return glfuse.fix(model_of(name), inputs=data_of(name))


@pytest.fixture(scope="package")
def lost_output(lost_output_repair, tmp_path_factory):
    """The page of a model and its repair, on every engine."""
    folder = tmp_path_factory.mktemp("lost")
    (fixed := folder / "mended.tflite").write_bytes(lost_output_repair.content)
    model, *inputs = with_inputs("output_feeds_relu")
    return explain(model, folder, *inputs, "--fixed", str(fixed))


@pytest.fixture(scope="package")
def file_of(tmp_path_factory):
    """Saves the model that a function builds, once."""

    @cache
    def saved(build):
        path = tmp_path_factory.mktemp("models") / f"{build.__name__}.tflite"
        path.write_bytes(build())
        return path

    return saved

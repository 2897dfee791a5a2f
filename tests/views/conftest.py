"""Models to look at, and a real browser to look at them with."""

import importlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from glfuse.selftest.builder import ModelBuilder, options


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


@pytest.fixture(scope="module")
def browser():
    """Chromium; or with GLFUSE_BROWSER=firefox the system's Firefox, through WebDriver BiDi."""
    if os.environ.get("GLFUSE_BROWSER") == "firefox":
        executable = shutil.which("firefox") or shutil.which("firefox-esr")
        kind, channel = "firefox", "moz-firefox"
        assert executable, "there is no Firefox on the PATH"
    else:
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(Path(__file__).parents[2] / "scripts")
            executable = importlib.import_module("browser").find()
        kind, channel = "chromium", None
        assert executable, "there is no Chromium here; scripts/test installs it"
    with sync_playwright() as playwright:
        yield playwright[kind].launch(executable_path=executable, channel=channel)


@pytest.fixture
def visit(browser):
    """Opens a page from disk. Any console message, script error or request fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, offline=True)
    complaints, visited = [], set()

    def note_request(request):
        if not request.url.startswith("data:") and request.url.partition("#")[0] not in visited:
            complaints.append(f"request for {request.url}")

    context.on("request", note_request)
    context.on("console", lambda message: complaints.append(message.text))
    context.on("weberror", lambda failure: complaints.append(failure.error.stack))

    def open_page(path, fragment=""):
        visited.add(path.as_uri())
        page = context.new_page()
        page.goto(f"{path.as_uri()}#{fragment}", timeout=120_000)
        assert complaints == []
        return page

    yield open_page
    context.close()
    assert complaints == []

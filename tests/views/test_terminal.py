"""`glfuse fuse`: its table, `--why`, and its exports; and the files that `explain` writes."""

import json
import re
from xml.etree import ElementTree

import pygraphviz
import pytest
from rich.cells import cell_len

from glfuse.base.text import printable
from glfuse.selftest.builder import ModelBuilder


def test_the_table_fits_80_columns_whatever_the_labels(glfuse_cli, faulty_model, tmp_path):
    model = ModelBuilder()
    x, y = model.input((1, 256, 256, 64)), model.input((1, 256, 256, 64))
    for _ in range(30):
        x, y = model.op("HARD_SWISH", [x]), model.op("LOGISTIC", [y])
    (tmp_path / "chains.tflite").write_bytes(model.build(x, y))

    for path in (faulty_model, tmp_path / "chains.tflite"):
        printed = glfuse_cli("fuse", path).stdout
        assert max(map(cell_len, printed.splitlines())) <= 80
        assert "\x1b" not in printed
    assert "60 operators became 2 dispatches" in printed
    assert "256x256x16" in printed


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_styles_unless_no_color_is_set(glfuse_cli, monkeypatch, no_color):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)

    assert ("\x1b[" in glfuse_cli("fuse", "max_relu_add").stdout) == (not no_color)


@pytest.mark.parametrize("name", ["3", "#3", "add", "mixed"])
def test_why_tells_what_an_operator_became(glfuse_cli, faulty_model, name):
    printed = " ".join(glfuse_cli("fuse", faulty_model, "--why", name).stdout.split())

    assert "It is in dispatch 0, add(sigmoid,convolution_2d)" in printed
    assert "not fused (multiple_consumers): 'mixed' is also read by mean #4, mul #6" in printed
    assert "auto_input (applied): sigmoid #2 computes input 0 of add #3" in printed


def test_why_as_json(glfuse_cli, faulty_model):
    answer = json.loads(glfuse_cli("fuse", faulty_model, "--why", "PAD", "--json").stdout)

    assert [dispatch["number"] for dispatch in answer["dispatches"]] == [0]
    assert answer["decisions"][0]["pass"] == "merge_pad"


def test_why_names_what_it_could_not_find(glfuse_cli, faulty_model):
    done = glfuse_cli("fuse", faulty_model, "--why", "mixd")

    assert done.returncode == 2
    assert "such as 'mixed'" in done.stderr


def test_names_stay_text_in_the_terminal(glfuse_cli, awkward_graph, awkward_names):
    printed = glfuse_cli("fuse", awkward_graph).stdout
    printed += "".join(glfuse_cli("fuse", awkward_graph, "--why", n).stdout for n in range(4))

    assert all(line.isprintable() for line in printed.split("\n"))
    assert awkward_names[2] in printed


def test_names_stay_text_in_dot_svg_and_glsl(glfuse_cli, awkward_graph, awkward_names, tmp_path):
    dot, svg = tmp_path / "plan.dot", tmp_path / "plan.svg"
    glfuse_cli("fuse", awkward_graph, "--export", dot, "--export", svg, "--shaders", tmp_path)

    graph = pygraphviz.AGraph(string=dot.read_text(encoding="utf-8"))
    assert (len(graph.nodes()), len(graph.edges())) == (7, 6)
    for drawing in (graph.draw(format="svg", prog="dot"), svg.read_bytes()):
        root = ElementTree.fromstring(drawing)
        assert not [element for element in root.iter() if re.search("script|img", element.tag)]
        assert awkward_names[2] in "".join(root.itertext())
    texts = [*ElementTree.parse(svg).getroot().itertext()]
    assert all(printable(name).replace("\n", "\\n") in texts for name in awkward_names)
    shaders = "".join(path.read_text() for path in tmp_path.glob("*.glsl"))
    assert re.search(r"//FUSED</script>.*\[/bold\]\)\n", shaders)
    assert shaders.isascii()


def test_model_explorer_gets_each_operators_dispatch(glfuse_cli, faulty_model, tmp_path):
    glfuse_cli("fuse", faulty_model, "--export", tmp_path / "nodes.json")

    results = json.loads((tmp_path / "nodes.json").read_text())["results"]
    values = [results[name]["value"] for name in ("padded", "gate", "mixed", "squeezed")]
    assert values == [0, 0, 0, 1]
    assert results["gate"]["bgColor"] != results["squeezed"]["bgColor"]


def test_a_bad_destination_is_refused_and_nothing_is_lost(glfuse_cli, faulty_model, tmp_path):
    content = faulty_model.read_bytes()
    attempts = {
        "must end in .dot, .svg or .json": ("fuse", "--export", tmp_path / "plan.png"),
        "is an input": ("explain", "-o", faulty_model),
        "cannot write": ("explain", "-o", tmp_path / "no" / "report.html"),
    }
    for message, (command, *words) in attempts.items():
        done = glfuse_cli(command, faulty_model, *words)
        assert (done.returncode, message in done.stderr) == (2, True)
    assert faulty_model.read_bytes() == content
    assert not list(tmp_path.iterdir())

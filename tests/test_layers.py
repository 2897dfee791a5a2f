"""Imports run one way, as docs/internals/architecture.md orders them. Names are plain."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import networkx as nx
import pytest

from glfuse.base.choices import ENGINES
from glfuse.faults import FAULTS

ROOT = Path(__file__).parent.parent
ARCHITECTURE = ROOT / "docs" / "internals" / "architecture.md"
PACKAGES = re.findall(r"^\| `(\w+)` \|", ARCHITECTURE.read_text(), re.M)


def nodes_in(*folders):
    """Every node of the syntax of every Python file there, with the file's path from the root."""
    for folder in folders:
        for path in sorted((ROOT / folder).rglob("*.py")):
            relative = path.relative_to(ROOT)
            for node in ast.walk(ast.parse(path.read_text())):
                yield relative, node


def module_of(path):
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


def import_graph():
    """Counts imports inside functions and under TYPE_CHECKING, but not those of parent packages."""
    modules = {module_of(path.relative_to(ROOT)) for path in (ROOT / "glfuse").rglob("*.py")}
    graph = nx.DiGraph()
    for path, node in nodes_in("glfuse"):
        if isinstance(node, ast.Import):
            imported = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module_of(path.parent))
            members = (f"{source}.{alias.name}" for alias in node.names)
            imported = [member if member in modules else source for member in members]
        else:
            continue
        graph.add_edges_from((module_of(path), name) for name in imported if name in modules)
    return graph


def names_in(node):
    """The names of variables, parameters, attributes and definitions in this one node."""
    return [getattr(node, field, None) for field in ("id", "arg", "attr", "name", "asname")]


def imported_by(package):
    for path in (ROOT / "glfuse" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield node.module
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


def test_the_table_lists_every_package():
    assert sorted(PACKAGES) == sorted(p.parent.name for p in ROOT.glob("glfuse/*/__init__.py"))


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_those_above_it(package):
    modules = set(imported_by(package))
    later = PACKAGES[PACKAGES.index(package) + 1 :]
    if package not in ("testing", "cli"):
        later += ["api", "program", "request"]
    assert {name.split(".")[1] for name in modules if name.startswith("glfuse.")}.isdisjoint(later)
    assert ("moderngl" in modules) == (package == "runtime")


def test_no_modules_import_each_other_in_a_circle():
    graph = import_graph()
    tangles = (graph.subgraph(modules) for modules in nx.strongly_connected_components(graph))
    assert [nx.find_cycle(tangle) for tangle in tangles if tangle.edges] == []


def test_nothing_is_called_own():
    nodes = nodes_in("glfuse", "benchmarks", "scripts", "tests")
    assert [f"{path}:{node.lineno}" for path, node in nodes if "own" in names_in(node)] == []


@pytest.mark.parametrize("name", ["Site", "Trial"])
def test_a_reserved_name_belongs_to_one_class(name):
    classes = ((path, node) for path, node in nodes_in("glfuse") if isinstance(node, ast.ClassDef))
    paths = [str(path) for path, node in classes if node.name == name]
    assert len(paths) <= 1, paths


def test_only_the_choices_spell_the_name_of_an_engine():
    spelt = [
        (path.as_posix(), node.value)
        for path, node in nodes_in("glfuse")
        if isinstance(node, ast.Constant) and node.value in ENGINES
    ]
    assert spelt == [
        *(("glfuse/base/choices.py", name) for name in ENGINES),
        ("glfuse/testing/project.py", "drift"),  # a setting: how far outputs may leave a baseline
    ]


def test_what_is_particular_to_llvmpipe_lies_behind_the_driver():
    sources = (path for path in (ROOT / "glfuse").rglob("*.py") if "llvmpipe" not in path.parts)
    assert [path.name for path in sources if "llvmpipe" in path.read_text()] == ["opening.py"]


def test_no_code_outside_its_record_spells_a_fault():
    for path in (ROOT / "glfuse").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        spelt = {node.value for node in nodes if isinstance(node, ast.Constant)} & FAULTS.keys()
        # A pass's reason for a refusal can have the name of the fault that it resembles.
        assert "faults" in path.parts or spelt <= {"duplicate_input", "output_fused_away"}, path

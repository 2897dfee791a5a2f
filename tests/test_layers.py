"""Imports run one way, in the order of the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest

from glfuse.faults import FAULTS

ROOT = Path(__file__).parent.parent
PACKAGES = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "architecture.md").read_text(), re.M)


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


def test_what_is_particular_to_llvmpipe_lies_behind_the_driver():
    sources = (path for path in (ROOT / "glfuse").rglob("*.py") if "llvmpipe" not in path.parts)
    assert [path.name for path in sources if "llvmpipe" in path.read_text()] == ["opening.py"]


def test_no_code_outside_its_record_spells_a_fault():
    for path in (ROOT / "glfuse").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        spelt = {node.value for node in nodes if isinstance(node, ast.Constant)} & FAULTS.keys()
        # A pass's reason for a refusal can have the name of the fault that it resembles.
        assert "faults" in path.parts or spelt <= {"duplicate_input", "output_fused_away"}, path

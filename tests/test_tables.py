"""The manual's tables follow the code. If not, run the script that writes them."""

import re

import pytest

from glfuse.faults import FAULTS
from glfuse.rewriting.rules import has_repair
from scripts import fault_table, operator_table


@pytest.mark.parametrize("script", [fault_table, operator_table], ids=lambda s: s.__name__)
def test_the_page_is_current(script):
    assert script.PAGE.read_text(encoding="utf-8") == script.page()


def test_each_fault_is_listed_once():
    listed = re.findall(r"^\| \[`(\w+)`\]", fault_table.PAGE.read_text(encoding="utf-8"), re.M)
    assert sorted(listed) == sorted(FAULTS)


def test_each_fault_has_a_section_that_names_a_repair_if_it_has_one():
    text = (fault_table.PAGE.parent / "internals" / "faults.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^##|\Z)", text, re.M | re.S))
    repaired = {code: "**Repair" in section for code, section in sections.items()}
    assert repaired == {code: has_repair(fault) for code, fault in FAULTS.items()}

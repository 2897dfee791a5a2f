"""Writes the tables of the engines' faults in docs/faults.md from their records.

Run it as `python -m scripts.fault_table`.
"""

import re
from pathlib import Path

from glfuse.base.choices import EMULATED_ENGINES
from glfuse.base.files import replacing
from glfuse.faults import FAULTS
from glfuse.ir.fault import Detection, Fault
from glfuse.rewriting.rules import has_repair

PAGE = Path(__file__).parents[1] / "docs" / "faults.md"

_TABLE = re.compile(r"(<!-- scripts.fault_table: (\w+) -->\n).*?(?=<!-- end -->)", re.DOTALL)
_HEAD = "| code | engines | what happens | remedy |\n|---|---|---|---|\n"


def _needs_a_run(fault: Fault) -> bool:
    is_emulated = not set(EMULATED_ENGINES).isdisjoint(fault.engines)
    return fault.is_rare or not is_emulated or fault.detection is not Detection.PLAN


def _row(fault: Fault) -> str:
    link = f"[`{fault.code}`](internals/faults.md#{fault.code}){'†' * _needs_a_run(fault)}"
    return f"| {link} | {', '.join(fault.engines)} | {fault.summary} | {fault.remedy} |\n"


def _table(match: re.Match[str]) -> str:
    marker, group = match.groups()
    faults = [fault for _, fault in sorted(FAULTS.items()) if fault.engines]
    rows = [_row(fault) for fault in faults if has_repair(fault) == (group == "repaired")]
    return marker + _HEAD + "".join(rows)


def page() -> str:
    return _TABLE.sub(_table, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    text = page()
    with replacing(PAGE) as file:
        file.write(text.encode())

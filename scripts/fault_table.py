"""Writes the table at the head of docs/faults.md from the faults' records.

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

_TABLE = re.compile(r"(?<=<!-- scripts.fault_table -->\n).*?(?=<!-- end -->)", re.DOTALL)
_SEEN_BY = {
    Detection.PLAN: "`fuse`",
    Detection.RUN: "`check`",
    Detection.FP16_RUN: "`check` in fp16",
}


def _row(fault: Fault) -> str:
    repairs = "yes" if has_repair(fault) else "no"
    link = f"[`{fault.code}`](#{fault.code})"
    engines = ", ".join(fault.engines) or "any"
    is_planned = not (fault.is_rare or set(EMULATED_ENGINES).isdisjoint(fault.engines))
    seen_by = _SEEN_BY[fault.detection] if is_planned else "`check`"
    return f"| {link} | {fault.summary} | {engines} | {seen_by} | {repairs} |\n"


def page() -> str:
    head = "| code | what happens | engine | shown by | `fix` repairs it |\n|---|---|---|---|---|\n"
    table = head + "".join(_row(FAULTS[code]) for code in sorted(FAULTS))
    return _TABLE.sub(lambda _: table, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    text = page()
    with replacing(PAGE) as file:
        file.write(text.encode())

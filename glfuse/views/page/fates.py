"""What the check of the repaired file shows of each finding of the original."""

from collections import Counter
from collections.abc import Hashable
from typing import Literal

from glfuse.checking.report import Finding
from glfuse.faults.unexplained import REFERENCE_MISMATCH
from glfuse.views.page.overview import Overview

Fate = Literal["left", "warning", "somewhere", "not asked", "not run", "other", "gone"]


class Fates:
    def __init__(self, before: Overview, after: Overview) -> None:
        self._after = after
        self._struck = set(before.findings)
        self._old = Counter(map(_place_of, (*before.findings, *before.warnings)))
        self._new = Counter(map(_place_of, listed := (*after.findings, *after.warnings)))
        self._striking = set(map(_place_of, after.findings))
        # These may be any of the original's: `fix` renames some tensors, and a name may repeat.
        self._unmatched = {
            _kind_of(found)
            for found in listed
            if self._new[_place_of(found)] != self._old[_place_of(found)]
        }

    def of(self, finding: Finding) -> Fate:
        place = _place_of(finding)
        if self._new[place] >= self._old[place]:
            is_milder = finding in self._struck and place not in self._striking
            return "warning" if is_milder else "left"
        if _kind_of(finding) in self._unmatched:
            return "somewhere"
        if finding.code == REFERENCE_MISMATCH.code:
            return "gone" if self._after.has_asked_litert else "not asked"
        if not self._was_run(finding):
            return "not run"
        return (
            "other" if any(_may_hide(other, finding) for other in self._after.findings) else "gone"
        )

    def _was_run(self, finding: Finding) -> bool:
        """An engine that computes nothing cannot show that a fault has gone."""
        rows = [
            row
            for row in self._after.rows
            if finding.engine in (None, row.engine) and finding.precision in (None, row.precision)
        ]
        # One that was not asked for has no row, and is known only for stopping the others.
        rows = [row for row in rows if row.signature == finding.signature] or rows
        return any(row.partition and row.partition.starts and not row.why_not_run for row in rows)


def _kind_of(finding: Finding) -> Hashable:
    return finding.code, finding.engine, finding.signature


def _place_of(finding: Finding) -> Hashable:
    """`fix` renumbers operators, so a place goes by its tensor."""
    return _kind_of(finding), finding.operator_name, finding.tensor


def _may_hide(other: Finding, finding: Finding) -> bool:
    """The same wrong output can come back under another code."""
    is_same_run = (other.engine, other.signature) == (finding.engine, finding.signature)
    is_same_run &= other.precision in (None, finding.precision)
    return is_same_run and all(found.blocks in (None, "stops") for found in (other, finding))

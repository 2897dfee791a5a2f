"""What a test can demand of a checked model."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from glfuse.base.errors import InputError
from glfuse.base.text import printable
from glfuse.checking.check import Checked
from glfuse.checking.report import Report
from glfuse.faults import require_codes
from glfuse.importers import ModelFile, ModelSource
from glfuse.reference.compare import Tolerance
from glfuse.regression import baseline
from glfuse.regression.snapshot import Snapshot, differences
from glfuse.request import Request
from glfuse.testing.failure import CheckFailed
from glfuse.views.page import page_of_check
from glfuse.views.summaries import explanation

_UPDATE = "If that is intended, run pytest with --glfuse-update."


@dataclass(frozen=True)
class Guarded:
    file: ModelFile
    checked: Checked
    report: Report  # with the accepted findings as warnings

    @classmethod
    def of(
        cls,
        model: ModelSource,
        fusion: str | None = None,
        accept: Iterable[str] = (),
        **options: Any,
    ) -> "Guarded":
        codes = require_codes([accept] if isinstance(accept, str) else accept)
        request = Request(fusion, **options)
        checked = request.check(file := request.open(model))
        return cls(file, checked, checked.report.accepting(codes))

    @property
    def parts(self) -> list["Guarded"]:
        """One for each engine and signature that ran."""
        parts = (Guarded(self.file, part, part.report) for part in self.checked.parts)
        return [part for part in parts if not part.report.why_not_run] or [self]

    def _failure(self, *lines: str) -> CheckFailed:
        return CheckFailed(
            printable("\n".join(lines)), lambda: page_of_check(self.file, self.checked)
        )

    def assert_equivalent(self) -> None:
        __tracebackhide__ = True
        if not self.report.ok:
            heading = f"{self.file.name} fails glfuse's check:"
            raise self._failure(heading, explanation(self.report))

    def assert_as_before(self, path: Path, drift: Tolerance, update: bool) -> None:
        """An update leaves a baseline that still holds alone, so rounding makes no commits."""
        __tracebackhide__ = True
        now = Snapshot.of(self.checked, portable=True)
        if not update and not path.exists():
            raise CheckFailed(
                f"there is no baseline {path}; run pytest with --glfuse-update to write it"
            )
        try:
            before = baseline.load(path)
        except InputError:
            if not update:
                raise
            before = None
        if before and now.is_portable and not before.is_portable:
            before = None if update else self._made_portable(before, now, path)
        lines = before and differences(before, now, drift, self.report.precision)
        if update and (lines or before is None):
            baseline.store(path, now)
        elif lines:
            raise self._failure(f"{self.file.name} has changed since {path}:", *lines, _UPDATE)

    def _made_portable(self, before: Snapshot, now: Snapshot, path: Path) -> Snapshot:
        """One machine's dispatches can differ by its cores alone, which is no failure."""
        if before.dispatches != Snapshot.of(self.checked).dispatches:
            warnings.warn(
                f"{path} holds one machine's dispatches, which differ here, so only outputs and "
                "findings were compared; run pytest with --glfuse-update",
                stacklevel=1,
            )
        return replace(before, dispatches=now.dispatches)

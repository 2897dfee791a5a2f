"""For users' own tests. docs/ci.md describes this and the pytest plugin."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glfuse.checking.report import Report
    from glfuse.importers import ModelSource

__all__ = ["assert_equivalent"]


def assert_equivalent(
    model: "ModelSource", fusion: str | None = None, *, accept: Iterable[str] = (), **options: Any
) -> "Report":
    """Assert that an engine computes what the reference does.

    It takes the keywords of `glfuse.check`. The findings in `accept` do not count: a code, that
    and an operator as in "unsupported:GATHER" or "unsupported:12", or "unsupported:cpu".
    """
    from glfuse.testing.assertions import Guarded  # pytest imports this package at every start

    __tracebackhide__ = True
    guarded = Guarded.of(model, fusion, accept=accept, **options)
    guarded.assert_equivalent()
    return guarded.report

"""The verdict on a driver, so that no model is blamed for what the driver gets wrong."""

from collections.abc import Sequence
from functools import cache

from glfuse.base.errors import GLError
from glfuse.base.text import counted
from glfuse.runtime.context import Context
from glfuse.selftest import selection
from glfuse.selftest.case_runs import Result, run_cases

OTHER_RENDERER = (
    "Choose another with `--renderer`, such as `--renderer software`; `glfuse doctor` lists them."
)

_MOST_NAMED = 3


@cache
def quick_results(context: Context) -> tuple[Result, ...]:
    """Run once for each context."""
    return tuple(run_cases(context, selection.QUICK))


def require_right(context: Context) -> None:
    if complaint := complaint_about(context.renderer.name, quick_results(context)):
        raise GLError(f"{complaint}\nSo its results say nothing of this model. {OTHER_RENDERER}")


def complaint_about(renderer: str, results: Sequence[Result]) -> str | None:
    failed = [result for result in results if result.status == "failed"]
    if not failed:
        return None
    runs = counted(sum(result.status != "not run" for result in results), "run")
    lines = [
        f"the driver of {renderer} is at fault: "
        f"it fails {len(failed):,} of {runs} of operator cases with known answers:",
        *(f"  {result}" for result in failed[:_MOST_NAMED]),
    ]
    if rest := failed[_MOST_NAMED:]:
        lines.append(f"  and {len(rest):,} more")
    return "\n".join(lines)

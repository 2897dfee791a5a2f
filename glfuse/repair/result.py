"""What `fix` did, as plain data."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from glfuse.checking.report import Finding
from glfuse.engines.partition import Partition

NO_START = "does not start"


@dataclass(frozen=True)
class Change:
    code: str
    operator: int | None  # in the user's file; None for a change of an output
    name: str  # of that operator or output
    description: str
    dispatches: int  # how many more there are for it
    condition: str | None = None  # under which the results are the same; None if they always are
    signature: str | None = None
    is_fitted: bool = False  # in fp16, it suits only inputs of about the samples' size


@dataclass(frozen=True)
class Unrepaired(Finding):
    why_left: str = ""  # why `fix` did not repair it


@dataclass(frozen=True)
class Standing:
    """How one version of the model fares on one engine, at one precision."""

    verdict: str
    on_gpu: int | None = None
    on_cpu: int | None = None
    cost: int | None = None  # the target's estimate of the work

    @property
    def is_right(self) -> bool:
        return self.verdict.endswith("right")


@dataclass(frozen=True)
class VerdictRow:
    engine: str
    precision: str
    signature: str | None
    before: Standing
    after: Standing


@dataclass(frozen=True)
class Repair:
    """Each pair is of the model before and after."""

    content: bytes = field(repr=False)
    changes: tuple[Change, ...]
    unrepaired: tuple[Unrepaired, ...]
    warnings: tuple[Finding, ...]  # that are left
    verdicts: tuple[VerdictRow, ...]
    dispatches: tuple[int, int]  # of the GL delegate; 0 if it was left out
    verified_on: str
    cpu_error: float
    run_on: tuple[str, ...]  # the engines that checked the result
    not_run: dict[str, str]  # those that it was only repaired for, and why
    fp16_ok: bool | None
    multiply_adds: tuple[int, int]
    bytes_moved: tuple[int, int]  # in fp32, with nothing fused
    file_bytes: tuple[int, int]
    partition: Partition  # of the new model, on the first engine that has a finding
    notes: tuple[str, ...]
    is_usable: bool  # false if all that `content` holds is the same failing model

    def to_dict(self) -> dict[str, Any]:
        """All but the content, ready for `json.dumps`."""
        return {name: value for name, value in asdict(self).items() if name != "content"}


def dispatches_added(
    before: Iterable[int], after: Iterable[int], sites: Sequence[int]
) -> list[int]:
    """For each site of a change. All are positions; a dispatch counts for the nearest site."""
    added, growth = [0] * len(sites), Counter(after)
    growth.subtract(before)
    order = sorted(range(len(sites)), key=sites.__getitem__)
    for position, count in growth.items() if sites else ():
        place = bisect_left(order, position, key=sites.__getitem__)
        neighbours = order[max(place - 1, 0) : place + 1]
        added[min(neighbours, key=lambda near: abs(sites[near] - position))] += count
    return added

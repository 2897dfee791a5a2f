"""What keeps a model off the GPU, grouped by operator and reason."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from glfuse.checking.finding import Blocking, Finding
from glfuse.ir.fault import Effect, Hazard


@dataclass(frozen=True)
class Blocker:
    blocks: Blocking
    name: str  # of the operators
    reason: str
    code: str
    engine: str | None  # only where a report covers several
    signature: str | None
    operators: tuple[int, ...]


def blocking_of(hazard: Hazard) -> Blocking | None:
    if hazard.effect is Effect.LEFT_TO_CPU:
        return "would_stop" if hazard.would_stop else "on_cpu"
    return "stops" if hazard.effect in (Effect.NO_START, Effect.FAILED) else None


def blockers_of(findings: Iterable[Finding]) -> tuple[Blocker, ...]:
    """The worst kind comes first, and within a kind the most frequent."""
    groups: dict[tuple[Blocking, str, str, str, str | None, str | None], set[int]]
    groups = defaultdict(set)
    for found in findings:
        if found.blocks and found.operator is not None:
            place = found.engine, found.signature
            key = found.blocks, found.operator_name, found.reason, found.code, *place
            groups[key].add(found.operator)

    def order(blocker: Blocker) -> tuple[int, ...]:
        return get_args(Blocking).index(blocker.blocks), -len(blocker.operators), *blocker.operators

    blockers = (Blocker(*key, tuple(sorted(operators))) for key, operators in groups.items())
    return tuple(sorted(blockers, key=order))

"""What a plan depends on besides its model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# Two switches that name no pass.
KEEP_FP32 = "fp16"  # switched off for an operator, it keeps that operator in fp32
RELAY = "relay"


@dataclass(frozen=True)
class PlanOptions:
    fusion: str = "tuned"
    device: str = "generic"
    precision: str = "fp32"
    switched_off: frozenset[str] = frozenset()  # passes, or single decisions: `inline:12`
    # Asked last, with a sort's node and k, whether a TopK should take the sort's place.
    topk_pays: Callable[[Any, int], bool] | None = field(default=None, compare=False)

    @property
    def fp16(self) -> bool:
        return self.precision == "fp16"

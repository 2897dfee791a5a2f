"""What a plan depends on besides its model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from glfuse.base.choices import GL_ENGINE, MIXED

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
    engine: str = GL_ENGINE  # that is emulated, if the fusion is the delegate's

    @property
    def fp16(self) -> bool:
        """Whether tensors are halves."""
        return self.precision in ("fp16", MIXED)

    @property
    def sums_in_halves(self) -> bool:
        return self.precision == "fp16"

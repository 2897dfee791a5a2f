"""What a plan depends on besides its model."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from glfuse.base.errors import InputError
from glfuse.delegate.devices import DEVICES

FUSIONS = ("none", "delegate", "tuned")
PRECISIONS = ("fp32", "fp16")
DEVICE_NAMES = tuple(DEVICES)
PASSES = {
    "delegate": (
        "unwrap_landmarks",
        "drop_no_op",
        "concat_to_pad",
        "to_fully_connected",
        "merge_pad",
        "fold_constant",
        "inline",
        "in_place",
        "auto_input",
    ),
    "tuned": (
        "topk_rewrite",
        "rng_decompose",
        "drop_unused",
        "fold_pad",
        "swap_resize",
        "separable",
        "epilogue",
        "recompute",
        "relay",
    ),
}
KEEP_FP32 = "fp16"  # switched off for an operator, it keeps that operator in fp32


@dataclass(frozen=True)
class PlanOptions:
    fusion: str = "tuned"
    device: str = "generic"
    precision: str = "fp32"
    switched_off: frozenset[str] = frozenset()  # passes, or single decisions: `inline:12`
    # Asked last, with a sort's node and k, whether a TopK should take the sort's place.
    topk_pays: Callable[[Any, int], bool] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        _require_one_of("fusion", self.fusion, FUSIONS)
        _require_one_of("device", self.device, DEVICE_NAMES)
        _require_one_of("precision", self.precision, PRECISIONS)
        for switch in self.switched_off:
            name, colon, position = switch.partition(":")
            _require_one_of("a pass", name, (*PASSES["delegate"], *PASSES["tuned"], KEEP_FP32))
            if colon and not position.isdecimal():
                raise InputError(f"a decision is named like {name}:12, not {switch!r}")

    @property
    def fp16(self) -> bool:
        return self.precision == "fp16"


def _require_one_of(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{what} must be one of {', '.join(choices)}, not {value!r}")

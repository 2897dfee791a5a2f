"""How pictures and sound become a model's numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glfuse.base.choices import PIXEL_RANGES
from glfuse.base.errors import require
from glfuse.ir.layout import Array

_WHITE = 255


@dataclass(frozen=True)
class Encoding:
    """Pixels are scaled to their range, and then less the mean and over the deviation."""

    pixel_range: str = "0,1"
    mean: Sequence[float] = ()  # one, or one for each channel
    std: Sequence[float] = ()
    sample_rate: int | None = None

    def __post_init__(self) -> None:
        choices = " or ".join(PIXEL_RANGES)
        complaint = f"the range must be one of {choices}, not {self.pixel_range!r}"
        require(self.pixel_range in PIXEL_RANGES, complaint)
        require(all(map(math.isfinite, self.mean)), "each mean must be a finite number")
        require(all(0 < x < math.inf for x in self.std), "each deviation must be above 0")
        require(self.sample_rate is None or self.sample_rate > 0, "a sample rate must be above 0")

    @property
    def normalizes(self) -> bool:
        return bool(len(self.mean) or len(self.std))

    def __str__(self) -> str:
        return f"[{self.pixel_range}]" + ", less its mean and over its deviation" * self.normalizes

    def require_channels(self, channels: int) -> None:
        for flag, numbers in (("--mean", self.mean), ("--std", self.std)):
            complaint = f"{flag} has {len(numbers)} numbers, for a picture of {channels} channels"
            require(len(numbers) in (0, 1, channels), complaint)

    def values_of(self, pixels: Array) -> Array:
        """They go from 0 to 255, with the channels last."""
        low, high = PIXEL_RANGES[self.pixel_range]
        scaled = pixels * ((high - low) / _WHITE) + low
        return np.asarray((scaled - (list(self.mean) or 0)) / np.array(list(self.std) or 1))

    @property
    def ends(self) -> tuple[float, float]:
        """The least value of black, and the largest of white."""
        black, white = (self.values_of(np.array([shade])) for shade in (0, _WHITE))
        return float(black.min()), float(white.max())

"""The one rule for "right", whatever the engine, the precision and the caller.

A value is right if rounding can have moved it that far, and it is within the tolerance: a share
of its scale. A value beyond that is wrong, unless an excuse explains that very value.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glfuse.checking.spread import Moves, Spread
from glfuse.faults.precision import (
    FLOAT32_ROUNDING,
    FP16_ROUNDING,
    LOGITS_MOVED,
    QUANTIZATION_ROUNDING,
    UNDEFINED_NAN,
)
from glfuse.ir.fault import Fault
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor
from glfuse.reference.compare import TOLERANCES, gaps_of, shares_of
from glfuse.reference.noise import CAREFUL_SINGLE, HALF, SINGLE, Arithmetic

_MARGIN = 2  # on the furthest that a simulated run has moved a value
_MARGIN_OF_ALL = 2  # and on the furthest that one has moved all of a tensor's values together
_FREE_SHARE = 0.1  # of the tolerance: so much of its own size a value may be off with no question
_FEWEST_STEPS = 16  # in the scale of a quantized piece that may be a step off
_SIZE_BOUNDS = (2**-5, 2**-10, 2**-15)  # between classes of values, as shares of the scale
_LEAST_SIZE = 2**-15  # no kernel keeps the digits of a probability of 1e-30
_RUNS = 16  # that a doubtful value gets at least
_RUNS_WITH_JUMPS = 32  # a value near a jump crosses it only in some runs
# Runs stop once the odds are 2^-16 that all of them have moved a value so little by chance.
_BITS_OF_CERTAINTY = 16

REASONS = {
    UNDEFINED_NAN: "differs only in values that depend on a NaN which the model computes",
    FLOAT32_ROUNDING: "differs only in values that the last bits of float32 move as far",
    QUANTIZATION_ROUNDING: "differs only in values that quantization itself moves as far",
    FP16_ROUNDING: "differs only in a few close decisions, which half floats can tip",
    LOGITS_MOVED: "differs, but gives the same next token, or one that is nearly as likely",
}


class Verdict(NamedTuple):
    """`error` and `allowed` are shares of the scale. `error` is the larger unless all is right."""

    error: float
    allowed: float
    is_wrong: bool = False
    excuses: tuple[Fault, ...] = ()  # for the values that are neither right nor wrong

    @property
    def is_right(self) -> bool:
        return not (self.is_wrong or self.excuses)

    def overruled(self) -> "Verdict":
        """Once another test has shown that its excuses do not hold."""
        return self._replace(is_wrong=True, excuses=())


@dataclass(frozen=True)
class Standard:
    """What one tensor is held to."""

    tensor: Tensor
    right: Array
    scale: Array
    is_half: bool
    chosen: float | None = None  # a caller's tolerance, which replaces the estimate of rounding
    spread: Spread | None = None  # none where there is no reference to run
    rounds: bool = True  # false once the rounding of quantized tensors is undone
    refused: frozenset[Fault] = frozenset()  # excuses that the caller does not accept

    @property
    def tolerance(self) -> float:
        return self.chosen or TOLERANCES["fp16" if self.is_half else "fp32"]

    @property
    def steps(self) -> Array:
        """By which each quantized value may be off, since a tie can go either way.

        Scores that share their steps with boxes may be a single step in all, and get none.
        """
        step = self.tensor.quantization.scale if self.tensor.quantization else 0
        is_coarse = self.scale < min(_FEWEST_STEPS * step, self.scale.max(initial=0))
        return np.where(is_coarse, 0, self.rounds)

    def verdict_on(self, actual: Array) -> Verdict:
        if actual.shape != self.right.shape:
            return Verdict(math.inf, self.tolerance, is_wrong=True)
        gaps = gaps_of(actual, self.right, self.tensor, self.steps)
        verdict = _Comparison(self, gaps).verdict(actual)
        return verdict if self.refused.isdisjoint(verdict.excuses) else verdict.overruled()


@dataclass
class _Comparison:
    standard: Standard
    gaps: Array  # an excuse sets those that it explains to 0
    excuses: list[Fault] = field(default_factory=list)

    @cached_property
    def _is_float(self) -> bool:
        return self.standard.right.dtype.kind == "f"

    @cached_property
    def _limit(self) -> Array:
        """The gap that the tolerance allows each value. Integers must be equal."""
        return np.asarray(self.standard.tolerance * self.standard.scale * self._is_float)

    def verdict(self, actual: Array) -> Verdict:
        standard = self.standard
        error = float(shares_of(self.gaps, standard.scale * self._is_float).max(initial=0))
        tolerance = standard.tolerance
        if standard.spread is None or not error:
            return Verdict(error, tolerance, is_wrong=error > tolerance)
        self._excuse_nans(np.isnan(standard.right))
        if (self.gaps > self._limit).any() and not self._excuse_rest(standard.spread, actual):
            return Verdict(error, tolerance, is_wrong=True)
        if (allowance := self._exceeded_allowance(standard.spread)) is None:
            return Verdict(error, tolerance, excuses=tuple(dict.fromkeys(self.excuses)))
        if error > tolerance:
            return Verdict(error, tolerance, is_wrong=True)
        worst = np.argmax(shares_of(self.gaps, allowance))
        share = float(shares_of(self.gaps, standard.scale).flat[worst])
        allowed = share * float(allowance.flat[worst] / self.gaps.flat[worst])
        return Verdict(share, allowed, is_wrong=True)

    def _excuse_nans(self, is_open: Array) -> None:
        """GLSL does not say what becomes of a NaN, so any number may stand in its place."""
        if (is_open & (self.gaps > 0)).any():
            self.gaps = np.where(is_open, 0, self.gaps)
            self.excuses.append(UNDEFINED_NAN)

    def _excuse_rest(self, spread: Spread, actual: Array) -> bool:
        """Whether every value beyond the tolerance has an excuse."""
        standard, tensor = self.standard, self.standard.tensor
        # Only a comparison or the like turns a NaN into a number in the reference.
        for other in spread.without_nans(tensor) if spread.can_jump(tensor) else ():
            depends = gaps_of(other, standard.right, tensor, 0) > 0
            fits = gaps_of(actual, other, tensor, standard.steps) <= self._limit
            self._excuse_nans(depends & fits)
        if not (self.gaps > self._limit).any():
            return True
        causes = [(FLOAT32_ROUNDING, CAREFUL_SINGLE)]
        if spread.is_quantized(tensor):
            causes = [(QUANTIZATION_ROUNDING, SINGLE)]
        is_few = not self._is_float and self.gaps.mean() <= standard.tolerance
        # A float twin is there to show faults. Its rounding is nothing beside quantization's.
        if standard.is_half and (is_few or not standard.rounds):
            causes.insert(0, (FP16_ROUNDING, HALF))
        for fault, arithmetic in causes:
            beyond = np.maximum(self.gaps - self._limit, 0)
            pools = fault is QUANTIZATION_ROUNDING
            if self._unexplained(spread, arithmetic, beyond, pools) is None:
                self.excuses.append(fault)
                return True
        return False

    def _exceeded_allowance(self, spread: Spread) -> Array | None:
        """What rounding can do to each value, if one is further off than that."""
        standard = self.standard
        if standard.chosen or not self._is_float or not spread.is_known(standard.tensor):
            return None
        beyond = np.maximum(self.gaps - self._free(), 0)
        arithmetic = HALF if standard.is_half else SINGLE
        reach = self._unexplained(spread, arithmetic, beyond, pools=True)
        return None if reach is None else np.asarray(self._free() + reach)

    def _free(self) -> Array:
        """The gaps that need no explanation. They are not kept, since tensors can be huge."""
        standard = self.standard
        least = _LEAST_SIZE * np.minimum(standard.scale, 1)
        sizes = np.maximum(np.nan_to_num(np.abs(standard.right), posinf=0), least)
        free = np.asarray(_FREE_SHARE * standard.tolerance * sizes)
        if standard.spread and standard.spread.has_steps(standard.tensor):
            # A GPU counts steps up from the lowest value, so even a zero gets that one's rounding.
            last_bit = np.finfo(np.float16 if standard.is_half else np.float32).eps
            return np.asarray(np.maximum(free, _MARGIN * float(last_bit) * standard.scale))
        return free

    def _unexplained(
        self, spread: Spread, arithmetic: Arithmetic, gaps: Array, pools: bool
    ) -> Array | None:
        """None if rounding can have made these gaps; else how far it reaches for each value."""
        if not gaps.any():
            return None
        if not np.isfinite(gaps).all():
            return np.zeros(gaps.shape)
        tensor, total = self.standard.tensor, float(np.vdot(gaps, gaps))
        can_jump = spread.can_jump(tensor)
        for moves in spread.moves(arithmetic, tensor):
            reach = _MARGIN * (self._pooled(moves) if pools and not can_jump else moves.largest)
            if total > (room := _MARGIN_OF_ALL**2 * moves.total) and (gaps <= reach).all():
                reach = gaps * math.sqrt(room / total)  # each could be so far off, but not all
            if (gaps <= reach).all():
                return None
            if _has_run_enough(moves, gaps, reach, can_jump):
                break
        return np.broadcast_to(reach, gaps.shape)

    def _pooled(self, moves: Moves) -> Array:
        """A few runs miss some values. They get the median move of values of about their size."""
        scale = self.standard.scale
        shares = shares_of(moves.largest, scale)
        has_moved, pooled = (shares > 0) & np.isfinite(shares), np.zeros(shares.shape)
        is_zero = self.standard.right == 0  # cut off or cancelled, it goes with the smallest
        for members in self._size_classes:
            if (moved := shares[members & has_moved]).size:
                pooled[members | is_zero] = np.median(moved)
        pooled *= scale
        return np.asarray(np.maximum(moves.largest, pooled, out=pooled))

    @cached_property
    def _size_classes(self) -> list[Array]:
        """From the largest values to the smallest."""
        sizes = shares_of(np.abs(self.standard.right, dtype=np.float64), self.standard.scale)
        classes = np.digitize(sizes, _SIZE_BOUNDS)
        return [classes == number for number in range(len(_SIZE_BOUNDS) + 1)]


def _has_run_enough(moves: Moves, gaps: Array, reach: Array, can_jump: bool) -> bool:
    """Whether further runs are unlikely to explain the gaps that are left."""
    if can_jump and moves.runs < _RUNS_WITH_JUMPS:
        return False
    if gaps.max() > _MARGIN * moves.largest.max() * _doubt(moves.runs, 1):
        return True
    # Among a million values, a few have moved little in every run.
    is_near = (gaps <= reach / _MARGIN * _doubt(moves.runs, gaps.size)).all()
    return moves.runs >= _RUNS and not is_near


def _doubt(runs: int, values: int) -> float:
    """The factor by which so many runs may have underrated the move of one of so many values."""
    return float(2 ** ((_BITS_OF_CERTAINTY + math.log2(values)) / runs))

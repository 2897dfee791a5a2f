"""A language model's logits are also judged as its user would: by the token that comes next."""

import math

import numpy as np

from glfuse.checking.verdict import Verdict
from glfuse.faults.precision import LOGITS_MOVED
from glfuse.ir.layout import Array

_NEARLY_AS_LIKELY = math.log(2)  # between two logits
_MOST_MOVED = 0.25  # the share of all the probability that may go to other tokens
_LEAST_SPREAD = 1  # among nearly equal logits, no error moves much probability


def by_next_token(verdict: Verdict, actual: Array, right: Array, may_differ: bool) -> Verdict:
    """Unless they `may_differ`, the numbers must be right too."""
    if actual.shape != right.shape or not (np.isfinite(actual).all() and np.isfinite(right).all()):
        return verdict
    chosen = np.take_along_axis(right, actual.argmax(-1, keepdims=True), -1)
    shortfall = float((right.max(-1, keepdims=True) - chosen).max(initial=0))
    if shortfall > _NEARLY_AS_LIKELY and not verdict.excuses:
        return verdict.overruled()
    moved = float(np.abs(_probabilities(actual) - _probabilities(right)).sum(-1).max(initial=0)) / 2
    is_telling = bool((right.std(-1) >= _LEAST_SPREAD).all())
    is_harmless = may_differ and is_telling and not shortfall and moved <= _MOST_MOVED
    if (verdict.is_wrong and is_harmless) or (verdict.is_right and shortfall):
        return verdict._replace(is_wrong=False, excuses=(LOGITS_MOVED,))
    return verdict


def _probabilities(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return np.asarray(powers / powers.sum(-1, keepdims=True))

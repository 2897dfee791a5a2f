"""ML Drift's operations where glfuse's own do not say what its planner looks at.

Every tensor is BHWC. A node's label is ML Drift's name for its operation.
"""

from dataclasses import dataclass

from glfuse.ir import ops

ROUNDING = "quantize_and_dequantize"


class Opaque(ops.Op):
    """No pass looks further than its label."""


class WithRepackedWeights(ops.Op):
    """A product whose second operand an earlier kernel has laid out as weights."""


class Split(ops.Op):
    pass


@dataclass(frozen=True)
class UnmergedPad(ops.Op):
    """A pad below rank 4. ML Drift takes its batch for padded, so no rewrite merges it."""

    value: float


@dataclass(frozen=True)
class Attention(ops.Op):
    """Of queries, keys, values and perhaps a mask."""

    is_scaled: bool


@dataclass(frozen=True)
class ComputedWeights(ops.Op):
    """A layer whose weights are its second operand."""

    is_pointwise: bool

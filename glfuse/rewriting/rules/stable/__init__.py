"""Forms that stay within a half float whatever the size of the inputs.

Each rule looks back from the last operator of a pattern, and leaves the others without a reader.
"""

from glfuse.rewriting.rules.masks import huge_factor_in_steps
from glfuse.rewriting.rules.stable import exponentials, floors, logits, norms, offsets, sums

RULES = (
    *norms.RULES,
    *exponentials.RULES,
    *sums.RULES,
    *offsets.RULES,
    *floors.RULES,
    *logits.RULES,
    huge_factor_in_steps,
)

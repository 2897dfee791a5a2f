"""A composite carries operators that compute the same."""

from collections.abc import Sequence

from glfuse.faults.operators import COMPOSITE_CRASH
from glfuse.ir.tensor import Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.rule import Site, rule


@rule(Stored, "put its decomposition in its place", cures=[COMPOSITE_CRASH])
def decomposed(site: Site, stored: Stored) -> Sequence[Tensor]:
    site.nodes += stored.operator.parts
    return stored.operator.outputs


RULES = (decomposed,)

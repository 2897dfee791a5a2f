"""The rules, in two stages. Of those that fit a node, the first in its stage applies."""

from collections.abc import Sequence

from glfuse.ir import ops
from glfuse.ir.ops import Operator
from glfuse.lowering.guards import guarded
from glfuse.lowering.rewriting import Rewriter
from glfuse.lowering.rules import (
    cleanup,
    functions,
    indexing,
    layers,
    masks,
    operands,
    products,
    reductions,
    swaps,
    transposes,
    views,
)

_DECOMPOSING = (*cleanup.RULES, *functions.RULES, *products.RULES, *indexing.RULES)
# On tensors of any shape, where transposes can still be seen and cancelled.
SIMPLIFYING = (*_DECOMPOSING, *masks.RULES, *transposes.RULES, *cleanup.JOINING_RULES)
# Down to operators on maps that the delegate has kernels for.
LEGALIZING = (
    *_DECOMPOSING,
    *transposes.RULES,
    *swaps.RULES,
    *reductions.RULES,
    *layers.RULES,
    *views.RULES,
    *operands.RULES,
)


def lowered(nodes: Sequence[Operator], rewriter: Rewriter) -> list[Operator]:
    nodes = rewriter.run(guarded(rewriter.alive(nodes), rewriter.outputs), SIMPLIFYING)
    if _transposed_values(nodes):
        # Moving transposes lets pairs meet, but can also leave one on each branch.
        sunk = rewriter.run(nodes, (*SIMPLIFYING, transposes.sink_transpose))
        nodes = min(nodes, sunk, key=_transposed_values)
    return rewriter.run(nodes, LEGALIZING)


def _transposed_values(nodes: Sequence[Operator]) -> int:
    return sum(node.output.size for node in nodes if isinstance(node.op, ops.Transpose))

"""The stages of lowering. Of the rules that fit a node, the first in its stage applies."""

from collections.abc import Sequence

from glfuse.ir import ops
from glfuse.ir.ops import Operator
from glfuse.rewriting.rewriter import Rewriter
from glfuse.rewriting.rules import KEEPING, LEGALIZING, SIMPLIFYING
from glfuse.rewriting.rules.transposes import sink_transpose


def lowered(nodes: Sequence[Operator], rewriter: Rewriter) -> list[Operator]:
    nodes = rewriter.run(nodes, SIMPLIFYING, KEEPING)
    if _transposed_values(nodes):
        # Moving transposes lets pairs meet, but can also leave one on each branch.
        sunk = rewriter.run(nodes, (*SIMPLIFYING, sink_transpose), KEEPING)
        nodes = min(nodes, sunk, key=_transposed_values)
    return rewriter.run(nodes, LEGALIZING)


def _transposed_values(nodes: Sequence[Operator]) -> int:
    return sum(node.output.size for node in nodes if isinstance(node.op, ops.Transpose))

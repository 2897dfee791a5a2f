"""Kernels whose result follows from their place alone: iota, and the random generators' blocks."""

from glfuse.glsl.kernels import indexing
from glfuse.glsl.library import render
from glfuse.ir import xla
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.ops import Operator


def iota_kernel(op: xla.Iota, node: Operator) -> Kernel:
    at = indexing.own_coordinates(node.output.shape)[op.axis]
    return Kernel(render("xla/counting.glsl#iota", at=at), Structure.ONLY_DEFINITIONS)


def blocks_kernel(op: xla.RandomBlocks, node: Operator) -> Kernel:
    """It stores each block itself, so that fusion does not run the rounds again for each word."""
    manual = Structure.ONLY_DEFINITIONS
    return Kernel(render(f"xla/counting.glsl#{op.algorithm}", carries=op.carries), manual, manual)

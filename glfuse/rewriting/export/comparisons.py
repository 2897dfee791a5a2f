"""The OpenCL back end claims a comparison, and a CAST of it, only if each has just one reader."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from glfuse.ir import ops
from glfuse.ir.builder import COMPARISONS
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, FLOAT32, Tensor
from glfuse.rewriting.nodes import readers_of

_TO_MASK = BOOL, FLOAT32


def with_single_readers(nodes: Sequence[Operator], outputs: Collection[Tensor]) -> list[Operator]:
    """Each reader of a comparison gets one of its own, and a shared mask gets a copy."""
    readers = readers_of(nodes)
    comparisons = {node.output: node for node in nodes if node.label in COMPARISONS}
    result = []
    for node in nodes:
        reader, source = node, comparisons.get(node.inputs[0]) if node.inputs else None
        if source and readers[source.output][1:]:
            booleans = replace(source.output, index=None)
            result.append(replace(source, outputs=(booleans,)))
            reader = replace(node, inputs=(booleans, *node.inputs[1:]))
        is_mask = node.label == "cast" and (node.inputs[0].dtype, node.output.dtype) == _TO_MASK
        if is_mask and not _has_one_reader(node.output, readers[node.output], outputs):
            result += with_copy(reader)
        else:
            result.append(reader)
    return result


def _has_one_reader(x: Tensor, readers: Sequence[Operator], outputs: Collection[Tensor]) -> bool:
    return x not in outputs and sum(reader.inputs.count(x) for reader in set(readers)) == 1


def with_copy(cast: Operator) -> list[Operator]:
    mask = Tensor(f"{cast.output.name}/mask", cast.output.shape)
    zero = Tensor.constant(np.zeros((), FLOAT32))
    copy = Operator.of(ops.Elementwise("subtract"), [mask, zero], cast.output, cast)
    return [replace(cast, outputs=(mask,)), copy]

"""Tries one rule on one node."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from glfuse.ir import ops
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.module.operators import Stored
from glfuse.reference.kinds import only_moves
from glfuse.rewriting.rule import Rule, Site, Surroundings


class Form(NamedTuple):
    nodes: list[Operator]  # they write the outputs of the node that they replace
    description: str
    condition: str | None
    elsewhere: Mapping[Origin, list[Operator]]
    is_fitted: bool


def form_by(rule: Rule, node: Operator, around: Surroundings) -> Form | None:
    """To a rule for some operation, an operator of the file is the one that it mainly computes."""
    stored = node.op if isinstance(node.op, Stored) else None
    if stored and rule.kind is not Stored:
        if (main := main_part(stored.operator)) is None:
            return None
        node = replace(main, outputs=node.outputs)
    if not isinstance(node.op, rule.kind):
        return None
    site = Site(node.output.name, node.origins, node=node, around=around, stored=stored)
    site.description = rule.description
    if (result := rule.rewrite(site, node.op)) is None:
        return None
    if isinstance(result, Tensor):
        result = site.reshape(result, node.output.shape)
        if stored and rule.kind is not Stored and (result := _completed(site, result)) is None:
            return None
    results = [result] if isinstance(result, Tensor) else result
    nodes = site.finish(results, node.outputs[: len(results)]) if results else [node]
    return Form(nodes, site.description, site.condition, site.elsewhere, site.is_fitted)


def main_part(operator: FileOperator) -> Operator | None:
    """The one operation that it computes, but for a fused activation."""
    has_activation = bool(getattr(operator.options, "fusedActivationFunction", 0))
    is_simple = len(operator.parts) == 1 + has_activation and len(operator.outputs) == 1
    return operator.parts[0] if is_simple and not operator.inlined else None


def is_quantized(operator: FileOperator) -> bool:
    tensors = filter(None, (*operator.inputs, *operator.outputs))
    return any(tensor.quantization or tensor.scales is not None for tensor in tensors)


def _completed(site: Site, result: Tensor) -> Tensor | None:
    """With the operator's activation. None if the form would round otherwise than it does."""
    operator, activation = site.operator, site.operator.parts[1:]
    kept = [place for place, node in enumerate(site.nodes) if isinstance(node.op, Stored)]
    if is_quantized(operator):
        others = [node for node in site.nodes if not isinstance(node.op, Stored)]
        return result if _only_move(others) and (kept or not activation) else None
    if kept:
        return result if not activation or _only_move(site.nodes[kept[0] + 1 :]) else None
    for part in activation:
        assert isinstance(part.op, ops.Elementwise)
        result = site.elementwise(part.op, result)
    return result


def _only_move(nodes: Sequence[Operator]) -> bool:
    return all(only_moves(node.op) for node in nodes)

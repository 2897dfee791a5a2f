"""Reads from a plan which parts of the model an engine holds in half floats."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from glfuse.base.text import counted
from glfuse.faults.precision import FP16_OVERFLOW, FP16_UNDERFLOW
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Fault, Hazard
from glfuse.ir.graph import Node, Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.ops import Operator
from glfuse.ir.options import KEEP_FP32, PlanOptions
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import FLOAT32, LARGEST_HALF, LEAST_NORMAL_HALF, Tensor
from glfuse.reference.compare import largest_magnitude
from glfuse.reference.halves import Halves
from glfuse.targets import TARGETS
from glfuse.targets.gl.rewrites import folding
from glfuse.targets.planner.groups import IN_FLOATS

_PRODUCTS = ops.Weighted, ops.MatMul  # pools, reductions and softmax sum in floats everywhere


@dataclass
class _Merged:
    """What the plan's rewrites and special kernels keep from ever being a half float."""

    results: set[Origin] = field(default_factory=set)
    constants: set[Origin] = field(default_factory=set)
    factors: dict[Operator, Array] = field(default_factory=dict)


def halves_of(
    model: Model, plan: Plan, options: PlanOptions, on_cpu: Collection[Origin] | None = None
) -> Halves:
    """`on_cpu` takes the place of the plan's split, for an engine that has told its own."""
    left = plan.on_cpu if on_cpu is None else on_cpu
    operators = [
        operator
        for operator in model.file_operators
        if operator.parts and operator.origin not in left
        if plan.trace.allows(KEEP_FP32, operator.parts[0])
    ]
    merged = _Merged()
    _note_folds(model, plan, merged)
    _note_groups(plan, merged)
    if TARGETS[plan.trace.engine].computes_in_halves:
        return _computed_in_halves(operators, merged, options.sums_in_halves)
    stored = {plan.counterparts.get(tensor, tensor) for tensor in plan.halves}
    return _stored_in_halves(operators, merged, stored)


def all_in_halves(model: Model) -> Halves:
    """For an engine whose plan is not known."""
    return _computed_in_halves(model.file_operators, _Merged(), has_half_sums=True)


def _computed_in_halves(
    operators: Collection[FileOperator], merged: _Merged, has_half_sums: bool
) -> Halves:
    written = {x for operator in operators if operator.parts for x in operator.outputs}
    results = (x for o in operators if o.origin not in merged.results for x in o.outputs)
    operands = (
        (node, x)
        for operator in operators
        for node in operator.parts
        for x in node.inputs
        if x in operator.inputs and x not in written and x.value_dtype == FLOAT32
        if x.data is None or operator.origin not in merged.constants
    )
    nodes = [node for operator in operators for node in operator.parts]
    sums = (
        node
        for node in nodes
        if has_half_sums and isinstance(node.op, _PRODUCTS) and node not in merged.factors
    )
    return Halves(
        results=frozenset(x for x in results if x.value_dtype == FLOAT32),
        operands=frozenset(operands),
        layers=frozenset(node for node in nodes if isinstance(node.op, ops.Weighted)),
        sums=frozenset(sums),
        factors=merged.factors,
    )


def _stored_in_halves(
    operators: Collection[FileOperator], merged: _Merged, stored: Collection[Tensor]
) -> Halves:
    """A scalar is a literal of the shader, and so stays a float."""
    most = _computed_in_halves(operators, merged, has_half_sums=False)
    arrays = ((node, x) for node, x in most.operands if x.data is not None and x.size > 1)
    results = most.results.intersection(stored)
    return Halves(results, frozenset(arrays), most.layers, most.sums, most.factors)


def _note_folds(model: Model, plan: Plan, merged: _Merged) -> None:
    layers = {node.origins[0]: node for node in model.graph if isinstance(node.op, ops.Weighted)}
    for decision in plan.trace.decisions:
        if not (decision.applied and decision.pass_name == folding.PASS):
            continue
        first, second = decision.nodes
        is_following = isinstance(getattr(first, "op", None), ops.Weighted)
        planned, folded = (first, second) if is_following else (second, first)
        merged.results.add(max(first.origins))
        merged.constants.add(folded.origins[0])
        if (layer := layers.get(planned.origins[0])) and folded.label == "mul":
            factors = _factors_of(folded, layer, is_following)
            merged.factors[layer] = merged.factors.get(layer, np.float32(1)) * factors


def _factors_of(folded: Node, layer: Operator, is_following: bool) -> Array:
    """They broadcast to the layer's weights."""
    scaling = getattr(folded, "op", None)
    assert isinstance(scaling, ops.WithConstant)
    assert isinstance(layer.op, ops.Weighted)
    shape = layer.op.weights.shape
    if is_following:
        return np.resize(scaling.constant, (shape[0], 1, 1, 1))
    channels = shape[3] if isinstance(layer.op, ops.FullyConnected) else layer.inputs[0].shape[-1]
    return np.asarray(folding.met_by_weights(np.resize(scaling.constant, channels), shape))


def _note_groups(plan: Plan, merged: _Merged) -> None:
    stages = (stage for stage in plan.trace.stages if stage.name == "subgraph")
    for node in (node for stage in stages for node in stage.nodes if node.label in IN_FLOATS):
        merged.results.update(sorted(node.origins)[:-1])
        merged.constants.update(node.origins)


def unfit_constants(halves: Halves) -> Iterator[Hazard]:
    """One for each value that a half float does not hold, at the first operator that reads it."""
    readers: dict[tuple[Fault, float], set[Operator]] = defaultdict(set)
    for node, x in halves.operands:
        largest = 0 if x.data is None else largest_magnitude(x.data)
        if largest > LARGEST_HALF:
            readers[FP16_OVERFLOW, largest].add(node)
        elif 0 < largest < LEAST_NORMAL_HALF:
            readers[FP16_UNDERFLOW, largest].add(node)
    for (fault, size), nodes in sorted(readers.items(), key=lambda item: item[0][1]):
        first, *others = sorted(nodes, key=lambda node: node.origins[0])
        also = f" and of {counted(len(others), 'other operator')}" if others else ""
        fate = "is infinite" if fault is FP16_OVERFLOW else "may be zero"
        message = f"the constant {size:.3g} of {first.origins[0]}{also} {fate} as a half float"
        yield Hazard(fault, first.origins[0], first.output, message, Effect.WORST_CASE)

"""Asks the targets whether they run a node, by planning a model of that node alone."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from glfuse.base.errors import InputError
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.importers import open_module
from glfuse.ir import ops
from glfuse.ir.builder import COMPARISONS
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import BrokenGraph, Origin
from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.ir.tensor import BOOL, FLOAT32, DType, Tensor
from glfuse.module.assembling import assemble_alone
from glfuse.module.operators import Builtin, Stored
from glfuse.module.source import Source
from glfuse.rewriting.export.comparisons import with_copy
from glfuse.rewriting.export.selection import selected
from glfuse.rewriting.rule import Abilities
from glfuse.targets.target import Target

_LARGEST_COMPARED = 64  # values of a constant; of larger ones, only the shape tells nodes apart


def would_stop(hazard: Hazard) -> bool:
    """Whether the engine claims a blocker, and then fails on it."""
    return hazard.would_stop or hazard.effect is not Effect.LEFT_TO_CPU


class Legality:
    def __init__(self, source: Source, targets: Sequence[Target], options: PlanOptions) -> None:
        self._source, self._targets, self._options = source, targets, options
        self._hazards: dict[Hashable, list[Hazard]] = {}

    def is_legal(self, node: Operator) -> bool:
        """Whether all the targets run it without a hazard."""
        return not self._hazards_of(node)

    def takes(self, node: Operator) -> bool:
        return not self.blockers(node)

    def blockers(self, node: Operator) -> list[Hazard]:
        return [hazard for hazard in self._hazards_of(node) if hazard.fault.is_blocker]

    def has_type(self, dtype: DType) -> bool:
        x, y = Tensor("x", (1, 2, 4), dtype), Tensor("y", (1, 8), dtype)
        return self.takes(Operator("reshape", (x,), (y,), (Origin(0, "RESHAPE"),), ops.Reshape()))

    @cached_property
    def abilities(self) -> Abilities:
        x, y, booleans = (Tensor("x", (1, 2, 4), dtype) for dtype in (FLOAT32, FLOAT32, BOOL))
        less, floor = (
            Operator(name, inputs, (result,), (Origin(0, name),), ops.Elementwise(name))
            for name, inputs, result in (("less", (x, y), booleans), ("floor", (x,), y))
        )
        compares = not self._planned(_from_floats_to_floats(less))
        return Abilities(self.has_type(BOOL), compares, self.takes(floor))

    def _hazards_of(self, node: Operator) -> list[Hazard]:
        if (key := _key(node)) not in self._hazards:
            is_direct = _is_boolean_step(node) and self.abilities.comparisons
            self._hazards[key] = self._planned(
                _from_floats_to_floats(node) if is_direct else [node]
            )
        return self._hazards[key]

    def _planned(self, nodes: Sequence[Operator]) -> list[Hazard]:
        node = nodes[-1]
        try:
            module = assemble_alone(self._source, selected(nodes, node.outputs, {}))
            model = open_module(module).operators()
        except (BrokenGraph, InputError):
            reason = f"no operator that the GPU has computes its {node.label.replace('_', ' ')}"
            origin, effect = node.origins[0], Effect.LEFT_TO_CPU
            return [Hazard(UNSUPPORTED, origin, node.output, reason, effect, reason=reason)]
        plans = (target.plan(model, self._options) for target in self._targets)
        hazards = (hazard for plan in plans for hazard in plan.trace.hazards)
        return [hazard for hazard in hazards if not hazard.fault.is_rare]


def _function_of(node: Operator) -> str:
    match op := node.op:
        case Stored():
            return op.operator.origin.name.lower()
        case Builtin():
            return op.name.lower()
    return node.label


def _is_boolean_step(node: Operator) -> bool:
    if (function := _function_of(node)) == "cast":
        return (node.inputs[0].dtype, node.output.dtype) == (BOOL, FLOAT32)
    return function in COMPARISONS and node.inputs[0].dtype != BOOL


def _from_floats_to_floats(node: Operator) -> list[Operator]:
    """A comparison or a cast of booleans with the other of the two, as a target may need it."""
    if _function_of(node) == "cast":
        (booleans,), zero = node.inputs, Tensor.constant(np.zeros((), FLOAT32))
        operands = Tensor("x", booleans.shape), zero
        return [Operator.of(ops.Elementwise("less"), operands, booleans, node), *with_copy(node)]
    mask = Tensor("mask", node.output.shape)
    return [node, *with_copy(Operator.of(ops.Elementwise("cast"), node.outputs, mask, node))]


def _key(node: Operator) -> Hashable:
    """Equal for nodes that no target tells apart, such as those of a transformer's blocks."""
    op = node.op
    if isinstance(op, Stored):
        options = op.new_options or op.operator.options
        slots = tuple(map(bool, op.operator.inputs))
        details: object = op.operator.origin.name, op.operator.version, slots, _fields(options)
    elif isinstance(op, Builtin):
        details = op.name, _fields(op.options)
    elif isinstance(op, ops.Weighted):
        details = op.weights.shape, op.window
    else:
        details = _fields(op)
    repeats = tuple(map(node.inputs.index, node.inputs))
    return op.label, details, repeats, *map(_description, (*node.inputs, *node.outputs))


def _fields(table: object) -> str:
    return repr(getattr(table, "__dict__", table))


def _description(x: Tensor) -> Hashable:
    is_compared = x.data is not None and x.size <= _LARGEST_COMPARED
    values = np.asarray(x.data).tobytes() if is_compared else x.data is not None
    scales = None if x.scales is None else len(x.scales)
    return x.shape, x.dtype, x.file_type, bool(x.quantization), x.is_per_axis, scales, values

"""Picks the file's operators for a lowered graph; one can stand for several nodes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.ir import ops
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.module.operators import Builtin, Stored
from glfuse.rewriting.export import layers
from glfuse.rewriting.export.builtins import RELUS, Call, call_of
from glfuse.rewriting.nodes import readers_of
from glfuse.rewriting.rule import floats

_TAKE_ACTIVATION = (ops.Convolution, ops.Depthwise, ops.FullyConnected)


def builtin_node(call: Call, output: Tensor, source: Operator) -> Operator:
    return Operator.of(call[0], call[1], output, source)


def selected(
    nodes: Sequence[Operator], outputs: Collection[Tensor], scales: Mapping[Origin, Array]
) -> list[Operator]:
    """`scales` are those of the quantized weights in the user's file."""
    return _Selector(nodes, outputs, scales).selected()


class _Selector:
    def __init__(
        self, nodes: Sequence[Operator], outputs: Collection[Tensor], scales: Mapping[Origin, Array]
    ) -> None:
        self._nodes, self._outputs, self._scales = nodes, outputs, scales
        self._producers = {tensor: node for node in nodes for tensor in node.outputs}
        self._readers = readers_of(nodes)
        self._absorbed: set[Operator] = set()

    def selected(self) -> list[Operator]:
        nodes = []
        for node in self._nodes:
            if node in self._absorbed:
                continue
            if isinstance(node.op, Stored | Builtin):
                nodes.append(node)
            elif isinstance(node.op, ops.Weighted):
                nodes += self._layer(node.op, node)
            else:
                nodes.append(self._with_activation(call_of(node), node))
        return nodes

    def _only_reader(self, tensor: Tensor, function: str) -> Operator | None:
        readers = self._readers[tensor]
        if len(readers) != 1 or tensor in self._outputs:
            return None
        op = readers[0].op
        return readers[0] if isinstance(op, ops.Elementwise) and op.function == function else None

    def _activation(self, node: Operator) -> Operator | None:
        is_sum = isinstance(node.op, ops.Elementwise) and node.op.function in ("add", "mul")
        takes_one = is_sum or isinstance(node.op, _TAKE_ACTIVATION)
        clamp = self._only_reader(node.output, "clamp") if takes_one else None
        return clamp if clamp and not node.output.quantization else None

    def _with_activation(self, call: Call, node: Operator) -> Operator:
        if (clamp := self._activation(node)) is None:
            return builtin_node(call, node.output, node)
        assert isinstance(clamp.op, ops.Elementwise)
        name = RELUS[clamp.op.parameters["low"], clamp.op.parameters["high"]]
        call[0].options.fusedActivationFunction = getattr(schema.ActivationFunctionType, name)
        self._absorbed.add(clamp)
        return builtin_node(call, clamp.output, node)

    def _layer(self, op: ops.Weighted, node: Operator) -> list[Operator]:
        scales = self._scales.get(node.origins[0])
        if scales is not None:
            stored = self._in_integers(op, node, scales) or self._in_dynamic_range(op, node, scales)
            if stored:
                return stored
        return [self._with_activation(layers.float_layer(op, node.inputs[0], node.output), node)]

    def _in_integers(self, op: ops.Weighted, node: Operator, scales: Array) -> list[Operator]:
        """Takes in the DEQUANTIZE before it and the QUANTIZE after it."""
        before = self._producers.get(node.inputs[0])
        after = self._only_reader((self._activation(node) or node).output, "copy")
        if not (before and before.label == "copy" and after):
            return []
        if (call := layers.integer_layer(op, before.inputs[0], after.output, scales)) is None:
            return []
        self._absorbed.add(after)
        return [replace(self._with_activation(call, node), outputs=after.outputs)]

    def _in_dynamic_range(self, op: ops.Weighted, node: Operator, scales: Array) -> list[Operator]:
        """The delegate takes only one scale, so a MUL, which it folds back in, has the others."""
        x, largest = node.inputs[0], scales.max(keepdims=True)
        if op.integer_sum or (steps := layers.as_steps(op.weights, scales)) is None:
            return []
        factors = scales / largest
        bias = None if op.bias is None else op.bias / factors
        even = replace(op, weights=steps * largest, bias=bias)
        if (call := layers.dynamic_range_layer(even, x, node.output, largest)) is None:
            return []
        if len(scales) == 1:
            return [self._with_activation(call, node)]
        sums = Tensor(f"{node.output.name}/unscaled", node.output.shape)
        factor = floats(np.asarray(factors, FLOAT32))
        scaling = Operator.of(ops.Elementwise("mul"), [sums, factor], node.output, node)
        return [builtin_node(call, sums, node), self._with_activation(call_of(scaling), scaling)]

"""Writes runs of operators, for the importers and for passes that decompose an operator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from glfuse.base.errors import InputError, require
from glfuse.ir import ops, xla
from glfuse.ir.gather import Gather
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.layout import Shape, with_size
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, DType, Tensor, is_float, require_size

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")

# In the names of the functions between a float and its bits: "half_to_bits", "bits_to_half".
_FLOAT_NAMES = {"float32": "float", "float16": "half", "bfloat16": "bfloat"}


def integer_dtype(kind: str, itemsize: int) -> DType:
    return np.dtype(f"{kind}{itemsize}")


@dataclass
class Builder:
    """Appends to `nodes`, and by default leaves out a movement that would change nothing."""

    name: str
    origins: tuple[Origin, ...]
    nodes: list[Operator] = field(default_factory=list)
    keeps_no_ops: bool = False  # a reshape or a transpose that changes nothing

    @classmethod
    def replacing(cls, node: Operator) -> "Builder":
        return cls(node.output.name, node.origins)

    def emit_several(
        self, op: ops.Op, inputs: Sequence[Tensor], types: Sequence[tuple[Sequence[int], DType]]
    ) -> tuple[Tensor, ...]:
        name = f"{self.name}/{len(self.nodes)}"
        outputs = tuple(Tensor(name, tuple(shape), dtype) for shape, dtype in types)
        for tensor in outputs:
            require_size(tensor.shape, self.name)
        op.validate(inputs, outputs)
        self.nodes.append(Operator(op.label, tuple(inputs), outputs, self.origins, op))
        return outputs

    def emit(
        self, op: ops.Op, inputs: Sequence[Tensor], shape: Sequence[int], dtype: DType | None = None
    ) -> Tensor:
        return self.emit_several(op, inputs, [(shape, dtype or inputs[0].value_dtype)])[0]

    def emit_like(
        self, like: Tensor, op: ops.Op, inputs: Sequence[Tensor], shape: Sequence[int]
    ) -> Tensor:
        """The result has the type and the quantization of `like`."""
        result = replace(self.emit(op, inputs, shape, like.dtype), quantization=like.quantization)
        self.nodes[-1] = replace(self.nodes[-1], outputs=(result,))
        return result

    def finish(self, results: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Operator]:
        """The nodes, with `outputs` written in the place of `results`."""
        written = {tensor for node in self.nodes for tensor in node.outputs}
        final: dict[Tensor, Tensor] = {}
        for result, output in zip(results, outputs, strict=True):
            is_free = result in written and result not in final
            final[result if is_free else self.apply("copy", result)] = output
        return [substituted(node, final) for node in self.nodes]

    def elementwise(
        self, function: str | ops.Elementwise, *operands: Tensor | float, dtype: DType | None = None
    ) -> Tensor:
        """Numbers take the last tensor's type, and so does any result but a comparison's."""
        op = ops.Elementwise(function) if isinstance(function, str) else function
        like = next(x for x in reversed(operands) if isinstance(x, Tensor)).value_dtype
        tensors = [
            x if isinstance(x, Tensor) else Tensor.constant(np.array(x, like)) for x in operands
        ]
        try:
            shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
        except ValueError:
            shapes = " and ".join(tensor.describe() for tensor in tensors)
            raise InputError(f"its operands do not broadcast: {shapes}") from None
        return self.emit(
            op, tensors, shape, dtype or (BOOL if op.function in COMPARISONS else like)
        )

    def apply(self, function: str, *operands: Tensor | float, dtype: DType | None = None) -> Tensor:
        """An elementwise function that is strict, as XLA's are."""
        return self.elementwise(ops.Elementwise(function, strict=True), *operands, dtype=dtype)

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        return x if x.value_dtype == dtype else self.apply("cast", x, dtype=dtype)

    def bitcast(self, x: Tensor, dtype: DType) -> Tensor:
        """Across widths it adds or drops a last axis, low part first."""
        source = x.value_dtype
        if source == dtype:
            return x
        if source.itemsize != dtype.itemsize:
            bits = self.bitcast(x, integer_dtype("u", source.itemsize))
            regroup = self._split if dtype.itemsize < source.itemsize else self._joined
            return self.bitcast(regroup(bits, integer_dtype("u", dtype.itemsize)), dtype)
        if is_float(source):
            integer = integer_dtype("u", dtype.itemsize) if is_float(dtype) else dtype
            x = self.apply(f"{_FLOAT_NAMES[source.name]}_to_bits", x, dtype=integer)
        if is_float(dtype):
            return self.apply(f"bits_to_{_FLOAT_NAMES[dtype.name]}", x, dtype=dtype)
        return self.cast(x, dtype)

    def _split(self, x: Tensor, dtype: DType) -> Tensor:
        shifts = np.arange(0, 8 * x.dtype.itemsize, 8 * dtype.itemsize, dtype=x.dtype)
        column = self.reshape(x, (*x.shape, 1))
        return self.cast(self.apply("shift_right_logical", column, Tensor.constant(shifts)), dtype)

    def _joined(self, x: Tensor, dtype: DType) -> Tensor:
        shifts = np.arange(0, 8 * dtype.itemsize, 8 * x.dtype.itemsize, dtype=dtype)
        require(
            x.shape[-1:] == shifts.shape,
            f"{dtype} needs a last dimension of {shifts.size}, which {x.describe()} lacks",
        )
        placed = self.apply("shift_left", self.cast(x, dtype), Tensor.constant(shifts))
        return self.emit(ops.Reduce("sum", (x.rank - 1,)), [placed], x.shape[:-1])

    def total_order(self, x: Tensor) -> Tensor:
        """Values that compare as `x` does in the total order."""
        if not is_float(x.value_dtype):
            return x
        return self.apply("total_order", x, dtype=integer_dtype("i", 4))

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        if x.shape == tuple(shape) and not self.keeps_no_ops:
            return x
        result = self.emit(ops.Reshape(), [x], shape)
        require(result.size == x.size, f"{x.describe()} cannot become {list(shape)}")
        return result

    def transpose(self, x: Tensor, permutation: Sequence[int]) -> Tensor:
        if list(permutation) == sorted(permutation) and not self.keeps_no_ops:
            return x
        return self.emit(ops.Transpose(tuple(permutation)), [x], [x.shape[a] for a in permutation])

    def take(self, x: Tensor, axis: int, start: int, size: int) -> Tensor:
        if size == x.shape[axis]:
            return x
        op = ops.Slice(with_size((0,) * x.rank, axis, start), (1,) * x.rank)
        return self.emit(op, [x], with_size(x.shape, axis, size))

    def concat(self, pieces: Sequence[Tensor], axis: int = 0) -> Tensor:
        if len(pieces) == 1:
            return pieces[0]
        size = sum(piece.shape[axis] for piece in pieces)
        return self.emit(ops.Concat(axis), pieces, with_size(pieces[0].shape, axis, size))

    def pad_end(self, x: Tensor, shape: Shape, value: float = 0) -> Tensor:
        return x if x.shape == shape else self.emit(ops.Pad((0,) * x.rank, value=value), [x], shape)

    def gather(self, op: Gather, x: Tensor, indices: Tensor) -> Tensor:
        return self.emit(op, [x, indices], op.output_shape(x, indices))

    def sort(
        self, operands: Sequence[Tensor], axis: int, comparator: Graph[Operator]
    ) -> tuple[Tensor, ...]:
        types = [(x.shape, x.value_dtype) for x in operands]
        return self.emit_several(xla.Sort(axis, comparator), operands, types)

    def top_k(self, op: xla.TopK, x: Tensor, k: int) -> tuple[Tensor, ...]:
        require(x.rank, "it needs an axis, but its operand is a scalar")
        require(0 <= k <= x.shape[-1], f"k is {k}, outside [0, {x.shape[-1]}]")
        shape = (*x.shape[:-1], k)
        return self.emit_several(op, [x], [(shape, x.value_dtype), (shape, integer_dtype("i", 4))])

    def region(
        self, dtypes: Sequence[DType], write: Callable[..., Sequence[Tensor]]
    ) -> Graph[Operator]:
        """A function of scalars: `write` gets a builder and the parameters."""
        inner = Builder(self.name, self.origins)
        parameters = [Tensor(f"{self.name}/p{i}", (), dtype) for i, dtype in enumerate(dtypes)]
        results = write(inner, *parameters)
        return Graph(parameters, results, inner.nodes)

    def comparator(self, operands: Sequence[Tensor], function: str) -> Graph[Operator]:
        """Compares the first operand's elements in the total order."""
        return self.region(
            [x.value_dtype for x in operands for _ in range(2)],
            lambda inner, a, b, *_: [inner.apply(function, *map(inner.total_order, (a, b)))],
        )


def substituted(node: Operator, tensors: Mapping[Tensor, Tensor]) -> Operator:
    inputs, outputs = (
        tuple(tensors.get(t, t) for t in side) for side in (node.inputs, node.outputs)
    )
    return replace(node, inputs=inputs, outputs=outputs)


def needed(graph: Graph[Operator]) -> Graph[Operator]:
    """Without the nodes that no output depends on."""
    wanted, kept = set(graph.outputs), []
    for node in reversed(list(graph)):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    return graph.with_nodes(kept[::-1])

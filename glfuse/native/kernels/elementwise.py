"""Kernels for functions of single elements, with NumPy's broadcasting."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from glfuse.glsl.kernels import indexing
from glfuse.glsl.library import render, sections
from glfuse.ir import ops
from glfuse.ir.builder import COMPARISONS
from glfuse.ir.code import Code, Template
from glfuse.ir.kernel import Kernel, Structure, input_name, value_name
from glfuse.ir.literals import literal, parameter_literal
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, Storage, Tensor, is_bfloat16, is_float

_FILE = "elementwise.glsl"
_FILES = (_FILE, "xla/functions.glsl")
_LOOPING = ("div", "floor_div", "floor_mod", "pow", "remainder")  # for some types
_LONGEST_LOOP = 65
_NEVER_ROUNDED = ("copy", "select", "bits_to_half", "bits_to_bfloat")


def elementwise_kernel(op: ops.Elementwise, node: Operator, bind_literals: bool = True) -> Kernel:
    """Without `bind_literals` it is the kernel of a shader whose inputs leave the literals out."""
    output = node.output
    bound = [tensor for tensor in node.inputs if bind_literals or not is_literal(tensor)]
    automatic = all(
        tensor.storage is output.storage
        and tensor.layout == output.layout
        and not is_literal(tensor)
        for tensor in bound
    )
    positions = accumulate(tensor in bound for tensor in node.inputs)  # counted from 1
    operands = [
        splat(x, op)
        if is_literal(x)
        else value_name(n - 1)
        if automatic
        else read_broadcast(n - 1, x, output)
        for n, x in zip(positions, node.inputs, strict=True)
    ]
    structure = Structure.AUTO if automatic else Structure.ONLY_DEFINITIONS
    return Kernel(function_code(op, node, operands), structure, iterations=iterations_of(op, node))


def function_code(op: ops.Elementwise, node: Operator, operands: Sequence[str]) -> Code:
    """Statements that leave the function of these expressions in `value_0`."""
    source, output = node.inputs[-1], node.output
    limits = np.iinfo(output.value_dtype) if output.value_dtype.kind in "iu" else None
    code = render(
        _section(op, node),
        **dict(zip("abc", operands, strict=False)),
        **parameter_literals(op, source.storage),
        T=source.storage.vector,
        result=output.storage.vector,
        nan=literal(math.nan),
        infinity=literal(math.inf),
        bits=8 * source.value_dtype.itemsize,
        signed=parameter_literal(source.storage is Storage.LONG),
        least=limits and limits.min,
        most=limits and limits.max,
    )
    return code if op.strict and op.function in _NEVER_ROUNDED else code + _narrowed(output)


def iterations_of(op: ops.Elementwise, node: Operator) -> int:
    storage = node.output.storage
    if op.function not in _LOOPING:
        return 0
    loops = op.function in (("remainder", "floor_mod") if storage is Storage.FLOAT else ("pow",))
    return _LONGEST_LOOP if loops or storage.is_long else 0


def parameter_literals(op: ops.Elementwise, storage: Storage) -> dict[str, str | None]:
    """An infinite bound is no bound, and becomes None."""
    return {
        name: None if value == math.inf else literal(value, storage)
        for name, value in op.parameters.items()
    }


def is_literal(tensor: Tensor) -> bool:
    return tensor.data is not None and tensor.size == 1


def splat(tensor: Tensor, reader: ops.Elementwise | None = None) -> str:
    assert tensor.data is not None
    is_zero = tensor.storage is Storage.FLOAT and tensor.data.item() == 0
    if is_zero and reader and reader.strict and reader.function not in COMPARISONS:
        return f"hidden_zero({np.float32(tensor.data.item()).view(np.uint32):#x}u)"
    return f"{tensor.storage.vector}({literal(tensor.data.item(), tensor.storage)})"


def read_broadcast(position: int, tensor: Tensor, output: Tensor, slice_at: str = "gid.z") -> str:
    """An operand's part in a slice of the output pixel at `gid`."""
    if tensor.layout == output.layout:
        return str(Template(input_name(position), ("gid.x", "gid.y", slice_at)))
    at = indexing.broadcast_to(indexing.own_coordinates(output.shape), tensor.shape)
    if tensor.layout.channels == 1:
        return indexing.read_texel(position, tensor, at[:-1], "0") + ".xxxx"
    return indexing.read_texel(position, tensor, at[:-1], slice_at)


def _section(op: ops.Elementwise, node: Operator) -> str:
    """The most special section that there is for a function and its types."""
    source, files = node.inputs[-1], list(_FILES)
    if source.storage.is_long:
        files.insert(0, "xla/long.glsl")
    elif op.strict and source.storage is Storage.FLOAT:
        files.insert(0, "xla/strict.glsl")
    if op.function == "cast":
        variants = _cast_variants(source, node.output)
    else:
        variants = {Storage.INT: ["integer"], Storage.UINT: ["unsigned", "integer"]}.get(
            source.storage, []
        )
    names = [*(f"{op.function}:{variant}" for variant in variants), op.function]
    return next(f"{file}#{name}" for name in names for file in files if name in sections(file))


def _cast_variants(source: Tensor, target: Tensor) -> list[str]:
    if target.value_dtype == BOOL:
        return ["boolean"]
    if is_float(target.value_dtype):
        return ["to_float"] if source.storage.is_long else []
    if is_float(source.value_dtype):
        return ["float_to_long" if target.storage.is_long else "truncating"]
    return ["to_long"] if target.storage.is_long and not source.storage.is_long else []


def _narrowed(output: Tensor) -> Code:
    dtype = output.value_dtype
    if dtype == np.float16:
        return render(f"{_FILE}#narrow:float")
    if is_bfloat16(dtype):
        return render(f"{_FILE}#narrow:bfloat")
    if dtype.kind in "iu" and dtype.itemsize < 4:
        vector = Storage.INT.vector if dtype.kind == "i" else Storage.UINT.vector
        return render(f"{_FILE}#narrow:integer", T=vector, bits=8 * dtype.itemsize)
    return ()

"""Converters for resource variables. A handle is a constant that spells its variable's name."""

from dataclasses import replace

import numpy as np

from glfuse.base.errors import Unsupported
from glfuse.importers.tflite.reader import Reader, converts, require
from glfuse.importers.tflite.state import State
from glfuse.ir.builder import Builder
from glfuse.ir.graph import Graph
from glfuse.ir.tensor import Tensor
from glfuse.module.tables import text
from glfuse.reference import evaluate


@converts("VAR_HANDLE", takes_handles=True)
def _handle(reader: Reader) -> Tensor:
    fields = (text(getattr(reader.options, name, None)) for name in ("container", "sharedName"))
    name = "/".join(fields).removeprefix("/")
    return replace(Tensor.constant(np.frombuffer(name.encode(), np.uint8)), file_type="resource")


def _name(reader: Reader) -> str:
    handle = reader.input(0)
    require(handle.file_type == "resource", f"its operand {handle.name!r} is no variable's handle")
    return text(reader.constant(0).tobytes())


@converts("READ_VARIABLE", takes_handles=True)
def _read(reader: Reader) -> Tensor:
    return reader.elementwise("copy", reader.scope.state.read(reader, _name(reader)))


@converts("ASSIGN_VARIABLE", takes_handles=True, has_outputs=False)
def _assign(reader: Reader) -> Tensor:
    name, value = _name(reader), reader.input(1)
    if value.file_type:
        raise Unsupported(f"a variable of type {value.file_type} is not supported")
    reader.name = name
    reader.scope.state.current[name] = reader.elementwise("copy", value)
    return reader.scope.state.current[name]


@converts("CALL_ONCE", has_outputs=False)
def _call_once(reader: Reader) -> Tensor:
    """It has no inputs, so what it assigns is known now: the variables' initial values."""
    state, scratch = reader.scope.state, Builder(reader.name, reader.origins)
    before = state.snapshot()
    state.restore(State(before.initial))
    reader.scope.call(scratch, reader.option("initSubgraphIndex"), [])
    assigned = state.current
    values = evaluate(Graph((), assigned.values(), scratch.nodes), [])
    state.restore(before)
    for name, tensor in assigned.items():
        state.initial[name] = values[tensor].astype(tensor.value_dtype)
    return Tensor.constant(np.zeros(0, np.uint8), reader.name)

"""An imported model: its operator graph, and the file's operators that it came from."""

from dataclasses import dataclass
from typing import Any

from glfuse.ir.graph import Graph, Origin
from glfuse.ir.kernel import Shader
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor


@dataclass(frozen=True, eq=False)
class FileOperator:
    """An operator as the file lists it. The delegate accepts or declines these whole."""

    origin: Origin
    version: int
    options: Any  # the schema's table, or a custom operator's mapping
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    parts: tuple[Operator, ...]  # none, if it was folded into a constant


@dataclass(frozen=True, eq=False)
class Model:
    graph: Graph[Operator]
    file_operators: tuple[FileOperator, ...]
    is_tflite: bool = True  # only then is there a real delegate to emulate


AnyModel = Model | Graph[Shader]  # the second is a shader graph, written by hand


def graph_of(model: AnyModel) -> Graph[Any]:
    return model if isinstance(model, Graph) else model.graph

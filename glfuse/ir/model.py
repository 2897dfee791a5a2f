"""An imported model: its operator graph, and the file's operators that it came from."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from glfuse.base.errors import require
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Array
from glfuse.ir.ops import Foreign, Operator
from glfuse.ir.tensor import Tensor
from glfuse.ir.xla import Control


@dataclass(frozen=True, eq=False)
class FileOperator:
    """An operator as the file lists it. The delegate accepts or declines these whole.

    The variables that it reads follow its inputs. If it has no output, it is lent one. Neither
    has an index in the file.
    """

    origin: Origin
    version: int
    options: Any  # the schema's table, or a custom operator's mapping
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    parts: tuple[Operator, ...]  # none, if it was folded into a constant
    inlined: tuple["FileOperator", ...] = ()  # those of the subgraphs that it calls
    bodies: Callable[[], Sequence["Model"]] = tuple  # a loop's or a branch's, each read by itself

    @property
    def kind(self) -> Hashable:
        """What it has in common with its twin in another of a model's repeated blocks."""
        tensors = filter(None, (*self.inputs, *self.outputs))
        types = ((x.shape, x.dtype, x.data is None, x.scales is None) for x in tensors)
        options = dict(getattr(self.options, "__dict__", self.options or {}))
        options.pop("decompositionSubgraphIndex", None)
        return self.origin.name, repr(options), *types


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    initial: Array | None
    first_read: Tensor | None  # the result of its `ReadVariable`; none if it is assigned first
    final: Tensor


@dataclass(frozen=True, eq=False)
class Model:
    graph: Graph[Operator]
    file_operators: tuple[FileOperator, ...]
    is_tflite: bool = True  # only then is there a real delegate to emulate
    state: tuple[Variable, ...] = ()  # the graph computes a first run, from their initial values
    logits: Tensor | None = None  # the output from which a language model's next token is chosen

    @property
    def foreign(self) -> list[tuple[Origin, Foreign]]:
        return [(node.origins[0], node.op) for node in self.graph if isinstance(node.op, Foreign)]

    @property
    def has_control(self) -> bool:
        """Whether it has a loop or a branch that the host steers."""
        return any(isinstance(node.op, Control) for node in self.graph)

    @property
    def has_state(self) -> bool:
        """Whether a second run may differ from the first. A foreign operator can keep its own."""
        return bool(self.state or self.foreign)

    @property
    def why_stand_ins(self) -> str | None:
        """Why the reference does not give the model's true values, if it does not."""
        reasons = ((origin, op.values.why_stand_ins) for origin, op in self.foreign)
        return next((f"{origin} has no true values: {why}" for origin, why in reasons if why), None)

    @property
    def shared_outputs(self) -> list[int]:
        """The places of the outputs that are inputs too, or are listed again later."""
        inputs, outputs = self.graph.inputs, self.graph.outputs
        return [
            place
            for place, tensor in enumerate(outputs)
            if tensor.size and tensor.data is None and tensor in (*inputs, *outputs[place + 1 :])
        ]

    def require_computable(self) -> None:
        listing = "; ".join(f"{origin}: {op.reason}" for origin, op in self.foreign)
        advice = "`check`, `fuse`, `explain` and `fix` take such a model, but it cannot run on GL"
        require(not listing, f"{listing}. {advice}")

    def with_state_as_edges(self) -> tuple["Model", list[Variable]]:
        """The variables that carry over follow the inputs, and their final values the outputs."""
        carried = {variable.first_read: variable for variable in self.state if variable.first_read}
        for first, variable in carried.items():
            is_steady = (first.shape, first.value_dtype) == (
                variable.final.shape,
                variable.final.value_dtype,
            )
            change = f"changes from {first.describe()} to {variable.final.describe()}"
            require(is_steady, f"the variable {variable.name!r} {change}, so it cannot carry over")
        nodes = (node for node in self.graph if node.output not in carried)
        outputs = (*self.graph.outputs, *(variable.final for variable in carried.values()))
        graph = Graph((*self.graph.inputs, *carried), outputs, nodes)
        return replace(self, graph=graph), list(carried.values())


AnyModel = Model | Graph[Shader]  # the second is a shader graph, written by hand


def graph_of(model: AnyModel) -> Graph[Any]:
    return model if isinstance(model, Graph) else model.graph

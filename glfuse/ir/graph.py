"""The DAG behind both the operator graph and the shader graph."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Generic, NamedTuple, TypeVar, cast

import networkx as nx

from glfuse.ir.tensor import Tensor


class Origin(NamedTuple):
    """An operator of the user's file, or a node of a shader graph written by hand."""

    position: int
    name: str

    def __str__(self) -> str:
        return f"{self.name} #{self.position}"


NO_OPERATOR = Origin(-1, "")  # for trouble that no operator was shown to cause


@dataclass(frozen=True, eq=False)
class Node:
    """Operands are ordered and may repeat. `origins` starts with the node's main operator."""

    label: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    origins: tuple[Origin, ...]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def last_origin(self) -> Origin:
        """The operator whose result this node writes."""
        return max(self.origins)

    def validate(self) -> None:
        """Raise an `InputError` if the operands do not fit what the node computes."""

    def __str__(self) -> str:
        label = self.label if len(self.label) <= 40 else self.label[:37] + "..."
        return f"{label} #{self.origins[0].position}"


def joined_origins(*nodes: Node) -> tuple[Origin, ...]:
    return tuple(dict.fromkeys(origin for node in nodes for origin in node.origins))


N = TypeVar("N", bound=Node)
M = TypeVar("M", bound=Node)


class BrokenGraph(AssertionError):
    """A pass left the graph inconsistent: a bug in glfuse, not in the model."""


class Graph(Generic[N]):
    """Nodes in execution order, under keys that stay put while a node is rewritten.

    `dag` is bipartite: keys point to the tensors they write, tensors to the keys that read them.
    A tensor's consumers keep the order in which they were attached; the delegate's walk depends
    on it.
    """

    def __init__(
        self, inputs: Iterable[Tensor], outputs: Iterable[Tensor], nodes: Iterable[N] = ()
    ) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self._outputs = frozenset(self.outputs)
        self.dag: nx.DiGraph[int | Tensor] = nx.DiGraph()
        self.dag.add_nodes_from((*self.inputs, *self.outputs))
        self._nodes: dict[int, N] = {}
        self._keys = count()
        for node in nodes:
            self.add(node)

    def __len__(self) -> int:
        return len(self._nodes)

    def __iter__(self) -> Iterator[N]:
        return iter(self._nodes.values())

    def __contains__(self, key: int) -> bool:
        return key in self._nodes

    def __getitem__(self, key: int) -> N:
        return self._nodes[key]

    def walk(self) -> Iterator[int]:
        """Each key once, front to back, passing over nodes that were removed meanwhile."""
        return (key for key in list(self._nodes) if key in self._nodes)

    def producer(self, tensor: Tensor) -> int | None:
        return cast("int | None", next(self.dag.predecessors(tensor), None))

    def consumers(self, tensor: Tensor) -> list[int]:
        return cast("list[int]", list(self.dag.successors(tensor)))

    def consumer_count(self, tensor: Tensor) -> int:
        return len(self.dag.succ[tensor])

    def describe_other_readers(self, tensor: Tensor, reader: Node) -> str:
        readers = (self[key] for key in cast("Iterator[int]", self.dag.successors(tensor)))
        others = list(islice((str(node) for node in readers if node is not reader), 3))
        rest = self.consumer_count(tensor) - 1 - len(others)
        listing = ", ".join(others) + (f" and {rest} more" if rest > 0 else "")
        return f"{tensor.name!r} is also read by {listing}"

    def upstream_of(self, tensors: Iterable[Tensor]) -> set[int | Tensor]:
        """These tensors, and all that they are computed from."""
        layers = nx.bfs_layers(self.dag.reverse(copy=False), list(tensors))
        return {item for layer in layers for item in layer}

    def is_output(self, tensor: Tensor) -> bool:
        return tensor in self._outputs

    def is_used(self, tensor: Tensor) -> bool:
        return self.is_output(tensor) or self.consumer_count(tensor) > 0

    def is_edge(self, tensor: Tensor) -> bool:
        """Whether the caller supplies or receives this tensor."""
        return self.is_output(tensor) or self.producer(tensor) is None

    def with_nodes(self, nodes: Iterable[M]) -> "Graph[M]":
        return Graph(self.inputs, self.outputs, nodes)

    def add(self, node: N) -> int:
        key = next(self._keys)
        self.dag.add_node(key)
        self.replace(key, node)
        return key

    def remove(self, key: int) -> None:
        del self._nodes[key]
        self.dag.remove_node(key)

    def replace(self, key: int, node: N) -> None:
        old = self._nodes.get(key)
        if old is not None:
            self.dag.remove_edges_from((t, key) for t in set(old.inputs) - set(node.inputs))
            self.dag.remove_edges_from((key, t) for t in set(old.outputs) - set(node.outputs))
        self.dag.add_edges_from((tensor, key) for tensor in node.inputs)
        self.dag.add_edges_from((key, tensor) for tensor in node.outputs)
        self._nodes[key] = node

    def verify(self, stage: str, lost_outputs: Container[Tensor] = ()) -> None:
        """Check that every tensor is written once, before it is read, and so that no cycle exists.

        The delegate's passes can fuse a model output away; those are the `lost_outputs`.
        """
        written = set(self.inputs)

        def require_written(tensors: Iterable[Tensor], reader: object) -> None:
            for tensor in tensors:
                if tensor not in written and tensor.data is None and tensor.size:
                    raise BrokenGraph(f"after {stage}: {reader} reads unwritten {tensor.name!r}")

        for key, node in self._nodes.items():
            require_written(node.inputs, node)
            node.validate()
            edges = set(self.dag.predecessors(key)), set(self.dag.successors(key))
            if edges != (set(node.inputs), set(node.outputs)):
                raise BrokenGraph(f"after {stage}: the edges of {node} are not its operands")
            for tensor in node.outputs:
                if tensor in written or tensor.data is not None:
                    raise BrokenGraph(f"after {stage}: {node} writes {tensor.name!r} again")
                written.add(tensor)
        require_written((t for t in self.outputs if t not in lost_outputs), "the caller")

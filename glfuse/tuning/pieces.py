"""Cuts a model into the small pieces whose tiles are measured one by one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product, zip_longest

import networkx as nx

from glfuse.engines.modes import make_plan
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.ir.trace import Refusal
from glfuse.native.kernels.tiled import Tile
from glfuse.native.targets import Target
from glfuse.native.tiling import tiles

Choices = dict[str, Tile | None]

_TILES_PER_KERNEL = 12
_TILES_BEFORE_WORKGROUPS = 5
_WORKGROUPS = (32, 128, 16, 256)


@dataclass(frozen=True)
class _Listener(Target):
    """Notes which choices a plan asks for."""

    nodes: dict[str, Operator] = field(default_factory=dict)
    joined: dict[str, str] = field(default_factory=dict)  # the separable kernel of each part

    def tile(self, node: Operator) -> Tile:
        self.nodes[tiles.signature(node)] = node
        return super().tile(node)

    def separable_refusal(self, joined: Operator, *apart: Operator) -> Refusal | None:
        for node in (joined, *apart):
            self.tile(node)
        self.joined.update({tiles.signature(node): tiles.signature(joined) for node in apart})
        return super().separable_refusal(joined, *apart)


@dataclass(eq=False)
class Piece:
    """A dispatch, or a depthwise and a pointwise one that could be joined, as a model."""

    model: Model
    seconds: float  # of all its occurrences in one run
    nodes: dict[str, Operator]
    joined: dict[str, str]

    def proposals(self, target: Target) -> Iterator[Choices]:
        """Changes to try, the most promising first. Each builds on what `target` holds by then."""

        def ranked(node: Operator) -> list[Tile]:
            estimates = target.estimates(node)
            return sorted(estimates, key=lambda tile: estimates[tile].running)

        rankings = [ranked(node)[:_TILES_PER_KERNEL] for node in self.nodes.values()]
        for rank, row in enumerate(zip_longest(*rankings), 1):
            yield from (
                self._choosing(key, tile) for key, tile in zip(self.nodes, row, strict=True) if tile
            )
            if rank == _TILES_BEFORE_WORKGROUPS and target.has_free_workgroups:
                for size, (key, node) in product(_WORKGROUPS, self.nodes.items()):
                    yield {key: replace(target.tile(node), workgroup=size)}

    def _choosing(self, key: str, tile: Tile) -> Choices:
        return {key: tile} | ({self.joined[key]: None} if key in self.joined else {})


def find_pieces(model: Model, plan: Plan, seconds: Sequence[float], target: Target) -> list[Piece]:
    together: nx.utils.UnionFind[Origin] = nx.utils.UnionFind()
    for dispatch in plan.dispatches:
        together.union(*dispatch.shader.origins)
    for decision in plan.trace.decisions:
        if decision.pass_name in ("separable", "swap_resize"):
            together.union(*(node.origins[0] for node in decision.nodes))
    members: dict[Origin, list[Operator]] = {}
    for node in model.graph:
        members.setdefault(together[node.origins[0]], []).append(node)
    spent = dict.fromkeys(members, 0.0)
    for dispatch, time in zip(plan.dispatches, seconds, strict=True):
        spent[together[dispatch.shader.origins[0]]] += time
    pieces: dict[tuple[str, ...], Piece] = {}
    for key, nodes in members.items():
        part, listener = _model_of(model.graph, nodes), _Listener(target.costs)
        make_plan(part, PlanOptions("tuned"), listener)
        if listener.nodes:
            piece = Piece(part, 0, listener.nodes, listener.joined)
            pieces.setdefault(tuple(listener.nodes), piece).seconds += spent[key]
    return list(pieces.values())


def _model_of(graph: Graph[Operator], nodes: list[Operator]) -> Model:
    written = dict.fromkeys(tensor for node in nodes for tensor in node.outputs)
    read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs)
    inputs = [tensor for tensor in read if tensor not in written and tensor.data is None]

    def is_read_outside(key: int) -> bool:
        return graph[key] not in nodes

    outputs = [
        t for t in written if graph.is_output(t) or any(map(is_read_outside, graph.consumers(t)))
    ]
    return Model(Graph(inputs, outputs, nodes), ())

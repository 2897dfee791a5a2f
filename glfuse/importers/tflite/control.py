"""Converters for operators that call other subgraphs.

They are written out wherever constants decide their course. Otherwise they become XLA's loop or
branch, whose regions take the constants in, and pass the variables along as further operands.
"""

from collections.abc import Sequence

from glfuse.base.errors import Unsupported
from glfuse.importers.tflite.joins import with_direct_joins
from glfuse.importers.tflite.reader import Reader, converts, on_grid, require, require_bools
from glfuse.ir import xla
from glfuse.ir.builder import Builder, needed
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import INT32, Tensor

_MOST_UNROLLED_NODES = 20_000


def _operands(reader: Reader) -> list[Tensor]:
    return reader.inputs() if reader.operands else []


@converts("STABLEHLO_COMPOSITE", takes_handles=True)
def _composite(reader: Reader) -> list[Tensor]:
    subgraph = reader.option("decompositionSubgraphIndex")
    return reader.scope.call(reader, subgraph, _operands(reader))


@converts("IF", takes_handles=True, has_outputs=False)
def _if(reader: Reader) -> list[Tensor]:
    condition, *operands = reader.inputs()
    condition = _condition([condition])
    branches = reader.option("elseSubgraphIndex"), reader.option("thenSubgraphIndex")
    if condition.data is not None:
        return reader.scope.call(reader, branches[int(condition.data.item())], operands)
    regions = _Regions(reader, operands, [x.data is None for x in operands])
    other, then = map(regions.with_variables, branches)
    _require_alike(then.outputs, other.outputs, "its branches return")
    choice = reader.elementwise("cast", reader.reshape(condition, ()), dtype=INT32)
    op = xla.Conditional(reader.name, (other, then))
    return regions.emit(op, [choice, *regions.operands * 2], then.outputs)


@converts("WHILE", takes_handles=True)
def _while(reader: Reader) -> list[Tensor]:
    subgraphs = reader.option("condSubgraphIndex"), reader.option("bodySubgraphIndex")
    before, mark = reader.scope.state.snapshot(), len(reader.scope.inlined)
    if (results := _unrolled(reader, *subgraphs)) is not None:
        return results
    reader.nodes.clear()
    reader.scope.state.restore(before)
    del reader.scope.inlined[mark:]
    return _looped(reader, *subgraphs)


def _unrolled(reader: Reader, condition: int, body: int) -> list[Tensor] | None:
    """The results, unless the loop's length depends on the inputs or is too great."""
    scope, carried = reader.scope, reader.inputs()
    while len(reader.nodes) <= _MOST_UNROLLED_NODES and scope.may_unroll:
        goes_on = _condition(scope.call(reader, condition, carried)).data
        if goes_on is None:
            return None
        if not goes_on.item():
            _drop_unread(reader, carried)
            return carried
        carried = scope.call(reader, body, carried)
    return None


def _drop_unread(reader: Reader, results: Sequence[Tensor]) -> None:
    state = reader.scope.state
    wanted = [*results, *state.current.values(), *state.first_reads.values()]
    reader.nodes[:] = needed(Graph((), wanted, with_direct_joins(reader.nodes)))


def _looped(reader: Reader, condition: int, body: int) -> list[Tensor]:
    operands, subgraph = reader.inputs(), reader.scope.subgraph(body)
    varies = [
        x.data is None or not (subgraph.passes_through(i) or x.file_type == "resource")
        for i, x in enumerate(operands)
    ]
    regions = _Regions(reader, operands, varies)
    test, step = regions.condition(condition), regions.with_variables(body, kept=varies)
    _require_alike(step.inputs, step.outputs, "its body takes and returns")
    loop = xla.While(reader.name, (test, step))
    results = iter(regions.emit(loop, regions.operands, step.inputs))
    pairs = zip(operands, varies, strict=True)
    return [next(results) if is_varying else x for x, is_varying in pairs]


def _condition(tensors: Sequence[Tensor]) -> Tensor:
    require(len(tensors) == 1 and tensors[0].size == 1, "its condition must be one boolean")
    require_bools(*tensors)
    return tensors[0]


def _require_alike(ours: Sequence[Tensor], theirs: Sequence[Tensor], what: str) -> None:
    require(len(ours) == len(theirs), f"{what} {len(ours)} and {len(theirs)} tensors")
    for a, b in zip(ours, theirs, strict=True):
        if (a.shape, a.value_dtype) != (b.shape, b.value_dtype) or a.file_type or b.file_type:
            raise Unsupported(f"{what} {a.describe()} and {b.describe()}")


class _Regions:
    """Imports the subgraphs of one operator as regions. `varies` picks their operands."""

    def __init__(self, reader: Reader, arguments: Sequence[Tensor], varies: Sequence[bool]) -> None:
        self._reader, self._arguments, self._varies = reader, arguments, varies
        self._state = state = reader.scope.state
        self._names = list({**state.initial, **state.current})
        self.operands = [x for x, is_varying in zip(arguments, varies, strict=True) if is_varying]
        self.operands += [state.read(reader, name) for name in self._names]

    def condition(self, subgraph: int) -> Graph[Operator]:
        inner, parameters, results, assigned = self._call(subgraph)
        if assigned != parameters[len(parameters) - len(assigned) :]:
            raise Unsupported("its condition assigns a variable")
        return needed(Graph(parameters, [inner.reshape(_condition(results), ())], inner.nodes))

    def with_variables(self, subgraph: int, kept: Sequence[bool] | None = None) -> Graph[Operator]:
        """A region that returns the results that are `kept`, and then the variables."""
        inner, parameters, results, assigned = self._call(subgraph)
        if kept is not None:
            require(len(kept) == len(results), f"its body must return {len(kept)} tensors")
            results = [x for x, is_kept in zip(results, kept, strict=True) if is_kept]
        return needed(Graph(parameters, [*results, *assigned], inner.nodes))

    def _call(self, subgraph: int) -> tuple[Builder, list[Tensor], list[Tensor], list[Tensor]]:
        reader, state = self._reader, self._state
        inner, before = Builder(reader.name, reader.origins), state.snapshot()
        parameters = [Tensor(x.name, x.shape, x.value_dtype) for x in self.operands]
        given = (_like(inner, *pair) for pair in zip(parameters, self.operands, strict=True))
        pairs = zip(self._arguments, self._varies, strict=True)
        arguments = [next(given) if is_varying else x for x, is_varying in pairs]
        state.current.update(zip(self._names, given, strict=True))
        results = reader.scope.call(inner, subgraph, arguments)
        if new := [name for name in state.current if name not in self._names]:
            raise Unsupported(f"it may or may not give the variable {new[0]!r} its first value")
        assigned = [state.current[name] for name in self._names]
        state.restore(before)
        return inner, parameters, results, assigned

    def emit(
        self, op: xla.Control, inputs: Sequence[Tensor], like: Sequence[Tensor]
    ) -> list[Tensor]:
        """The node's results, less the variables."""
        reader = self._reader
        if not like:
            return []
        results = reader.emit_several(op, inputs, [(x.shape, x.value_dtype) for x in like])
        count = len(results) - len(self._names)
        self._state.current.update(zip(self._names, results[count:], strict=True))
        return list(results[:count])


def _like(inner: Builder, parameter: Tensor, operand: Tensor) -> Tensor:
    """A region takes real numbers, but its operators must see their operand's steps."""
    if operand.file_type:
        raise Unsupported(f"it carries {operand.name!r}, whose type is {operand.file_type}")
    return on_grid(inner, parameter, operand)

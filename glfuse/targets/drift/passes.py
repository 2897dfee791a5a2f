"""ML Drift's passes, in its order. The result is a plan without code, which cannot run."""

from dataclasses import replace

from glfuse.base.choices import DRIFT_ENGINE
from glfuse.faults.axes import NEGATIVE_AXIS
from glfuse.faults.fusion import DUPLICATE_INPUT, OUTPUT_FUSED_AWAY
from glfuse.faults.operators import SLOPE_NAMES_CLASH
from glfuse.faults.padding import INFINITE_PAD_VALUE
from glfuse.faults.splitting import SPLIT_HALVES_MERGED
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.faults.weighted import DEQUANTIZED_CONSTANT_SHAPE, SPARSE_WEIGHTS_LOST
from glfuse.ir.fault import Effect, Fault, Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.passes import Compilation, Pass, rewriting, run_passes
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Trace
from glfuse.targets.drift.buffers import count_buffers, note_large_weights
from glfuse.targets.drift.edges import note_shared_outputs
from glfuse.targets.drift.parsing import PARSERS
from glfuse.targets.drift.parsing.layers import misshapen_operand
from glfuse.targets.drift.partition import partition
from glfuse.targets.drift.steps import steps_of
from glfuse.targets.drift.subgraphs import FINDERS
from glfuse.targets.gl import passes as gl
from glfuse.targets.gl.partition import cut_off
from glfuse.targets.gl.support import sparse_weights
from glfuse.targets.planner import fusion, lanes, rewrites
from glfuse.targets.planner import passes as planner
from glfuse.targets.planner.dialect import Dialect
from glfuse.targets.planner.kernels import keeps_shape
from glfuse.targets.planner.parsing import parse
from glfuse.targets.planner.parsing.context import ParseContext

# Rewrites that it shares with the GL delegate cause these, and there they stop the start.
_CRASHES = DUPLICATE_INPUT, INFINITE_PAD_VALUE, NEGATIVE_AXIS, SLOPE_NAMES_CLASH
_EFFECTS = {
    **dict.fromkeys((OUTPUT_FUSED_AWAY, SPLIT_HALVES_MERGED), Effect.WRONG_NUMBERS),
    **dict.fromkeys(_CRASHES, Effect.FAILED),
}
_DIALECT = Dialect(
    finders=FINDERS,
    steps=steps_of,
    is_linkable=keeps_shape,
    closes_diamond=lambda node: True,
    joins_past_outputs=False,
    links_to_splits=True,
)


def _parse(context: ParseContext) -> None:
    PARSERS[context.origin.name](context)
    if not context.sparse.isdisjoint(context.operator.inputs):
        context.hazard(SPARSE_WEIGHTS_LOST, "has sparse weights, which do not reach the GPU")
    if x := misshapen_operand(context):
        words = f"reads a dequantized constant of {list(x.shape)}, which is laid out wrongly"
        context.hazard(DEQUANTIZED_CONSTANT_SHAPE, words, Effect.FAILED)
    note_large_weights(context)


def _import(state: gl.ModelCompilation) -> None:
    note_shared_outputs(state.model, state.trace)
    taken = partition(state.model, state.trace)
    sparse = sparse_weights(state.model)
    state.graph, state.counterparts = parse(taken, sparse, _parse, state.trace)
    state.on_cpu = taken.on_cpu


def _follow_spare_lanes(state: Compilation) -> None:
    lanes.note_sums(state, lanes.spares_in(state.graph))


_DROP_RESHAPES = rewriting(
    "drop_no_op", "drops a reshape that changes nothing", rewrites.drop_reshapes
)
_AFTER_IMPORT: tuple[Pass[Compilation], ...] = (
    *planner.FIRST,
    _DROP_RESHAPES,
    rewriting("merge_reshapes", "makes one reshape of two in a row", rewrites.merge_reshapes),
    _DROP_RESHAPES,
    *planner.SIMPLIFY,
    planner.POOL_TO_MEAN,
    planner.MERGE_PAD_INTO_SUM,
    Pass("follow_lanes", "follows the values past the last channel", _follow_spare_lanes),
    planner.group(_DIALECT),
    planner.ORDER_OPERANDS,
    rewriting("drop_no_op", "drops a split into a single piece", rewrites.drop_whole_splits),
    planner.kernels(_DIALECT),
    rewriting("reorder", "merges reshapes and transposes of whole slices", fusion.merge_reorders),
    *planner.linking(_DIALECT),
    Pass("count_buffers", "finds the kernels that WebGPU would refuse", count_buffers),
)
PASSES: tuple[Pass[gl.ModelCompilation], ...] = (
    Pass("import", "takes the largest partition, and reads it onto BHWC maps", _import),
    *_AFTER_IMPORT,
)


def plan_drift(model: Model, options: PlanOptions) -> Plan:
    state = gl.ModelCompilation(model.graph, options, _new_trace(), model)
    run_passes(PASSES, state)
    state.trace.hazards = _in_order(model, state.trace.hazards)
    return planner.plan_of(state)


def predict_drift(model: Model) -> list[Hazard]:
    """Where a known fault could strike in a real run, the rare ones included.

    A real engine may split the model otherwise than the plan, so the operators that are only cut
    off from the largest partition are planned too.
    """
    trace, sparse = _new_trace(), sparse_weights(model)
    note_shared_outputs(model, trace)
    taken = partition(model, trace)
    for part in (taken, cut_off(model, taken)):
        graph, _ = parse(part, sparse, _parse, trace)
        run_passes(_AFTER_IMPORT, Compilation(graph, PlanOptions(), trace))
    faults = [hazard for hazard in trace.hazards if hazard.fault is not UNSUPPORTED]
    return _in_order(model, faults + trace.rare_hazards)


def _new_trace() -> Trace:
    return Trace(engine=DRIFT_ENGINE, effects=_EFFECTS, has_patterns=True)


def _in_order(model: Model, hazards: list[Hazard]) -> list[Hazard]:
    """Each once, in the file's order, and on the file's tensor instead of the plan's."""
    results = {operator.origin: operator.outputs for operator in model.file_operators}
    found: dict[tuple[Origin, Fault, Tensor], Hazard] = {}
    for hazard in sorted(hazards, key=lambda hazard: hazard.origin):
        tensor = next(iter(results.get(hazard.origin, ())), hazard.tensor)
        found.setdefault((hazard.origin, hazard.fault, tensor), replace(hazard, tensor=tensor))
    return list(found.values())

"""ML Drift's passes, in its order. The result is a plan without code, which cannot run."""

from dataclasses import replace
from functools import partial

from glfuse.base.choices import DRIFT_ENGINE
from glfuse.faults.fusion import DUPLICATE_INPUT, OUTPUT_FUSED_AWAY
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Fault, Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.passes import Compilation, Pass, rewriting, run_passes
from glfuse.ir.plan import Dispatch, Plan
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Trace
from glfuse.targets.drift import fusion, grouping, rewrites
from glfuse.targets.drift.buffers import count_buffers
from glfuse.targets.drift.edges import note_shared_outputs, sparse_weights
from glfuse.targets.drift.kernels import choose_kernels
from glfuse.targets.drift.lanes import follow_spare_lanes
from glfuse.targets.drift.parsing import parse
from glfuse.targets.drift.partition import partition
from glfuse.targets.gl import passes as gl
from glfuse.targets.gl.partition import cut_off

# Rewrites that it shares with the GL delegate cause these, and there they stop the start.
_EFFECTS = {OUTPUT_FUSED_AWAY: Effect.WRONG_NUMBERS, DUPLICATE_INPUT: Effect.FAILED}


def _import(state: gl.ModelCompilation) -> None:
    note_shared_outputs(state.model, state.trace)
    taken = partition(state.model, state.trace)
    state.graph, state.counterparts = parse(taken, sparse_weights(state.model), state.trace)
    state.on_cpu = taken.on_cpu


def _drop_follower(label: str) -> Pass[Compilation]:
    summary = f"drops each {label} that it takes for a copy"
    return rewriting("drop_no_op", summary, partial(rewrites.drop_followers, label))


_DROP_RESHAPES = rewriting(
    "drop_no_op", "drops a reshape that changes nothing", rewrites.drop_reshapes
)
_AFTER_IMPORT: tuple[Pass[Compilation], ...] = (
    rewriting("quantize", "rounds wherever the file stores integers", rewrites.insert_rounding),
    *map(_drop_follower, ("resize", "add", "concat")),
    _DROP_RESHAPES,
    rewriting("merge_reshapes", "makes one reshape of two in a row", rewrites.merge_reshapes),
    _DROP_RESHAPES,
    gl.drop_no_op(ops.Slice),
    gl.CONCAT_TO_PAD,
    gl.TO_FULLY_CONNECTED,
    *gl.pad_merges(rewrites.merge_pads),
    *gl.FOLD_CONSTANTS,
    rewriting("pool_to_mean", "turns a pool of a whole map into a mean", rewrites.pool_to_mean),
    rewriting("merge_pad", "merges a pad of the channels into a sum", rewrites.merge_pad_into_sum),
    Pass("follow_lanes", "follows the values past the last channel", follow_spare_lanes),
    Pass("subgraph", "makes one operation of each group that it knows", grouping.group),
    rewriting(
        "order_operands", "puts the latest operand of ADD and MUL first", grouping.order_operands
    ),
    rewriting("drop_no_op", "drops a split into a single piece", rewrites.drop_whole_splits),
    Pass("kernels", "gives each operation its kernels", choose_kernels),
    rewriting("reorder", "merges reshapes and transposes of whole slices", fusion.merge_reorders),
    rewriting("join", "joins elementwise chains and diamonds", fusion.join_elementwise),
    rewriting("link", "appends an elementwise kernel to its first operand's", fusion.link),
    Pass("count_buffers", "finds the kernels that WebGPU would refuse", count_buffers),
)
PASSES: tuple[Pass[gl.ModelCompilation], ...] = (
    Pass("import", "takes the largest partition, and reads it onto BHWC maps", _import),
    *_AFTER_IMPORT,
)


def plan_drift(model: Model, options: PlanOptions) -> Plan:
    state = gl.ModelCompilation(model.graph, options, _new_trace(), model)
    run_passes(PASSES, state)
    graph, trace = state.graph, state.trace
    trace.hazards = _in_order(model, trace.hazards)
    stored = (tensor for node in graph for tensor in (*node.inputs, *node.outputs))
    return Plan(
        graph=graph,
        dispatches=tuple(Dispatch(shader, (1, 1, 1)) for shader in graph),
        inputs=model.graph.inputs,
        outputs=model.graph.outputs,
        trace=trace,
        halves=frozenset(t for t in stored if options.fp16 and t.value_dtype.kind == "f"),
        counterparts=state.counterparts,
        on_cpu=state.on_cpu,
        has_glsl=False,
    )


def predict_drift(model: Model) -> list[Hazard]:
    """Where a known fault could strike in a real run, the rare ones included.

    A real engine may split the model otherwise than the plan, so the operators that are only cut
    off from the largest partition are planned too.
    """
    trace, sparse = _new_trace(), sparse_weights(model)
    note_shared_outputs(model, trace)
    taken = partition(model, trace)
    for part in (taken, cut_off(model, taken)):
        graph, _ = parse(part, sparse, trace)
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

"""ML Drift's passes, in its order. The result is a plan without code, which cannot run."""

from functools import partial

from glfuse.ir import ops
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.passes import Compilation, Pass, rewriting, run_passes
from glfuse.ir.plan import Dispatch, Plan
from glfuse.ir.trace import Trace
from glfuse.targets.drift import fusion, grouping, rewrites
from glfuse.targets.drift.forecast import hazards_of_plan
from glfuse.targets.drift.kernels import choose_kernels
from glfuse.targets.drift.parsing import parse
from glfuse.targets.drift.partition import partition
from glfuse.targets.gl import passes as gl


def _import(state: gl.ModelCompilation) -> None:
    taken = partition(state.model, state.trace)
    state.graph, state.counterparts = parse(taken)
    state.on_cpu = taken.on_cpu


def _drop_follower(label: str) -> Pass[Compilation]:
    summary = f"drops each {label} that it takes for a copy"
    return rewriting("drop_no_op", summary, partial(rewrites.drop_followers, label))


_DROP_RESHAPES = rewriting(
    "drop_no_op", "drops a reshape that changes nothing", rewrites.drop_reshapes
)
PASSES: tuple[Pass[gl.ModelCompilation], ...] = (
    Pass("import", "takes the largest partition, and reads it onto BHWC maps", _import),
    rewriting("quantize", "rounds wherever the file stores integers", rewrites.insert_rounding),
    *map(_drop_follower, ("resize", "add", "concat")),
    _DROP_RESHAPES,
    rewriting("merge_reshapes", "makes one reshape of two in a row", rewrites.merge_reshapes),
    _DROP_RESHAPES,
    gl.drop_no_op(ops.Slice),
    gl.CONCAT_TO_PAD,
    gl.TO_FULLY_CONNECTED,
    *gl.MERGE_PADS,
    *gl.FOLD_CONSTANTS,
    rewriting("pool_to_mean", "turns a pool of a whole map into a mean", rewrites.pool_to_mean),
    rewriting("merge_pad", "merges a pad of the channels into a sum", rewrites.merge_pad_into_sum),
    Pass("subgraph", "makes one operation of each group that it knows", grouping.group),
    rewriting(
        "order_operands", "puts the latest operand of ADD and MUL first", grouping.order_operands
    ),
    rewriting("drop_no_op", "drops a split into a single piece", rewrites.drop_whole_splits),
    Pass("kernels", "gives each operation its kernels", choose_kernels),
    rewriting("reorder", "merges reshapes and transposes of whole slices", fusion.merge_reorders),
    rewriting("join", "joins elementwise chains and diamonds", fusion.join_elementwise),
    rewriting("link", "appends an elementwise kernel to its first operand's", fusion.link),
)


def plan_drift(model: Model, options: PlanOptions) -> Plan:
    state = gl.ModelCompilation(model.graph, options, Trace(), model)
    run_passes(PASSES, state)
    graph, trace = state.graph, state.trace
    trace.hazards = hazards_of_plan(model, trace, state.on_cpu)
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

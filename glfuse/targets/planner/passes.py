"""The passes that both dialects have. Each lists them in its own order, with others between."""

from functools import partial

from glfuse.ir import ops
from glfuse.ir.passes import Compilation, Pass, rewriting
from glfuse.ir.plan import Dispatch, Plan
from glfuse.targets.gl import passes as gl
from glfuse.targets.planner import fusion, grouping, rewrites
from glfuse.targets.planner.dialect import Dialect
from glfuse.targets.planner.kernels import choose_kernels


def _drop_follower(label: str) -> Pass[Compilation]:
    summary = f"drops each {label} that it takes for a copy"
    return rewriting("drop_no_op", summary, partial(rewrites.drop_followers, label))


FIRST = (
    rewriting("quantize", "rounds wherever the file stores integers", rewrites.insert_rounding),
    *map(_drop_follower, ("resize", "add", "concat")),
)
SIMPLIFY = (
    gl.drop_no_op(ops.Slice),
    gl.CONCAT_TO_PAD,
    gl.TO_FULLY_CONNECTED,
    *gl.pad_merges(rewrites.merge_pads),
    *gl.FOLD_CONSTANTS,
)
POOL_TO_MEAN = rewriting(
    "pool_to_mean", "turns a pool of a whole map into a mean", rewrites.pool_to_mean
)
MERGE_PAD_INTO_SUM = rewriting(
    "merge_pad", "merges a pad of the channels into a sum", rewrites.merge_pad_into_sum
)
ORDER_OPERANDS = rewriting(
    "order_operands", "puts the latest operand of ADD and MUL first", grouping.order_operands
)


def group(dialect: Dialect) -> Pass[Compilation]:
    summary = "makes one operation of each group that it knows"
    return Pass("subgraph", summary, partial(grouping.group, dialect), ("subgraph",))


def kernels(dialect: Dialect) -> Pass[Compilation]:
    return Pass("kernels", "gives each operation its kernels", partial(choose_kernels, dialect))


def linking(dialect: Dialect) -> tuple[Pass[Compilation], ...]:
    join, link = (partial(merge, dialect) for merge in (fusion.join_elementwise, fusion.link))
    return (
        rewriting("join", "joins elementwise chains and diamonds", join),
        rewriting("link", "appends an elementwise kernel to its first operand's", link),
    )


def plan_of(state: gl.ModelCompilation) -> Plan:
    """Its kernels only describe themselves."""
    graph, is_half = state.graph, state.options.fp16
    stored = (tensor for node in graph for tensor in (*node.inputs, *node.outputs))
    return Plan(
        graph=graph,
        dispatches=tuple(Dispatch(shader, (1, 1, 1)) for shader in graph),
        inputs=state.model.graph.inputs,
        outputs=state.model.graph.outputs,
        trace=state.trace,
        halves=frozenset(t for t in stored if is_half and t.value_dtype.kind == "f"),
        counterparts=state.counterparts,
        on_cpu=state.on_cpu,
        has_glsl=False,
    )

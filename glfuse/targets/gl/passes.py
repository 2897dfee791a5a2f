"""The real delegate's passes, in its order. Each runs once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from glfuse.faults.unsupported import UNSUPPORTED, blocker
from glfuse.glsl.dispatches import dispatch_of, stored_as_halves
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.ir.passes import Compilation, Pass, rewriting, run_passes
from glfuse.ir.plan import Plan
from glfuse.ir.trace import Trace
from glfuse.targets.gl.devices import DEVICES
from glfuse.targets.gl.fusion.auto_input import fuse_auto_input
from glfuse.targets.gl.fusion.buffers import count_buffers
from glfuse.targets.gl.fusion.pairs import fuse_in_place, fuse_inline
from glfuse.targets.gl.kernels import choose_kernels
from glfuse.targets.gl.parsing import parse
from glfuse.targets.gl.partition import OUTSIDE, Partition, cut_off, partition
from glfuse.targets.gl.rewrites import folding, landmarks, simplification
from glfuse.targets.gl.rewrites.quantization import insert_quantization

_Planner = Callable[[Model, PlanOptions], Plan]
_TAKE_BORDERS = {
    ops.Convolution: "convolution",
    ops.Pool: "pool",
    ops.Depthwise: "depthwise convolution",
}


@dataclass
class ModelCompilation(Compilation):
    model: Model


def _import(state: ModelCompilation) -> None:
    taken = partition(state.model, state.trace)
    state.graph, state.counterparts = parse(taken, state.trace)
    outside = Trace()
    if (rest := cut_off(state.model, taken)).operators:
        run_passes(_TO_KERNELS, Compilation(parse(rest, outside)[0], state.options, outside))
    note_stoppers(state, taken, outside, plan_delegate)


def note_stoppers(
    state: ModelCompilation, taken: Partition, outside: Trace, plan: _Planner
) -> None:
    """`outside` is of the claimed operators that were not taken, as if they were."""
    state.on_cpu = on_cpu = dict(taken.on_cpu)
    for hazard in _stoppers(outside):
        state.trace.hazards.append(hazard)
        message = f"{OUTSIDE.message}, and would stop the delegate: {hazard.reason}"
        on_cpu[hazard.origin] = OUTSIDE._replace(message=message)
    state.trace.hazards += _failing_bodies(state, plan)


def _failing_bodies(state: ModelCompilation, plan: _Planner) -> Iterator[Hazard]:
    """The delegate is offered every subgraph, and one that it fails on stops all of it."""
    plain = replace(state.options, switched_off=frozenset())
    for operator in state.model.file_operators:
        hazards = (h for body in operator.bodies() for h in plan(body, plain).trace.hazards)
        if fatal := next((hazard for hazard in hazards if hazard.is_fatal), None):
            reason = f"in a subgraph of it, {fatal.origin.name}: {fatal.reason or fatal.code}"
            yield blocker(operator, reason, Effect.NO_START, state.trace.engine)


def _stoppers(trace: Trace) -> Iterator[Hazard]:
    """The operators that would stop the delegate if it took them."""
    for hazard in {hazard.origin: hazard for hazard in trace.hazards if hazard.reason}.values():
        message = f"{hazard.origin} stays on the CPU, and would stop the delegate: {hazard.reason}"
        yield replace(
            hazard, fault=UNSUPPORTED, message=message, effect=Effect.LEFT_TO_CPU, would_stop=True
        )


def drop_no_op(kind: type[ops.Op]) -> Pass[Compilation]:
    summary = f"drops a {kind.__name__.lower()} that changes nothing"
    return rewriting("drop_no_op", summary, partial(simplification.drop_no_ops, kind))


def pad_merges(
    merge: Callable[[type[ops.Op], Graph[Operator], Trace], None],
) -> list[Pass[Compilation]]:
    summary = "merges a zero pad of height and width into the {} after it"
    return [
        rewriting("merge_pad", summary.format(name), partial(merge, kind))
        for kind, name in _TAKE_BORDERS.items()
    ]


def _fold(function: str, side: str) -> Pass[Compilation]:
    fold = {"before": folding.fold_following, "after": folding.fold_preceding}[side]
    summary = f"folds a scalar or per-channel {function.upper()} into the weights {side} it"
    return rewriting("fold_constant", summary, partial(fold, function))


CONCAT_TO_PAD = rewriting(
    "concat_to_pad", "turns a concat with zeros into a pad", simplification.concat_to_pad
)
TO_FULLY_CONNECTED = rewriting(
    "to_fully_connected",
    "turns a pointwise convolution on a 1x1 map into a fully connected layer",
    simplification.convolution_to_fully_connected,
)
FOLD_CONSTANTS = (
    _fold("mul", "before"),
    _fold("add", "before"),
    _fold("add", "after"),
    _fold("mul", "after"),
)
FUSION = (
    rewriting("inline", "appends an elementwise node to its only producer", fuse_inline),
    rewriting("in_place", "pastes an elementwise node at its producer's markers", fuse_in_place),
    rewriting("auto_input", "lets a node take in the producers of its inputs", fuse_auto_input),
)
_COUNT_BUFFERS = Pass("count_buffers", "finds the shaders that would not link", count_buffers)

SHADER_PASSES = (
    Pass[Compilation]("kernels", "takes each node's kernel as it is written", lambda state: None),
    *FUSION,
    _COUNT_BUFFERS,
)
_TO_KERNELS: tuple[Pass[Compilation], ...] = (
    rewriting("unwrap_landmarks", "drops the reshapes around landmarks", landmarks.drop_wrappers),
    Pass("quantize", "rounds wherever the file stores integers", insert_quantization),
    *map(drop_no_op, (ops.Resize, ops.Concat, ops.Reshape, ops.Slice)),
    CONCAT_TO_PAD,
    TO_FULLY_CONNECTED,
    *pad_merges(simplification.merge_pads),
    *FOLD_CONSTANTS,
    Pass("kernels", "gives each node its kernel", choose_kernels),
)
MODEL_PASSES: tuple[Pass[ModelCompilation], ...] = (
    Pass("import", "takes the largest partition, and reads it onto BHWC maps", _import),
    *_TO_KERNELS,
    *FUSION,
    _COUNT_BUFFERS,
)


def plan_delegate(model: Model | Graph[Shader], options: PlanOptions) -> Plan:
    trace = Trace(options.switched_off)
    if isinstance(model, Graph):
        written = Compilation(model.with_nodes(model), options, trace)
        run_passes(SHADER_PASSES, written)
        return _plan(written)
    state = ModelCompilation(model.graph, options, trace, model)
    run_passes(MODEL_PASSES, state)
    edges = model.graph
    return replace(
        _plan(state), inputs=edges.inputs, outputs=edges.outputs, uniforms=not options.fp16
    )


def _plan(state: Compilation) -> Plan:
    graph, device = state.graph, DEVICES[state.options.device]
    running = (shader for shader in graph if shader.kernel.runs)
    return Plan(
        graph=graph,
        dispatches=tuple(dispatch_of(shader, device.default_workgroup) for shader in running),
        inputs=graph.inputs,
        outputs=graph.outputs,
        trace=state.trace,
        halves=stored_as_halves(graph, state.options, state.trace),
        textures=device.uses_textures,
        counterparts=state.counterparts,
        on_cpu=state.on_cpu,
    )

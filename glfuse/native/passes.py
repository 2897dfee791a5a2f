"""The passes of `none` and `tuned`: the same kernels and the same fusion, with different reach.

HLO takes this way in `delegate` mode too, and only its fusion passes are the delegate's.
"""

from dataclasses import dataclass, field, replace
from functools import partial

from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.glsl.dispatches import dispatch_of, shader_of, stored_as_halves
from glfuse.ir import ops, xla
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.ir.passes import Compilation, Pass, rewriting, run_passes
from glfuse.ir.plan import Control, Dispatch, Plan
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Refusal, Trace
from glfuse.native.delegate_fusion import protect_kernels, without_literals
from glfuse.native.fusion import fuse_tuned
from glfuse.native.kernels import placeholder_kernel, portable_kernel
from glfuse.native.lowering.operators import lower
from glfuse.native.rewrites import layers
from glfuse.native.rewrites.attention import view_operands
from glfuse.native.rewrites.rng import decompose_rng
from glfuse.native.rewrites.rows import join_rows
from glfuse.native.rewrites.topk import rewrite_top_k
from glfuse.native.targets import Target
from glfuse.targets.gl import passes as delegate
from glfuse.targets.gl.devices import DEVICES


@dataclass
class NativeCompilation(Compilation):
    target: Target
    controls: dict[Tensor, Control] = field(default_factory=dict)  # by their node's first output


NativePass = Pass[NativeCompilation]


def _rewrite_top_k(state: NativeCompilation) -> None:
    state.graph = rewrite_top_k(state.graph, state.trace, state.options.topk_pays)


def _choose_effort(state: NativeCompilation) -> None:
    state.target = state.target.for_model(state.graph)


def _join_separable(state: NativeCompilation) -> None:
    layers.join_separable(state.graph, state.trace, state.target.separable_refusal)


def _join_rows(state: NativeCompilation) -> None:
    join_rows(state.graph, state.trace, state.target.rows_refusal)


def _choose_kernels(state: NativeCompilation) -> None:
    state.graph = state.graph.with_nodes([_shader(node, state) for node in state.graph])


def _shader(node: Operator | Shader, state: NativeCompilation) -> Shader:
    if isinstance(node, Shader):
        return node
    if isinstance(node.op, xla.Control):
        # A region's decisions join the model's; its stages stay its own.
        plans = (
            _plan(region, state.options, replace(state.trace, stages=[]), state.target)
            for region in node.op.regions
        )
        state.controls[node.output] = Control(node.op, tuple(plans))
        return shader_of(node, placeholder_kernel(node))
    if isinstance(node.op, ops.Foreign):
        origin, message = node.origins[0], f"{node.origins[0]} has no shader: {node.op.reason}"
        state.on_cpu = {**state.on_cpu, origin: Refusal("foreign", node.op.reason)}
        hazard = Hazard(UNSUPPORTED, origin, node.output, message, Effect.LEFT_TO_CPU)
        state.trace.hazards.append(hazard)
        return shader_of(node, replace(placeholder_kernel(node), runs=False))
    if state.options.fusion == "delegate" and (shader := without_literals(node)):
        return shader
    return shader_of(node, portable_kernel(node, state.target.tile))


def _fuse(state: NativeCompilation, within_operators: bool) -> None:
    state.graph = fuse_tuned(state.graph, state.trace, state.target.costs, within_operators)


_RNG = rewriting("rng_decompose", "writes out the random generator's state", decompose_rng)
_DROP_UNUSED = rewriting("drop_unused", "removes what no output depends on", layers.drop_unused)
_LOWER = replace(
    rewriting("lower", "leaves only operations that have a kernel", lower), switches=()
)
_KERNELS = NativePass("kernels", "gives each node its kernel and its tile", _choose_kernels)
_FUSION_SWITCHES = ("epilogue", "recompute")
_SIMPLIFY: tuple[NativePass, ...] = (
    _RNG,
    Pass("topk_rewrite", "turns a sliced sort into a TopK", _rewrite_top_k, ("topk_rewrite",)),
    _DROP_UNUSED,
    rewriting("fold_pad", "lets a convolution read a zero pad as its border", layers.fold_pads),
    rewriting("swap_resize", "convolves before enlarging", layers.convolve_before_resizing),
    _LOWER,
    _DROP_UNUSED,  # a part of an operator, such as a sort's unread result
)

MODES: dict[str, tuple[NativePass, ...]] = {
    "none": (
        _RNG,
        _LOWER,
        _KERNELS,
        Pass(
            "fusion",
            "joins the parts of one operator, and stores every tensor of the file",
            partial(_fuse, within_operators=True),
            _FUSION_SWITCHES,
        ),
    ),
    "tuned": (
        *_SIMPLIFY,
        Pass("effort", "weighs the speed of shaders against their compile time", _choose_effort),
        Pass(
            "separable",
            "computes a depthwise convolution inside the pointwise one after it",
            _join_separable,
            ("separable",),
        ),
        rewriting("views", "lets a matrix product transpose as it reads and stores", view_operands),
        Pass("rows", "gives a layer norm or a long softmax one kernel", _join_rows, ("rows",)),
        _KERNELS,
        Pass(
            "fusion",
            "groups nodes into shaders by a cost model",
            partial(_fuse, within_operators=False),
            _FUSION_SWITCHES,
        ),
    ),
    "delegate": (
        *_SIMPLIFY,
        _KERNELS,
        Pass("protect", "stores what the delegate's passes would harm", protect_kernels),
        *delegate.FUSION,
    ),
}


def native_passes(fusion: str, is_written_by_hand: bool) -> tuple[NativePass, ...]:
    """A shader graph has its kernels already."""
    passes = MODES[fusion]
    return passes[passes.index(_KERNELS) :] if is_written_by_hand else passes


def plan_native(model: Model | Graph[Shader], options: PlanOptions, target: Target) -> Plan:
    # The loops of HLO and of a user's shaders have no known length, which a relay needs.
    if isinstance(model, Graph) or not model.is_tflite or _needs_the_host(model):
        target = target.without_relays()
    graph = model if isinstance(model, Graph) else model.graph
    return _plan(graph, options, Trace(options.switched_off), target)


def _needs_the_host(model: Model) -> bool:
    return any(isinstance(node.op, xla.Control | ops.Foreign) for node in model.graph)


def _plan(
    source: Graph[Operator] | Graph[Shader], options: PlanOptions, trace: Trace, target: Target
) -> Plan:
    state = NativeCompilation(source.with_nodes(source), options, trace, target)
    is_written_by_hand = any(isinstance(node, Shader) for node in source)
    run_passes(native_passes(options.fusion, is_written_by_hand), state)
    graph, controls = state.graph, state.controls
    dispatches = tuple(
        Dispatch(shader, (1, 1, 1), control=controls[shader.output])
        if shader.output in controls
        else dispatch_of(shader, DEVICES["generic"].default_workgroup)
        for shader in graph
        if shader.kernel.runs
    )
    copied = {t for d in dispatches if d.control for t in d.shader.bindings.values()}
    halves = stored_as_halves(graph, options, trace) - copied - _inner_sums(source, trace)
    plan = Plan(graph, dispatches, graph.inputs, graph.outputs, trace, halves, on_cpu=state.on_cpu)
    return replace(plan, access=state.target.costs.access, relays=state.target.relays(plan))


def _inner_sums(source: Graph[Operator] | Graph[Shader], trace: Trace) -> set[Tensor]:
    """They stay floats, since the sum of a mean can pass a half float where the mean does not."""
    nodes = (node for stage in trace.stages for node in stage.nodes if isinstance(node, Operator))
    sums = (node.output for node in nodes if isinstance(node.op, ops.Reduce))
    return {tensor for tensor in sums if tensor not in source.dag}

"""The OpenCL back end's passes, in its order. `native/linked` gives the plan its GLSL."""

from dataclasses import replace

from glfuse.base.choices import CL_ENGINE
from glfuse.faults.fusion import OUTPUT_FUSED_AWAY
from glfuse.faults.unsupported import blocker
from glfuse.ir import ops
from glfuse.ir.fault import Effect
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.passes import Pass, run_passes
from glfuse.ir.plan import Plan
from glfuse.ir.trace import Trace
from glfuse.targets.cl import steps
from glfuse.targets.cl.compiling import note_uncompilable
from glfuse.targets.cl.edges import note_displaced, note_unread_inputs
from glfuse.targets.cl.failures import reason_to_fail
from glfuse.targets.cl.lanes import follow_spare_lanes
from glfuse.targets.cl.pads import misread_values
from glfuse.targets.cl.parsing import PARSERS
from glfuse.targets.cl.support import claims_on
from glfuse.targets.gl import passes as gl
from glfuse.targets.gl.partition import cut_off, partition
from glfuse.targets.gl.support import sparse_weights
from glfuse.targets.planner import passes as planner
from glfuse.targets.planner.dialect import Dialect
from glfuse.targets.planner.groups import centred_normalization
from glfuse.targets.planner.parsing import parse
from glfuse.targets.planner.parsing.context import ParseContext
from glfuse.targets.planner.parsing.elementwise import is_elementwise

_DIALECT = Dialect(
    finders=[centred_normalization],
    steps=steps.steps_of,
    is_linkable=steps.is_linkable,
    closes_diamond=steps.closes_diamond,
    joins_past_outputs=True,
    links_to_splits=False,
)
_EFFECTS = {OUTPUT_FUSED_AWAY: Effect.UNWRITTEN_OUTPUT}


def _parse(context: ParseContext) -> None:
    operator, name = context.operator, context.origin.name
    if reason := reason_to_fail(operator, context.computed, context.sparse):
        context.trace.hazards.append(blocker(operator, reason, Effect.NO_START, CL_ENGINE))
        context.emit_as_in_file(name.lower())
        context.nodes[0] = replace(context.nodes[0], op=ops.Unrunnable(name.lower(), reason))
    elif operator.parts or name == "DEQUANTIZE":
        PARSERS[name](context)
    else:  # the importer has folded it, so its result is taken as right
        context.emit_as_in_file(name.lower(), is_linkable=is_elementwise(name))


def _import(state: gl.ModelCompilation) -> None:
    model, sparse = state.model, sparse_weights(state.model)
    taken = partition(model, state.trace, claims_on(model))
    state.graph, state.counterparts = parse(taken, sparse, _parse, state.trace)
    parse(cut_off(model, taken), sparse, _parse, outside := _new_trace(PlanOptions()))
    gl.note_stoppers(state, taken, outside, plan_cl)


PASSES: tuple[Pass[gl.ModelCompilation], ...] = (
    Pass("import", "takes the largest partition, and reads it onto BHWC maps", _import),
    *planner.FIRST,
    gl.drop_no_op(ops.Reshape),
    *planner.SIMPLIFY,
    planner.MERGE_PAD_INTO_SUM,
    planner.POOL_TO_MEAN,
    Pass("pads", "reads the value of each pad that is left", misread_values),
    Pass("outputs", "pairs its outputs with those of the file", note_displaced),
    planner.group(_DIALECT),
    Pass("inputs", "finds the inputs that no kernel reads any more", note_unread_inputs),
    Pass("follow_lanes", "follows the values past the last channel", follow_spare_lanes),
    planner.ORDER_OPERANDS,
    planner.kernels(_DIALECT),
    *planner.linking(_DIALECT),
    Pass("compile", "finds the kernels that do not compile", note_uncompilable),
)


def plan_cl(model: Model, options: PlanOptions) -> Plan:
    state = gl.ModelCompilation(model.graph, options, _new_trace(options), model)
    run_passes(PASSES, state)
    return planner.plan_of(state)


def _new_trace(options: PlanOptions) -> Trace:
    return Trace(options.switched_off, CL_ENGINE, _EFFECTS)

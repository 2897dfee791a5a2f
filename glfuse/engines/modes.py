"""Which compiler plans a model in each fusion mode. Planning needs no OpenGL."""

from dataclasses import replace
from typing import Any

from glfuse.base.choices import ANY_GL, FUSIONS, PRECISIONS, GLChoice
from glfuse.base.errors import GLError, require, require_one_of
from glfuse.ir.graph import Graph
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.options import KEEP_FP32, RELAY, PlanOptions
from glfuse.ir.passes import Pass
from glfuse.ir.plan import Plan
from glfuse.native.linked import with_glsl
from glfuse.native.passes import MODES, native_passes, plan_native
from glfuse.native.targets import Target, unfused_target
from glfuse.targets.cl.target import CL
from glfuse.targets.gl.devices import DEVICES
from glfuse.targets.gl.passes import MODEL_PASSES, SHADER_PASSES, plan_delegate

_ALL_PASSES: tuple[Pass[Any], ...] = (*MODEL_PASSES, *CL.passes, *MODES["tuned"])
SWITCHES = (
    *dict.fromkeys(name for step in _ALL_PASSES for name in step.switches),
    RELAY,
    KEEP_FP32,
)
_NO_OPENGL = (
    "there is no usable OpenGL here, so `tuned` was planned for a typical hardware GPU, "
    "with no tuning; `run` plans for the GPU that it finds"
)


def _is_delegated(model: AnyModel, fusion: str) -> bool:
    return fusion == "delegate" and (isinstance(model, Graph) or model.is_tflite)


def passes_of(model: AnyModel, fusion: str) -> tuple[Pass[Any], ...]:
    is_written_by_hand = isinstance(model, Graph)
    if _is_delegated(model, fusion):
        return SHADER_PASSES if is_written_by_hand else MODEL_PASSES
    return native_passes(fusion, is_written_by_hand)


def make_plan(model: AnyModel, options: PlanOptions, target: Target | None = None) -> Plan:
    if options.engine == CL.name:
        assert isinstance(model, Model)
        return with_glsl(CL.plan(model, options), options)
    if _is_delegated(model, options.fusion):
        return plan_delegate(model, options)
    target = unfused_target() if options.fusion == "none" else target or Target()
    return plan_native(model, options, target)


def require_valid(options: PlanOptions) -> None:
    require_one_of("fusion", options.fusion, FUSIONS)
    require_one_of("device", options.device, DEVICES)
    require_one_of("precision", options.precision, PRECISIONS)
    for switch in options.switched_off:
        name, colon, position = switch.partition(":")
        require_one_of("a pass", name, SWITCHES)
        is_well_formed = not colon or position.isdecimal()
        require(is_well_formed, f"a decision is named like {name}:12, not {switch!r}")


def plan_for_this_host(model: AnyModel, options: PlanOptions, gl: GLChoice = ANY_GL) -> Plan:
    """The plan that a run would use. Only that of `tuned` depends on the GPU."""
    if options.fusion != "tuned":
        return make_plan(model, options)
    from glfuse.runtime.opening import open_context

    try:
        return make_plan(model, options, open_context(gl).target())
    except GLError:
        if gl.completed().renderer:
            raise
        return replace(make_plan(model, options), notes=(_NO_OPENGL,))

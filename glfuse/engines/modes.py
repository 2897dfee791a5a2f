"""Plans a model in the mode that its options name."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from glfuse.delegate.passes import plan_delegate
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.native.passes import plan_portable
from glfuse.native.targets import Target, unfused_target


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A plan keeps nearly all that planning makes, so Python would walk it again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def make_plan(
    model: Model | Graph[Shader], options: PlanOptions, target: Target | None = None
) -> Plan:
    if options.fusion == "delegate" and (isinstance(model, Graph) or model.is_tflite):
        return plan_delegate(model, options)
    target = unfused_target() if options.fusion == "none" else target or Target()
    return plan_portable(model, options, target)

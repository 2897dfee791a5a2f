"""What the planner knows of a kernel's work, and what it takes that work to cost."""

import math
from collections import Counter
from dataclasses import dataclass, field

from glfuse.glsl.codegen.source import inlined_length
from glfuse.ir.code import identifiers, templates
from glfuse.ir.kernel import AT_GID, Shader, Structure, input_name, output_name
from glfuse.ir.plan import Access
from glfuse.ir.tensor import Tensor


@dataclass(frozen=True)
class Costs:
    """In units of one texel fetched by one invocation."""

    store: float
    product: float  # of two vec4, or one line of arithmetic
    invocation: float
    dispatch: float
    lanes: int  # that run at once: a smaller workload leaves some idle
    compiling: float  # of one statement, as the time per run that would justify it
    most_sums: int  # vec4 accumulators in a tile
    most_literals: int  # weights written into one shader
    access: Access = field(default=Access())  # that these figures are for
    relay_lines: int = 0  # of code in one relay; compile time grows faster than their number


@dataclass(frozen=True)
class Profile:
    """One evaluation of a kernel, as read from its source."""

    reads: Counter[Tensor]  # the places in the source that read each input
    pointwise: frozenset[Tensor]  # inputs read only at the output's own place
    loop: int  # how often a place is reached, at most
    fetches: int
    lines: int  # with the helpers that it calls
    writes: int  # the places that store the output
    is_function: bool  # of `gid`, which can be evaluated anywhere
    is_open: bool  # its reads and writes may be redirected

    def cost(self, costs: Costs) -> float:
        return (self.fetches + self.lines * costs.product) * self.loop


def profile_of(shader: Shader) -> Profile:
    kernel = shader.kernel
    found = [template for template in templates(kernel.source) if template.indices]
    inputs = {input_name(position): tensor for position, tensor in enumerate(shader.inputs)}
    direct = [(inputs[t.name], t.indices) for t in found if t.name in inputs]
    loaded = shader.inputs if kernel.input is Structure.AUTO else ()
    reads = Counter([*loaded, *(tensor for tensor, _ in direct)])
    elsewhere = {tensor for tensor, indices in direct if indices != AT_GID}
    is_function = (
        kernel.output is Structure.AUTO
        and len(shader.outputs) == 1
        and kernel.workload is None
        and not kernel.shared
    )
    alike = {tensor for tensor in reads if tensor.layout == shader.output.layout}
    # A kernel written by hand may rely on guards, on its workgroup, or on leaving early.
    is_open = kernel.portable or (
        is_function
        and not found
        and len(alike) == len(reads)
        and not any(
            n in ("return", "barrier") or n[:3] == "gl_" for n in identifiers(kernel.source)
        )
    )
    writes = sum(template.name == output_name(0) for template in found)
    return Profile(
        reads=reads,
        pointwise=frozenset(alike - elsewhere if is_function else ()),
        loop=max(kernel.iterations, 1),
        fetches=len(loaded) + len(found) - writes,
        lines=inlined_length(kernel.source),
        writes=max(writes, 1),
        is_function=is_function,
        is_open=is_open and len(shader.outputs) == 1 and not kernel.shared,
    )


def invocations(shader: Shader, costs: Costs) -> int:
    """With the idle lanes, which take just as long."""
    return math.prod(shader.workload) + costs.lanes

"""A compiled model: what the runtime executes, and what every report describes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from glfuse.ir import xla
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import LANES, Size3, divide_up
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Refusal, Trace

MAX_GROUPS = 65535  # along one axis: the least that OpenGL 4.3 promises


@dataclass(frozen=True, eq=False)
class Control:
    """A loop or a branch: a plan for each region, run by the host as a value on the GPU says."""

    op: xla.Control
    plans: tuple["Plan", ...]

    def named_dispatches(self) -> Iterator[tuple[str, "Plan", "Dispatch"]]:
        is_loop = isinstance(self.op, xla.While)
        for number, plan in enumerate(self.plans):
            role = ("condition", "body")[number] if is_loop else f"branch{number}"
            yield from plan.named_dispatches(f"{role}-")


@dataclass(frozen=True, eq=False)
class Dispatch:
    shader: Shader
    workgroup: Size3
    flat: bool = False  # invocations are numbered in one row, and `gid` is worked out from that
    control: Control | None = None  # runs in the shader's place

    @property
    def groups(self) -> Size3:
        workload = self.shader.workload
        if self.flat:
            total = divide_up(math.prod(workload), self.workgroup[0])
            rows = divide_up(total, MAX_GROUPS)
            return divide_up(total, rows), rows, 1
        x, y, z = map(divide_up, workload, self.workgroup)
        return x, y, z


@dataclass(frozen=True, eq=False)
class Relay:
    """Dispatches that follow one another in one launch, on a driver where a launch costs much."""

    dispatches: tuple[Dispatch, ...]
    end: Refusal | None  # why the next dispatch is no part of it

    def glsl(self, plan: "Plan") -> str:
        raise NotImplementedError("only a driver's own kind of relay has a shader")


@dataclass(frozen=True)
class Access:
    """How shaders reach their buffers. The bits are the same either way; the speed is not."""

    images: bool = False  # read with imageLoad, where a unit is free, rather than texelFetch
    paired_lanes: bool = False  # store four floats as two 64-bit words


@dataclass(frozen=True, eq=False)
class Plan:
    """`graph` holds tensors as they are stored; `inputs` and `outputs` as the caller sees them."""

    graph: Graph[Shader]
    dispatches: tuple[Dispatch, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    trace: Trace
    halves: frozenset[Tensor] = frozenset()  # stored as 16-bit floats
    access: Access = field(default=Access(), kw_only=True)
    relays: tuple[Relay, ...] = field(default=(), kw_only=True)
    textures: bool = False  # emulate textures: a read outside any one axis gives zero
    uniforms: bool = False  # float parameters are uniforms, so the driver cannot fold them
    counterparts: Mapping[Tensor, Tensor] = field(default_factory=dict)  # the model's, if other
    on_cpu: Mapping[Origin, Refusal] = field(default_factory=dict)  # what the delegate leaves
    notes: tuple[str, ...] = ()  # what a reader must know of how it was made
    has_glsl: bool = True  # if not, its kernels only describe themselves, and it cannot run

    @property
    def launches(self) -> list[Dispatch | Relay]:
        """What a run asks of the driver, in order."""
        relay_of = {dispatch: relay for relay in self.relays for dispatch in relay.dispatches}
        return list(dict.fromkeys(relay_of.get(d, d) for d in self.dispatches))

    def named_dispatches(self, prefix: str = "") -> Iterator[tuple[str, "Plan", Dispatch]]:
        """Every dispatch that has a shader, with its own plan and a name like `003-body-001`."""
        for number, dispatch in enumerate(self.dispatches):
            if dispatch.control is None:
                yield f"{prefix}{number:03}", self, dispatch
                continue
            for name, plan, inner in dispatch.control.named_dispatches():
                yield f"{prefix}{number:03}-{name}", plan, inner

    def texel_bytes(self, tensor: Tensor) -> int:
        return LANES * (2 if tensor in self.halves else tensor.storage.dtype.itemsize)

    def stored_bytes(self, tensor: Tensor) -> int:
        return tensor.layout.texels * self.texel_bytes(tensor)

    def bytes_moved(self, dispatch: Dispatch) -> int:
        """The least traffic that a dispatch causes: each of its buffers once."""
        if not self.has_glsl:  # it knows too little of its weights to count them
            return self.tensor_bytes_moved(dispatch)
        return sum(map(self.stored_bytes, set(dispatch.shader.bindings.values())))

    def tensor_bytes_moved(self, dispatch: Dispatch) -> int:
        """The same without weights."""
        tensors = {*dispatch.shader.inputs, *dispatch.shader.outputs}
        return sum(self.stored_bytes(tensor) for tensor in tensors if tensor.data is None)

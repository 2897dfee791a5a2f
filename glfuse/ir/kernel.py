"""Kernels, and the nodes of a shader graph that carry them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from glfuse.ir.code import Code, Line, Template
from glfuse.ir.graph import Node, Origin
from glfuse.ir.layout import Size3
from glfuse.ir.literals import Parameter
from glfuse.ir.tensor import Tensor

AT_GID = ("gid.x", "gid.y", "gid.z")

# Some drivers silently stop looping after this many, all loops counted together.
MAX_ITERATIONS = 65535

_SIZE = re.compile(r"(\w+)_([whc])")


class Structure(Enum):
    AUTO = "auto"  # the generator loads each `value_N`, or stores it, at `gid`
    ONLY_DEFINITIONS = "only_definitions"  # the source does so itself


@dataclass(frozen=True, eq=False)
class Kernel:
    source: Code
    input: Structure = Structure.AUTO
    output: Structure = Structure.AUTO
    workload: Size3 | None = None  # None: the output's grid, once fusion is over
    workgroup: Size3 | None = None  # None: chosen from the workload
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    objects: Mapping[str, Tensor] = field(default_factory=dict)  # constant arrays
    shared: Mapping[str, int] = field(default_factory=dict)  # vec4 arrays, by length
    functions: Code = ()  # definitions that stand before main()
    iterations: int = 0  # of all loops in one invocation, where known
    has_unknown_loops: bool = False  # written by hand, so `iterations` does not count them
    may_leave_gaps: bool = False  # in its output, which must then start as zeros
    portable: bool = False  # stays within its buffers and uses only `gid`, so it needs no guards
    runs: bool = True  # false where the delegate has no kernel, and this only holds the place
    auto_input_fusions: tuple[str, ...] = ()
    linked: tuple[str, ...] = ()  # the operations that `cl` or `drift` appends to it


@dataclass(frozen=True, eq=False)
class Shader(Node):
    kernel: Kernel

    @property
    def workload(self) -> Size3:
        return self.kernel.workload or self.output.layout.grid

    @cached_property
    def bindings(self) -> dict[str, Tensor]:
        """Every buffer, by the name that the source calls it."""
        return {
            **{input_name(i): tensor for i, tensor in enumerate(self.inputs)},
            **self.kernel.objects,
            **{output_name(i): tensor for i, tensor in enumerate(self.outputs)},
        }

    def parameter(self, name: str) -> Parameter | None:
        """A declared parameter, or a buffer's width, height or channels: `input_data_0_w`."""
        if name in self.kernel.parameters:
            return self.kernel.parameters[name]
        size = _SIZE.fullmatch(name)
        tensor = self.bindings.get(size[1]) if size else None
        if size is None or tensor is None:
            return None
        layout = tensor.layout
        return {"w": layout.width, "h": layout.height, "c": layout.channels}[size[2]]


def load_line(value: int, position: int, origin: Origin | None = None) -> Line:
    return Line(f"{value_name(value)} = {Template(input_name(position), AT_GID)};", origin)


def input_name(position: int) -> str:
    return f"input_data_{position}"


def output_name(position: int) -> str:
    return f"output_data_{position}"


def value_name(position: int) -> str:
    return f"value_{position}"

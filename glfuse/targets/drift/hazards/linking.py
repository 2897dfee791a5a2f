"""Where ML Drift goes wrong when it links elementwise operators to the end of a kernel."""

from collections.abc import Iterator
from dataclasses import replace

from glfuse.faults.fusion import TOO_MANY_BUFFERS
from glfuse.faults.splitting import FUSED_INTO_SPLIT
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Tensor
from glfuse.targets.drift.hazards.rewrites import SPLITS
from glfuse.targets.drift.hazards.wiring import (
    Wiring,
    changes_nothing,
    hazard,
    main_op,
    runtime_inputs,
)

_MOST_BUFFERS = 16


def _chain_from(wiring: Wiring, tensor: Tensor) -> list[FileOperator]:
    """The operators that could be linked, one after another, to the kernel that writes it."""
    chain = []
    while (reader := wiring.only_reader(tensor)) and _is_linkable(reader, tensor):
        chain.append(reader)
        if wiring.model.graph.is_output(tensor := reader.outputs[0]):
            break
    return chain


def _is_linkable(operator: FileOperator, tensor: Tensor) -> bool:
    is_elementwise = all(isinstance(part.op, ops.Elementwise) for part in operator.parts)
    keeps_shape = operator.outputs[0].shape == tensor.shape
    return changes_nothing(operator) or (is_elementwise and keeps_shape)


def linked_into_split(wiring: Wiring) -> Iterator[Hazard]:
    for split in wiring.operators:
        if split.origin.name not in SPLITS or wiring.model.graph.is_output(split.outputs[0]):
            continue
        carried, *others = split.outputs
        chain = _chain_from(wiring, carried)
        for count, operator in enumerate(chain, 1):
            operands = runtime_inputs(operator)
            # ADD and MUL put the later operand first, and swap two from the same operator.
            if operator.origin.name in ("ADD", "MUL"):
                is_linked = count > 1 or operands[-1] is carried
            else:
                is_linked = operands[0] is carried
            if not is_linked:
                break
            if any(wiring.way_back(x)[0] in others for x in operands):
                message = f"{operator.origin} runs within {split.origin}, and reads what it writes"
                yield hazard(FUSED_INTO_SPLIT, split, message, chain[:count], Effect.FAILED)
                break
            carried = operator.outputs[0]


def crowded_kernels(wiring: Wiring) -> Iterator[Hazard]:
    linked: set[FileOperator] = set()
    for first in wiring.operators:
        if first in linked or wiring.model.graph.is_output(first.outputs[0]):
            continue
        kernel = [first, *_chain_from(wiring, first.outputs[0])]
        linked.update(kernel)
        count = 0
        for place, operator in enumerate(kernel):
            count += _buffers(operator)
            if count > _MOST_BUFFERS:
                total, last = sum(map(_buffers, kernel)), kernel[-1].origin
                message = (
                    f"the kernel from {first.origin} to {last} needs {total} buffers of constants, "
                    f"and WebGPU allows {_MOST_BUFFERS}"
                )
                found = hazard(TOO_MANY_BUFFERS, operator, message, kernel, Effect.FAILED)
                yield replace(
                    found, sites=(kernel[place - 1].origin,), excess=total - _MOST_BUFFERS
                )
                break


def _buffers(operator: FileOperator) -> int:
    """Other operands travel as textures or as uniforms."""
    op = main_op(operator)
    if isinstance(op, ops.Weighted):
        return 1 if isinstance(op, ops.Depthwise) else 2
    constants = (t for t in operator.inputs if t and t.data is not None)
    is_per_channel = any(1 < t.size == t.layout.channels for t in constants)
    return int(isinstance(op, ops.Elementwise) and is_per_channel)

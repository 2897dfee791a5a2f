"""The delegate's elementwise kernels. All four lanes are computed, spare ones too."""

import math
from dataclasses import replace

from glfuse.faults.broadcasting import CONSTANT_BROADCAST, SMALL_OPERAND_FIRST
from glfuse.faults.operators import LEAKY_RELU_SLOPE, LSTM_UNITS, POW_NEGATIVE_BASE
from glfuse.faults.precision import FINER_STEPS, QUANTIZATION_ROUNDING
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.glsl.kernels import indexing
from glfuse.glsl.library import render, sections
from glfuse.ir import ops
from glfuse.ir.code import Code
from glfuse.ir.fault import Effect
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.layout import LANES, divide_up
from glfuse.ir.literals import literal
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.targets.gl.kernels.context import KernelContext, NoKernel

_OWN, _COMMON = "delegate/elementwise.glsl", "elementwise.glsl"


def _code(function: str, a: str, b: str = "", **values: object) -> Code:
    function = function.removesuffix("_tanh")  # the delegate has only the tanh form of GELU
    file = _OWN if function in sections(_OWN) else _COMMON
    return render(f"{file}#{function}", a=a, b=b, nan=literal(math.nan), **values)


def _binary_code(function: str, a: str, b: str, node: Operator, context: KernelContext) -> Code:
    message = f"{node} has no result for a base below 0, nor for 0 to a power of 0 or less"
    if function == "pow" and not context.trace.hazard(POW_NEGATIVE_BASE, node, message):
        return _undone("pow", _code("pow", "abs(base)", "exponent"), a=a, b=b)
    return _code(function, a, b)


def _undone(function: str, kernel: Code, **values: object) -> Code:
    """The real kernel within its safe range, and the rest around it, so that a bug in it stays."""
    body = "\n".join(line.text for line in kernel)
    limits = {"nan": literal(math.nan), "infinity": literal(math.inf)}
    return render(f"{_OWN}#{function}:undone", body=body, **limits, **values)


def runtime_kernel(op: ops.Elementwise, node: Operator, context: KernelContext) -> Kernel:
    if not 0 <= (slope := op.parameters.get("alpha", 0)) <= 1:
        message = f"{node} is right only for a slope from 0 to 1, and has {slope:g}"
        if not context.trace.hazard(LEAKY_RELU_SLOPE, node, message):
            safe = _code("leaky_relu", "value_0", alpha="0.5")
            return Kernel(_undone("leaky_relu", safe, rest=literal(slope - 0.5)))
    if op.function == "quantize_and_dequantize" and not context.trace.emulates(
        QUANTIZATION_ROUNDING, node
    ):
        op = replace(
            op, parameters={**op.parameters, "scale": op.parameters["scale"] / FINER_STEPS}
        )
    if len(node.inputs) == 1:
        parameters = {name: float(x) for name, x in op.parameters.items() if x != math.inf}
        values = dict.fromkeys(op.parameters) | {name: f"${name}$" for name in parameters}
        return Kernel(_code(op.function, "value_0", "", **values), parameters=parameters)
    a, b = node.inputs
    if op.function == "prelu":
        raise NoKernel("its slopes are known only at run time")
    if a.shape == b.shape and op.function != "mul":
        return Kernel(_binary_code(op.function, "value_0", "value_1", node, context))
    first, second = indexing.read_at_gid(0), "$input_data_1[0, 0, gid.z]$"
    if op.function == "mul":
        if a.shape != node.output.shape:
            raise NoKernel("only its second operand may broadcast")
        code = _code("mul", first, _broadcast_read("input_data_1", b, b.shape[3] != a.shape[3]))
        return Kernel(code, input=Structure.ONLY_DEFINITIONS)
    if b.shape[1:] != (1, 1, a.shape[3]):
        fault = UNSUPPORTED if op.function == "add" else SMALL_OPERAND_FIRST
        raise NoKernel("only a second operand of 1x1xC, with all C channels, may broadcast", fault)
    code = _binary_code(op.function, first, second, node, context)
    if context.rounds and f"{op.function}:half" in sections(_OWN):
        code = _code(f"{op.function}:half", first, second)
    # Quirk: all but ADD declare automatic inputs, although they read their operands by name.
    return Kernel(
        code, input=Structure.ONLY_DEFINITIONS if op.function == "add" else Structure.AUTO
    )


def _broadcast_read(name: str, operand: Tensor, fills_lanes: bool, repeats: bool = True) -> str:
    layout = operand.layout
    x, y = (
        "0" if repeats and n == 1 else f"gid.{a}" for n, a in zip(layout.grid, "xy", strict=False)
    )
    if fills_lanes:
        return f"${name}[{x}, {y}, 0]$.xxxx"
    return f"${name}[{x}, {y}, gid.z]$"


def constant_kernel(op: ops.WithConstant, node: Operator, context: KernelContext) -> Kernel:
    x, constant = node.inputs[0], Tensor.constant(op.constant)
    sets_workload = op.function in ("add", "mul", "prelu") and op.kind != "scalar"
    if op.kind == "full" and not sets_workload:
        raise NoKernel("its constant is neither a scalar nor per channel")
    fits = ((1, 1, x.shape[3]), x.shape[1:])
    if op.function == "prelu" and (op.constant_first or constant.shape not in fits):
        raise NoKernel("its slopes are neither per channel nor per element")
    # Quirk: MUL never repeats a full constant along the height or the width.
    repeats = op.function == "add" or op.kind != "full"
    if x.shape != node.output.shape or not (repeats or constant.shape[:2] == x.shape[1:3]):
        message = (
            f"{node} does not broadcast {x.describe()} against its constant {constant.describe()}"
        )
        # The part of the result that it leaves out keeps what an earlier tensor left there.
        is_stale = x.layout.grid != node.output.layout.grid and sets_workload
        is_read = bool(context.graph.consumer_count(node.output))
        effect = Effect.BROKEN_MEMORY if is_stale and is_read else Effect.WRONG_NUMBERS
        if not context.trace.hazard(CONSTANT_BROADCAST, node, message, effect):
            return _broadcasting_both(op, x, constant)
    if op.kind == "scalar":
        operand = "vec4($scalar$)"
    elif op.kind == "per-channel":
        operand = "$constant[gid.z]$"
    else:
        operand = _broadcast_read("constant", constant, constant.shape[2] == 1, repeats)
    is_single = op.function == "mul" and op.kind == "full" and x.size == 1
    value = "value_0.xxxx" if is_single else "value_0"
    operands = (operand, value) if op.constant_first else (value, operand)
    return Kernel(
        _binary_code(op.function, *operands, node, context),
        workload=x.layout.grid if sets_workload else None,
        parameters={"scalar": op.constant.item()} if op.kind == "scalar" else {},
        objects={} if op.kind == "scalar" else {"constant": constant},
        may_leave_gaps=x.shape != node.output.shape,
    )


def _broadcasting_both(op: ops.WithConstant, x: Tensor, constant: Tensor) -> Kernel:
    a, b = (
        _broadcast_read(name, operand, fills_lanes=operand.shape[-1] == 1)
        for name, operand in (("input_data_0", x), ("constant", constant))
    )
    code = _code(op.function, *((b, a) if op.constant_first else (a, b)))
    return Kernel(code, input=Structure.ONLY_DEFINITIONS, objects={"constant": constant})


def lstm_kernel(node: Operator, context: KernelContext) -> Kernel:
    units = node.output.shape[3]
    stride = divide_up(units, LANES) * LANES  # from one gate to the next
    if units % LANES:
        message = f"{node} takes each gate to start on a slice, so 4 must divide its units"
        if not context.trace.hazard(LSTM_UNITS, node, message, Effect.BROKEN_MEMORY):
            stride = units
    return Kernel(render(f"{_OWN}#lstm", stride=stride), input=Structure.ONLY_DEFINITIONS)

"""Errors of arithmetic, which no kernel and no decision is to blame for."""

from glfuse.ir.fault import ON_ALL, Detection, Fault

# To undo its rounding, a quantized tensor keeps its range and gets this many times its steps.
FINER_STEPS = 4096

FP16_OVERFLOW = Fault(
    "fp16_overflow",
    summary="a value passes 65504, the largest half float",
    remedy="Ask the engine for fp32, or compute this in a form whose values stay smaller",
    detection=Detection.FP16_RUN,
    engines=ON_ALL,
)


FP16_UNDERFLOW = Fault(
    "fp16_underflow",
    summary="values that matter lie below 0.00006, where a half float fades to zero",
    remedy="Ask the engine for fp32, or scale the values up, along with any epsilon or floor",
    detection=Detection.FP16_RUN,
    engines=ON_ALL,
)


FP16_ROUNDING = Fault(
    "fp16_rounding",
    summary="the 11 bits of a half float do not suffice",
    remedy="Keep the values near zero, or disallow precision loss in the delegate",
    detection=Detection.FP16_RUN,
    engines=ON_ALL,
)


OF_RANGE = FP16_OVERFLOW, FP16_UNDERFLOW
OF_HALVES = *OF_RANGE, FP16_ROUNDING


QUANTIZATION_ROUNDING = Fault(
    "quantization_rounding",
    summary="ties that round the other way add up (only a warning)",
    remedy="Nothing is wrong with any one operator; test the model's accuracy",
    detection=Detection.RUN,
    engines=(),
)


LOGITS_MOVED = Fault(
    "logits_moved",
    summary="logits differ, but the next token is the same or nearly as likely (only a warning)",
    remedy="Expect a long answer to take another turn than on the CPU",
    detection=Detection.RUN,
    engines=(),
)


UNDEFINED_NAN = Fault(
    "undefined_nan",
    summary="GPUs and CPUs make different things of a NaN (a warning, unless it spreads)",
    remedy="Give the model inputs on which it computes no NaN",
    detection=Detection.RUN,
    engines=(),
)


FLOAT32_ROUNDING = Fault(
    "float32_rounding",
    summary="the model magnifies the last bits of float32 (only a warning)",
    remedy="Expect any two engines to differ there; no operator is wrong",
    detection=Detection.RUN,
    engines=(),
)

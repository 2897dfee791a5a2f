"""ML Drift, LiteRT's current GPU engine."""

from glfuse.base.choices import DRIFT_ENGINE
from glfuse.targets.drift.passes import PASSES, plan_drift
from glfuse.targets.target import Target

DRIFT = Target(
    DRIFT_ENGINE,
    "ML Drift",
    PASSES,
    plan_drift,
    if_split=(
        "A CompiledModel that asks for the GPU alone refuses a model with any operator on the CPU; "
        "one that also asks for the CPU runs it, and copies tensors between the two."
    ),
    if_stopped="A CompiledModel that asks for the GPU fails on this model.",
    asks_for_fp32=(
        "in Kotlin, `options.gpuOptions = GpuOptions(precision = GpuOptions.Precision.FP32)`; "
        "in C++, `gpu_options.SetPrecision(GpuOptions::Precision::kFp32)`"
    ),
)

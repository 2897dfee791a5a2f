"""The GL back end of TFLite's GPU delegate."""

from glfuse.base.choices import GL_ENGINE
from glfuse.targets.gl.passes import MODEL_PASSES, plan_delegate
from glfuse.targets.target import Target

GL = Target(
    GL_ENGINE,
    "GL delegate",
    MODEL_PASSES,
    plan_delegate,
    if_split=(
        "With operators on the CPU, an Interpreter with GpuDelegate runs, and copies tensors "
        "between the two; MediaPipe's own GPU runner leaves them out, so it fails or is wrong."
    ),
    if_stopped=(
        "Where the delegate does not start, Java's Interpreter throws, MediaPipe fails, and C++ "
        "gets an error from ModifyGraphWithDelegate, after which it can go on with the CPU."
    ),
    asks_for_fp32=(
        "in Java or Kotlin, `GpuDelegate.Options().setPrecisionLossAllowed(false)`; "
        "in C++, `options.is_precision_loss_allowed = 0`"
    ),
    computes_in_halves=False,
    is_last_resort=True,
)

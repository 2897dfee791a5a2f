"""Names, numbers and reasons as every view writes them."""

import re

from glfuse.base.text import printable

# For each reason why a tensor is stored: a title, and the rule behind it.
_REASONS = {
    "buffer_limit": ("Too many buffers", "One shader can bind only so many buffers."),
    "code_size": (
        "Too much code",
        "A longer shader would take more time to compile than it saves.",
    ),
    "consumer_input_not_auto": (
        "Consumer reads by itself",
        "A convolution, a pad or the like fetches from other places than its own, so its input "
        "must be in memory.",
    ),
    "consumer_output_not_auto": (
        "Consumer stores by itself",
        "Code that stores its own result cannot follow other code in one shader.",
    ),
    "duplicate_input": (
        "Diamond",
        "Nothing is fused at a node if the fused shader would bind one tensor twice.",
    ),
    "fusion_off": ("Fusion is off", "With --fusion none, every tensor of the model is stored."),
    "graph_input": (
        "Input of the graph",
        "It comes from outside, so there is no producer to take.",
    ),
    "loop_limit": ("Too many iterations", "Some drivers stop a shader that loops for too long."),
    "model_output": ("Output of the model", "The caller reads it, so it is stored."),
    "multiple_consumers": ("Several consumers", "A tensor that several nodes read is stored."),
    "multiple_operands": (
        "Consumer has several operands",
        "Inline and in-place fusion take only a node with one input and one output.",
    ),
    "multiple_outputs": ("Producer has several outputs", "Only a node with one output is taken."),
    "not_considered": ("Not considered", "No pass looks at such a pair."),
    "not_elementwise": (
        "Consumer has its own kernel",
        "Only an elementwise operation is appended, and only to an operand of its full size.",
    ),
    "not_first_operand": (
        "Not the first operand",
        "An operation is linked only to the kernel that writes its first operand.",
    ),
    "on_cpu": ("Crosses to the CPU", "Only operators that the delegate takes can be fused."),
    "opaque_kernel": ("Kernel runs as written", "Its code cannot be moved into another shader."),
    "operand_not_ready": (
        "Other operand comes later",
        "A linked operation runs early, so its other operands must have been written by then.",
    ),
    "output_fused_away": (
        "Output is lost",
        "A pass removed the tensor without asking who needs it.",
    ),
    "producer_output_not_auto": (
        "Producer stores by itself",
        "It writes its own result, so there is no value to hand on.",
    ),
    "stored_by_producer": (
        "Stored for free",
        "It joins the shader that feeds it, which has to store a result anyway.",
    ),
    "switched_off": ("Switched off", "--switch-off names this decision."),
    "tiled_producer": (
        "Producer works in tiles",
        "It cannot compute a single element where its consumer wants one.",
    ),
    "too_costly": ("Cheaper to store", "Computing it at each use would take more fetches."),
    "two_heavy_shaders": ("Two workgroups", "At most one node of a shader may set a workgroup."),
    "two_roots": ("Two workloads", "At most one node of a shader may choose the workload."),
    "workload_mismatch": (
        "Workloads differ",
        "Both nodes must run over the same grid. An unset workload never equals a set one.",
    ),
}
# Messages put a tensor's name in quotes, so a name with slashes in it is not taken for a path.
_FOLDERS = re.compile(r"(?<![^\s(=])/(?:[^\s/]+/)+")


def reason_title(reason: str) -> str:
    return _REASONS[reason][0] if reason in _REASONS else reason.replace("_", " ").capitalize()


def reason_rule(reason: str) -> str:
    return _REASONS[reason][1] if reason in _REASONS else ""


def one_line(text: object, limit: int | None = None) -> str:
    """A user's text without control characters. What is over the limit goes from its middle."""
    line = printable(str(text)).replace("\n", "\\n")
    if limit is None or len(line) <= limit:
        return line
    head = limit // 2
    return f"{line[:head]}…{line[head + 1 - limit :]}"


def without_folders(message: str) -> str:
    """One line, in which a file goes by its name and not by its absolute path."""
    return one_line(_FOLDERS.sub("", message))


def format_bytes(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size * 0.9995:
            return f"{count / size:.3g} {unit}"
    return f"{count} B"

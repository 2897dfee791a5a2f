"""Refuses a module that is too large, before the time goes into parsing or writing it out."""

import re

from glfuse.base.errors import require
from glfuse.base.limits import require_count
from glfuse.importers.hlo.syntax import MAX_NESTING, Computation, Instruction, Module, located

MAX_INSTRUCTIONS = 100_000  # after inlining

# Strings and comments are matched only to pass over them.
_INSTRUCTION = re.compile(
    r'"(?:[^"\\\n]++|\\.)*+"|//.*|/\*.*?(?:\*/|$)|(=)[\s(]*+[a-z]\w*+\[', re.MULTILINE
)
_CALLING = (
    *("to_apply", "calls", "called_computations", "condition", "body"),
    *("branch_computations", "true_computation", "false_computation"),
)


def require_short_text(text: str) -> None:
    require_count(_INSTRUCTION.findall(text).count("="), "instructions", MAX_INSTRUCTIONS)


def require_short_module(module: Module) -> None:
    """Its calls may not recurse, nest too deep, or multiply beyond the limit."""
    measured: dict[str, tuple[int, int]] = {}

    def measure(computation: Computation, callers: tuple[str, ...]) -> tuple[int, int]:
        """Its instructions with those that it calls, and how deep its calls nest."""
        require(computation.name not in callers, f"{computation.name} calls itself")
        size, depth = measured.get(computation.name, (len(computation.instructions), 0))
        too_deep = f"calls nest deeper than the limit of {MAX_NESTING}"
        require(len(callers) + depth <= MAX_NESTING, too_deep)
        if computation.name in measured:
            return size, depth
        for call, callee in _calls(module, computation):
            with located(call.token, f"{call.opcode} {call.name}: "):
                more, below = measure(callee, (*callers, computation.name))
                size, depth = size + more, max(depth, below + 1)
                too_long = f"the module has over {MAX_INSTRUCTIONS:,} instructions"
                require(size <= MAX_INSTRUCTIONS, f"with its calls written out, {too_long}")
        measured[computation.name] = size, depth
        return size, depth

    require_count(measure(module.entry, ())[0], "instructions", MAX_INSTRUCTIONS)


def _calls(module: Module, computation: Computation) -> list[tuple[Instruction, Computation]]:
    """A name that is no computation's is left for the inlining to refuse."""
    return [
        (instruction, module.computations[name])
        for instruction in computation.instructions
        for attribute in _CALLING
        for name in re.findall(r"[\w.\-]+", instruction.attributes.get(attribute, ""))
        if name in module.computations
    ]

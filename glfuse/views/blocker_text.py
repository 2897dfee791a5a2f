"""The table of what keeps a model off the GPU."""

from collections.abc import Sequence

from glfuse.base.text import counted, elided
from glfuse.checking.blockers import Blocker
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.targets import TARGETS
from glfuse.views.console import say, say_wrapped, show_table

KINDS = {"stops": "stops the delegate", "would_stop": "would stop it", "on_cpu": "stays on the CPU"}
_WOULD_STOP = "One that would stop it is cut off from the GPU's part, and so on the CPU for now."
_DEFAULT_SIGNATURE = "serving_default"
_MOST_LISTED = 3
_LONGEST_NAME = 26


def places(operators: Sequence[int]) -> str:
    if operators[_MOST_LISTED:]:
        return f"{operators[0]} +{len(operators) - 1} more"
    return ",".join(map(str, operators))


def why(blocker: Blocker) -> str:
    engine = f"on {blocker.engine}: " if blocker.engine else ""
    code = "" if blocker.code == UNSUPPORTED.code else f" ({blocker.code})"
    return f"{engine}{blocker.reason}{code}{of_signature(blocker.signature)}"


def of_signature(name: str | None) -> str:
    """The name that converters give a model's only signature says nothing."""
    return "" if name in (None, _DEFAULT_SIGNATURE) else f", signature {elided(name or '')!r}"


def line_of(blocker: Blocker) -> str:
    where = ", ".join(map(str, blocker.operators))
    kind = "would stop the delegate" if blocker.blocks == "would_stop" else KINDS[blocker.blocks]
    return f"{elided(blocker.name)} at {where} {kind}: {why(blocker)}"


def show_blockers(blockers: Sequence[Blocker], on_cpu: int | None, engine: str) -> None:
    """`on_cpu` counts all the operators there, if the engine starts."""
    rows = (
        (
            KINDS[blocker.blocks],
            elided(blocker.name, _LONGEST_NAME),
            places(blocker.operators),
            why(blocker),
        )
        for blocker in blockers
    )
    show_table(("effect", "operator", "at", "what keeps it off the GPU"), rows, wide=3)
    if any(blocker.blocks == "would_stop" for blocker in blockers):
        say_wrapped(_WOULD_STOP)
    listed = {position for blocker in blockers for position in blocker.operators}
    if (others := (on_cpu or 0) - len(listed)) > 0:
        say(f"These cut off {counted(others, 'more operator')}, which the CPU runs too.")
    effects = {(blocker.engine or engine, blocker.blocks) for blocker in blockers}
    stopped = {name for name, blocks in effects if blocks == "stops"}
    for name in dict.fromkeys(blocker.engine or engine for blocker in blockers):
        if target := TARGETS.get(name):
            say_wrapped(f"On {name}: {target.if_stopped if name in stopped else target.if_split}")
    say()

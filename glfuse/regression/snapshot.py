"""What is remembered of a check, and how two such records differ."""

import difflib
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from glfuse.base.choices import GL_ENGINE
from glfuse.base.text import counted
from glfuse.checking.check import Checked
from glfuse.engines.modes import make_plan
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.plan import Dispatch
from glfuse.ir.trace import format_size
from glfuse.reference.compare import DRIFT, Tolerance, error_of, tolerances_of

_MOST_LINES = 20


@dataclass(frozen=True)
class Snapshot:
    renderer: str
    inputs: str  # a digest
    names: tuple[str, ...]
    outputs: tuple[Array, ...]
    dispatches: tuple[str, ...]
    findings: tuple[str, ...]
    scales: tuple[Array, ...] = field(default=(), compare=False)  # of the outputs; never stored
    is_portable: bool = field(default=False, compare=False)  # the dispatches are any machine's

    @classmethod
    def of(cls, checked: Checked, portable: bool = False) -> "Snapshot":
        """With `portable`, a plan that was made for this GPU gives way to one for a fixed GPU."""
        recording, report, plan = checked.recording, checked.report, checked.plan
        is_hlo = isinstance(checked.model, Model) and not checked.model.is_tflite
        is_tuned = report.engine == "tuned" or (report.engine == GL_ENGINE and is_hlo)
        is_portable = portable and is_tuned
        if is_portable:
            plan = make_plan(checked.model, checked.options)
        return cls(
            renderer=report.renderer,
            inputs=digest(recording.inputs),
            names=tuple(output.name for output in report.outputs),
            outputs=tuple(recording.outputs),
            dispatches=tuple(map(_described, plan.dispatches if plan else ())),
            findings=tuple(
                f"{found.code} at operator {found.operator}" for found in report.findings
            ),
            scales=tuple(recording.scales),
            is_portable=is_portable,
        )


def digest(arrays: Sequence[Array]) -> str:
    summary = hashlib.sha256()
    for array in arrays:
        summary.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return summary.hexdigest()[:16]


def _described(dispatch: Dispatch) -> str:
    shader = dispatch.shader
    sizes = f"workload {format_size(shader.workload)}, workgroup {format_size(dispatch.workgroup)}"
    return f"{shader.label}: {sizes}, {counted(len(shader.inputs), 'input')}"


def differences(old: Snapshot, new: Snapshot, drift: Tolerance, precision: str) -> list[str]:
    """Lines that say what moved and by how much; none, if nothing did."""
    lines = [*_outputs(old, new, drift, precision), *_dispatches(old, new)]
    lines += (f"new finding: {finding}" for finding in new.findings if finding not in old.findings)
    lines += (f"finding gone: {finding}" for finding in old.findings if finding not in new.findings)
    if lines and old.renderer != new.renderer:
        lines.append(f"the renderer was {old.renderer}, and is {new.renderer}")
    return lines


def _outputs(old: Snapshot, new: Snapshot, drift: Tolerance, precision: str) -> Iterator[str]:
    if old.inputs != new.inputs:
        yield "the inputs are not the same, so the outputs cannot be compared"
        return
    if len(old.outputs) != len(new.outputs):
        yield f"{counted(len(old.outputs), 'output')} became {len(new.outputs)}"
        return
    allowed = [given or DRIFT[precision] for given in tolerances_of(new.names, drift)]
    for position, (was, now) in enumerate(zip(old.outputs, new.outputs, strict=True)):
        name = f"out{position} {new.names[position]!r}"
        if (was.shape, was.dtype) != (now.shape, now.dtype):
            yield f"{name} was {was.dtype}{list(was.shape)}, and is {now.dtype}{list(now.shape)}"
            continue
        before, after = was.astype(np.float64), now.astype(np.float64)
        is_real = new.scales and was.dtype.kind == "f"  # quantized outputs are kept as integers
        error = error_of(after, before, scale=new.scales[position] if is_real else None)
        if error > allowed[position] or (
            was.itemsize > 2 and was.dtype.kind != "f" and not np.array_equal(now, was)
        ):
            with np.errstate(invalid="ignore"):
                gaps = np.nan_to_num(np.abs(after - before), nan=np.inf)
            gaps = np.where((was == now) | (np.isnan(before) & np.isnan(after)), -1, gaps)
            place = np.unravel_index(gaps.argmax(), gaps.shape)
            yield (
                f"{name} moved by {error:.2g} of its range ({allowed[position]:g} is allowed), "
                f"most at {list(map(int, place))}: {was[place]!s} became {now[place]!s}"
            )


def _dispatches(old: Snapshot, new: Snapshot) -> Iterator[str]:
    if old.dispatches == new.dispatches:
        return
    yield f"the dispatches changed ({len(old.dispatches)} before, {len(new.dispatches)} now):"
    lines: list[str] = []
    matcher = difflib.SequenceMatcher(None, old.dispatches, new.dispatches, autojunk=False)
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            lines += (f"  - {n}: {old.dispatches[n]}" for n in range(old_start, old_end))
            lines += (f"  + {n}: {new.dispatches[n]}" for n in range(new_start, new_end))
    yield from lines[:_MOST_LINES]
    if rest := lines[_MOST_LINES:]:
        yield f"  and {counted(len(rest), 'more line')}"

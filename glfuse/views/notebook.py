"""The page as the output of a notebook's cell. What draws it is imported only if it is shown."""

import html
from collections.abc import Callable, Sequence
from dataclasses import replace

from glfuse.checking.check import Checked
from glfuse.engines.engine import Engine
from glfuse.importers import ModelFile
from glfuse.ir.layout import Shape


def display_of_check(file: ModelFile, checked: Checked) -> Callable[[], str]:
    """A report may live long, so this keeps the numbers only of the outputs and the findings."""
    report, outcome = checked.report, checked.outcome
    names = {finding.tensor for finding in report.findings} | {o.name for o in report.outputs}
    expected, actual = (
        {tensor: array for tensor, array in values.items() if tensor.name in names}
        for values in (outcome.expected, outcome.actual)
    )
    outcome = replace(outcome, expected=expected, actual=actual)
    drawn = [part for part in checked.parts if part.outcome is checked.outcome]
    parts = tuple(replace(part, outcome=outcome) for part in drawn)
    kept = replace(checked, report=replace(report), outcome=outcome, parts=parts)

    def display() -> str:
        from glfuse.views.page import page_of_check

        return _framed(page_of_check(file, kept))

    return display


def plan_html(file: ModelFile, shapes: Sequence[Shape], engine: Engine) -> str:
    from glfuse.views.page import Subject, render_page
    from glfuse.views.page.subject import planned_variant

    shown = planned_variant(engine.name, file.model(shapes), engine.options)
    unchecked = "this is a program; glfuse.check() runs a model and compares the results"
    return _framed(render_page(Subject(file.name, replace(shown, unchecked=unchecked))))


def _framed(page: str) -> str:
    """In a frame of its own, so that the page and the notebook keep their styles and keys."""
    return (
        f'<iframe title="glfuse" sandbox="allow-scripts" srcdoc="{html.escape(page)}" '
        'style="width: 100%; height: 640px; border: 1px solid #8884"></iframe>'
    )

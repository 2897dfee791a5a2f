"""The page that `glfuse explain` writes: one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Sequence

from glfuse.checking.check import Checked
from glfuse.importers import ModelFile
from glfuse.views.graph.diagram import Diagram
from glfuse.views.graph.drawing import Drawing
from glfuse.views.page.data import page_data
from glfuse.views.page.subject import Subject, Variant, operator_by_operator
from glfuse.views.templates import asset, fill

__all__ = ["Subject", "Variant", "page_of_check", "render_page"]

_STYLES = (
    *("graph/theme", "graph/graph"),
    *(f"page/styles/{name}" for name in ("frame", "canvas", "panel", "code")),
)
# They share one scope, and each uses only those before it.
_SCRIPTS = (
    *("elements", "state", "parts", "listing"),
    *("viewport", "graph", "plot", "search"),
    *("unfused", "summary", "selection", "stepper", "compare"),
    *("keyboard", "main"),
)


def render_page(subject: Subject) -> str:
    diagram = Diagram(subject.model, subject.shown.plan, subject.shown.options)
    drawing = Drawing(diagram)
    script = "\n".join(asset(f"page/scripts/{name}.js") for name in _SCRIPTS)
    return str(
        fill(
            "page/page.html.jinja",
            name=subject.name,
            options=subject.shown.options,
            styles=[asset(f"{name}.css") for name in _STYLES],
            graph=drawing.svg(),
            data=page_data(subject, diagram, drawing),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def page_of_check(file: ModelFile, checked: Checked, others: Sequence[Variant] = ()) -> str:
    """The page of a finished check. It runs nothing, so it needs no OpenGL and has no times."""
    if checked.plan:
        shown = Variant(checked.options, checked.plan)
    else:
        shown = operator_by_operator(checked.model, checked.options.precision)
    return render_page(Subject(file.name, checked.model, shown, others, checked))

"""The page that `glfuse explain` writes: one HTML file that needs nothing else."""

import base64
import hashlib
from dataclasses import replace
from pathlib import Path

from glfuse.checking.check import Checked
from glfuse.importers import ModelFile
from glfuse.views.graph.diagram import Diagram
from glfuse.views.graph.drawing import Drawing
from glfuse.views.page.data import page_data
from glfuse.views.page.standing import standing_of
from glfuse.views.page.subject import Subject, checked_variant
from glfuse.views.templates import asset, fill

__all__ = ["Subject", "page_of_check", "render_page"]

_STYLES = (
    *("graph/theme", "graph/graph"),
    *(f"page/styles/{name}" for name in ("frame", "canvas", "panel", "code", "renaming")),
)
# They share one scope, and each uses only those before it.
_SCRIPTS = (
    *("elements", "state", "parts", "listing", "findings", "renaming", "blockers"),
    *("viewport", "graph", "folding", "plot", "search"),
    *("unfused", "engines", "repair", "summary", "selection", "stepper", "stretches", "compare"),
    *("panel", "keyboard", "main"),
)


def render_page(subject: Subject) -> str:
    # A page is passed around, so it names no folder of the machine that wrote it.
    subject = replace(
        subject, name=Path(subject.name).name, fixed_name=Path(subject.fixed_name).name
    )
    diagram = Diagram(subject.shown.model, subject.shown.plan, subject.shown.options)
    drawing = Drawing(diagram)
    script = "\n".join(asset(f"page/scripts/{name}.js") for name in _SCRIPTS)
    return str(
        fill(
            "page/page.html.jinja",
            name=subject.name,
            shown=subject.shown,
            standing=standing_of(subject.shown),
            styles=[asset(f"{name}.css") for name in _STYLES],
            graph=drawing.svg(),
            data=page_data(subject, diagram, drawing),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def page_of_check(file: ModelFile, checked: Checked) -> str:
    """The page of a finished check. It runs nothing, so it needs no OpenGL and has no times."""
    return render_page(Subject(file.name, checked_variant(checked), checked=checked))

"""A plan for other programs: DOT, SVG, and Model Explorer's custom node data."""

import json
from collections.abc import Callable
from pathlib import Path

from glfuse.base.errors import InputError
from glfuse.views.graph.diagram import Diagram
from glfuse.views.graph.drawing import Drawing, card_texts
from glfuse.views.words import one_line

_PASTELS = ("#bfd7fd", "#fbdcae", "#b5e8d5", "#f5c6df", "#d7ccfb", "#b3e4ef", "#e2e6a8", "#f7c8bb")
_DOT_STYLES = {"dispatch": "rounded", "input": "rounded,filled", "output": "rounded,filled"}


def dot(diagram: Diagram) -> str:
    lines = ["digraph plan {", '  node [shape=box, fontname="monospace", fontsize=11];']
    lines.append('  edge [fontname="sans-serif", fontsize=9];')
    for number, card in enumerate(diagram.cards):
        texts = [f"{text.name} {text.detail}".strip() for text in card_texts(card)]
        label = _quoted(card.title, *texts) if card.rows else _quoted(*texts)
        style = _DOT_STYLES.get(card.kind, "rounded,dashed")
        lines.append(f'  n{number} [label={label}, style="{style}"];')
    for link in diagram.links:
        texts = [one_line(link.tensor.name, 40), *(link.why[:1] if link.why else ())]
        tooltip = _quoted(one_line(link.why.message if link.why else link.tensor.name, 1000))
        lines.append(
            f"  n{link.source} -> n{link.target} [label={_quoted(*texts)}, tooltip={tooltip}];"
        )
    return "\n".join([*lines, "}\n"])


def _quoted(*lines: str) -> str:
    """Graphviz reads both backslash escapes and HTML entities in a string."""
    escaped = (x.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for x in lines)
    return '"' + "\\n".join(escaped) + '"'


def svg(diagram: Diagram) -> str:
    return f"{Drawing(diagram).svg(standalone=True)}\n"


def node_data(diagram: Diagram) -> str:
    """Each operator's dispatch, or -1. Model Explorer finds the node by its output's name."""
    results = {}
    for origin, entry in diagram.operators.items():
        if holders := diagram.cards_of_operator(origin):
            number = diagram.cards[holders[0]].dispatch
            colour = "#d0d0d0" if number is None else _PASTELS[number % len(_PASTELS)]
            result = {"value": -1 if number is None else number, "bgColor": colour}
            results[entry.outputs[0].name] = result | {"textColor": "black"}
    # Sums and means of dispatch numbers say nothing.
    no_statistics = {"hideInAggregatedStatsTable": True, "hideInChildrenStatsTable": True}
    return json.dumps({"results": results, **no_statistics}, indent=2) + "\n"


def exporter_for(path: Path) -> Callable[[Diagram], str]:
    exporters = {".dot": dot, ".gv": dot, ".svg": svg, ".json": node_data}
    if path.suffix.lower() not in exporters:
        raise InputError(f"cannot export to {path}: the name must end in .dot, .svg or .json")
    return exporters[path.suffix.lower()]

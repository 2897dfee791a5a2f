"""What one merge of FuseAutoInput renames, and what it should have renamed."""

from typing import Any

from glfuse.glsl.codegen.source import indented
from glfuse.ir.code import templates
from glfuse.ir.graph import Node
from glfuse.ir.kernel import Shader, input_name, value_name
from glfuse.ir.trace import Decision
from glfuse.views.page.names import short_name
from glfuse.views.words import one_line

_NAME_LETTERS = 32
_BRACES = 2  # lines around the code of each node in a merged shader


def renaming_data(decision: Decision, merged: Node) -> dict[str, Any] | None:
    producer, consumer = decision.nodes[0], decision.nodes[-1]
    if not (decision.renaming and isinstance(producer, Shader) and isinstance(consumer, Shader)):
        return None
    renaming = dict(decision.renaming)
    tensors = [short_name(tensor.name, _NAME_LETTERS) for tensor in producer.inputs]
    return {
        "producer": one_line(producer),
        "consumer": one_line(consumer),
        "fed": renaming[value_name(0)],
        "operands": [
            {
                "tensor": tensor,
                "value": [value_name(position), renaming[value_name(position)]],
                "buffer": [input_name(position), renaming[input_name(position)]],
            }
            for position, tensor in enumerate(tensors)
        ],
        "stale": _stale(consumer, merged),
        # The merged code ends with the producer's lines, and then the consumer's.
        "lines": [len(indented(node.kernel.source)) + _BRACES for node in (producer, consumer)],
    }


def _stale(consumer: Shader, merged: Node) -> list[dict[str, str]]:
    """The buffers that the consumer's own code names, and that now hold another tensor."""
    named = {template.name for template in templates(consumer.kernel.source)}
    return [
        {
            "name": input_name(position),
            "meant": short_name(meant.name, _NAME_LETTERS),
            "holds": short_name(held.name, _NAME_LETTERS),
        }
        for position, (meant, held) in enumerate(zip(consumer.inputs, merged.inputs, strict=False))
        if meant is not held and input_name(position) in named
    ]

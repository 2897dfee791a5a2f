"""What one merge of FuseAutoInput renames: in the producer's code, and around the consumer's."""

from typing import Any

from glfuse.ir.graph import Node
from glfuse.ir.kernel import input_name, value_name
from glfuse.ir.trace import Decision
from glfuse.views.words import one_line

_NAME_LETTERS = 24


def renaming_data(decision: Decision, consumer: Node, merged: Node) -> list[dict[str, Any]]:
    """`consumer` is as earlier merges left it. A buffer that is no longer bound has no new name."""
    if not decision.renaming:
        return []
    producer, renaming = decision.nodes[0], dict(decision.renaming)
    positions = {tensor: input_name(position) for position, tensor in enumerate(merged.inputs)}

    def buffers(node: Node) -> list[tuple[str, str | None, str]]:
        return [
            (input_name(position), positions.get(tensor), one_line(tensor.name, _NAME_LETTERS))
            for position, tensor in enumerate(node.inputs)
        ]

    values = map(value_name, range(len(producer.inputs)))
    return [
        {
            "node": one_line(producer),
            "values": [(value, renaming[value]) for value in values],
            "buffers": buffers(producer),
        },
        {"node": one_line(consumer), "fed": renaming[value_name(0)], "buffers": buffers(consumer)},
    ]

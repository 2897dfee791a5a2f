"""Blocks that a model repeats, such as the layers of an encoder, found by their names."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

_FEWEST_LAYERS = 2  # in a block

Path = tuple[str, ...]


class Repeat(NamedTuple):
    """Numbered blocks in a row that are made of the same layers."""

    parent: str  # `encoder.layers`
    blocks: dict[str, list[int]]  # by its number, the items in each


def repeats_in(layers: Mapping[int, str]) -> list[Repeat]:
    """`layers` names the layer of each item. Only the outermost repeats are given."""
    paths = {item: tuple(layer.partition(" ")[0].split(".")) for item, layer in layers.items()}
    return list(_repeats(paths, list(paths), depth=0))


def _repeats(paths: Mapping[int, Path], items: Sequence[int], depth: int) -> Iterator[Repeat]:
    children: dict[str, list[int]] = defaultdict(list)
    for item in items:
        if paths[item][depth:]:
            children[paths[item][depth]].append(item)

    def makeup(name: str) -> set[Path]:
        return {paths[item][depth + 1 :] for item in children[name]}

    numbered = sorted(filter(str.isdecimal, children), key=int)
    # Within an unbroken row, a block's number and its place differ by the same amount.
    rows = groupby(enumerate(numbered), lambda pair: (int(pair[1]) - pair[0], makeup(pair[1])))
    repeated: set[str] = set()
    for (_, layers), row in rows:
        blocks = {name: children[name] for _, name in row}
        if len(blocks) > 1 and len(layers) >= _FEWEST_LAYERS:
            repeated.update(blocks)
            yield Repeat(".".join(paths[items[0]][:depth]), blocks)
    for name, inner in children.items():
        if name not in repeated:
            yield from _repeats(paths, inner, depth + 1)

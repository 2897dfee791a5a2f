"""Inputs for the signatures of a language model, which LiteRT's converter names in one way.

Random positions, masks and caches would be nothing that the model ever sees.
"""

from typing import NamedTuple

import numpy as np

from glfuse.importers import ModelFile
from glfuse.importers.sample import Sample
from glfuse.ir.layout import Array
from glfuse.reference import evaluate

_POSITIONS, _MASK, _CACHE = "input_pos", "mask", "kv_cache"
_HIDDEN = -1e4


class Step(NamedTuple):
    """A signature that adds tokens to a cache: several in a prefill, one in a decode."""

    file: ModelFile
    names: list[str]  # of its inputs

    @property
    def is_prefill(self) -> bool:
        return self.file.reader.inputs[self.names.index(_POSITIONS)].size > 1

    def positions_in(self, sample: Sample) -> Array:
        return sample.arrays[self.names.index(_POSITIONS)]

    def sample(self, drawn: Sample, start: int, cache: dict[str, Array], where: str) -> Sample:
        """The drawn tokens, from this position on. A cache that is not given is empty."""
        given = self.positions_in(drawn)
        positions = np.arange(start, start + given.size, dtype=given.dtype)

        def fitted(name: str, random: Array) -> Array:
            if name == _POSITIONS:
                return positions.reshape(random.shape)
            if name.startswith(_CACHE):
                return cache.get(name, np.zeros_like(random))
            if name.startswith(_MASK) and random.shape[-2:-1] == positions.shape:
                sees = np.arange(random.shape[-1]) <= positions[:, None]
                mask = np.where(sees, 0, _HIDDEN) if random.dtype.kind == "f" else sees
                return np.full_like(random, mask)
            return random

        arrays = list(map(fitted, self.names, drawn.arrays))
        return Sample(f"random tokens {where}", arrays, drawn.note)

    def cache_after(self, sample: Sample) -> dict[str, Array]:
        graph = self.file.operators(sample.shapes).graph
        values = evaluate(graph, sample.arrays, keeps=())
        pairs = zip(self.file.output_aliases, graph.outputs, strict=True)
        return {name: x.from_values(values[x]) for name, x in pairs if name}


def step_of(file: ModelFile) -> Step | None:
    names = [aliases[0] if aliases else "" for aliases in file.input_names]
    has_cache = any(name.startswith(_CACHE) and name in file.output_aliases for name in names)
    return Step(file, names) if has_cache and _POSITIONS in names else None


def opening(step: Step, drawn: Sample) -> Sample:
    return step.sample(drawn, 0, {}, "with an empty cache")


def following(decode: Step, drawn: Sample, prefill: Step, before: Sample) -> Sample:
    """With the cache that the reference's prefill hands over, if it fits."""
    shapes = dict(zip(decode.names, drawn.shapes, strict=True))
    cache = {name: x for name, x in prefill.cache_after(before).items() if name in shapes}
    if any(x.shape != shapes[name] for name, x in cache.items()):
        return opening(decode, drawn)
    start = int(prefill.positions_in(before).max()) + 1
    if _MASK in shapes:  # a cache that is full has its last token replaced
        start = min(start, shapes[_MASK][-1] - 1)
    return decode.sample(drawn, start, cache, f"with the cache of {prefill.file.signature_name!r}")

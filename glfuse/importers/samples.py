"""Inputs for a model: from files, from a folder of them, or seeded."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt

from glfuse.base.choices import PIXEL_RANGES
from glfuse.base.errors import InputError, require
from glfuse.base.files import read_bytes
from glfuse.importers import ModelFile, language_models
from glfuse.importers.arrays import dynamic_axes_note, fit_samples, fit_shapes, input_keys
from glfuse.importers.encoding import Encoding
from glfuse.importers.indices import index_complaint
from glfuse.importers.raw_files import is_raw, named_files
from glfuse.importers.sample import Sample as Sample
from glfuse.importers.sample import numbered
from glfuse.importers.sample_files import SampleFiles
from glfuse.importers.sample_folders import samples_in
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import Tensor

Arrays = Sequence[npt.ArrayLike] | Mapping[str, npt.ArrayLike] | Array
InputSource = str | os.PathLike[str] | Arrays | None

_INTEGER_BOUNDS = (8, 2, 1)  # a table may be small, like that of BERT's two types of token

_PLAIN = Encoding()

_Result = TypeVar("_Result")


class Signature(NamedTuple):
    """One way into a file, with its inputs."""

    file: ModelFile
    samples: list[Sample]
    is_random: bool = False


def load_samples(
    file: ModelFile,
    source: InputSource = None,
    shapes: Sequence[Sequence[int]] | None = None,
    encoding: Encoding = _PLAIN,
    seed: int = 0,
    is_recording: bool = False,
) -> list[Sample]:
    return load_signatures([file], source, shapes, encoding, seed, is_recording)[0].samples


def load_signatures(
    files: Sequence[ModelFile],
    source: InputSource = None,
    shapes: Sequence[Sequence[int]] | None = None,
    encoding: Encoding = _PLAIN,
    seed: int = 0,
    is_recording: bool = False,
) -> list[Signature]:
    """Inputs and shapes go to the signatures that they fit, and the others get random inputs.

    A recording holds outputs too, so its inputs must have their proper keys.
    """
    chosen = _where_it_fits(files, [partial(fit_shapes, file, shapes) for file in files])
    sizes = [chosen.get(place) or fit_shapes(file, None) for place, file in enumerate(files)]
    notes = [
        None if shapes and place in chosen else dynamic_axes_note(file)
        for place, file in enumerate(files)
    ]
    given: list[list[Sample]] = [[] for _ in files]
    readers: list[SampleFiles] = []
    if isinstance(source, str | os.PathLike):
        triples = zip(files, sizes, notes, strict=True)
        readers = [SampleFiles(*triple, encoding, is_recording) for triple in triples]
        for place, sample in _read(files, readers, source):
            given[place].append(sample)
    elif source is not None:
        fitted = _where_it_fits(files, [partial(_given_arrays, file, source) for file in files])
        given = [fitted.get(place, []) for place in range(len(files))]
    has_pictures = any(reader.has_read_picture for reader in readers)
    require(has_pictures or not encoding.normalizes, "--mean and --std need pictures as --inputs")

    def drawn(place: int) -> list[Sample]:
        sample = random_sample(
            files[place], sizes[place], *PIXEL_RANGES[encoding.pixel_range], seed
        )
        return [sample._replace(note=notes[place])]

    signatures = [
        Signature(file, given[place] or drawn(place), is_random=not given[place])
        for place, file in enumerate(files)
    ]
    return [_in_conversation(signature, signatures, seed) for signature in signatures]


def _in_conversation(signature: Signature, others: Sequence[Signature], seed: int) -> Signature:
    """A language model's random tokens get positions, a mask and a cache that belong to them."""
    file, (drawn, *_), is_random = signature
    if not is_random or (step := language_models.step_of(file)) is None:
        return signature
    before = None if step.is_prefill else _prefill_for(file, others, seed)
    if before is None:
        return Signature(file, [language_models.opening(step, drawn)])
    return Signature(file, [language_models.following(step, drawn, *before)])


def _prefill_for(
    file: ModelFile, signatures: Sequence[Signature], seed: int
) -> tuple[language_models.Step, Sample] | None:
    """By preference one whose inputs were given."""
    given = [(other.file, other.samples[0]) for other in signatures if not other.is_random]
    for other, sample in (*given, *((other, None) for other in file.other_signatures())):
        if (step := language_models.step_of(other)) and step.is_prefill:
            drawn = random_sample(other, fit_shapes(other, None), 0, 1, seed)
            return step, sample or language_models.opening(step, drawn)
    return None


def _where_it_fits(
    files: Sequence[ModelFile], attempts: Sequence[Callable[[], _Result]]
) -> dict[int, _Result]:
    """By the place of the signature. What fits none is refused."""
    results, complaints = {}, []
    for place, (file, attempt) in enumerate(zip(files, attempts, strict=True)):
        try:
            results[place] = attempt()
        except InputError as error:
            if not files[1:]:
                raise
            complaints.append(f"{file.signature_name!r}: {error}")
    if not results:
        raise InputError(f"no signature takes these inputs. {'; '.join(complaints)}")
    return results


def _given_arrays(file: ModelFile, source: Arrays) -> list[Sample]:
    if isinstance(source, Mapping):
        try:
            source = [source[key] for key in input_keys(file, source)]
        except InputError as error:
            raise InputError(f"the mapping of inputs: {error}") from None
    arrays = [source] if isinstance(source, np.ndarray) else source
    return numbered("the given arrays", fit_samples(file, arrays))


def _read(
    files: Sequence[ModelFile], readers: Sequence[SampleFiles], source: str | os.PathLike[str]
) -> Iterator[tuple[int, Sample]]:
    if not os.fspath(source):
        raise InputError("the path of the inputs is empty")
    paths, left_out = samples_in(Path(source)) if Path(source).is_dir() else ([Path(source)], None)
    for attempts in _attempts(files[0], readers, os.fspath(source), paths):
        for place, samples in _where_it_fits(files, attempts).items():
            if left_out:
                samples[0] = samples[0]._replace(remarks=(*samples[0].remarks, left_out))
                left_out = None
            yield from ((place, sample) for sample in samples)


def _attempts(
    file: ModelFile, readers: Sequence[SampleFiles], source: str, paths: Sequence[Path]
) -> Iterator[list[Callable[[], list[Sample]]]]:
    """For each file, or set of raw files, the way in which each signature would read it."""
    if not os.path.lexists(source) and (named := named_files(source)):
        yield [partial(reader.named, source, named) for reader in readers]
    elif Path(source).is_dir() and is_raw(paths[0]) and len(file.reader.inputs) > 1:
        for folder in dict.fromkeys(path.parent for path in paths):
            named = {path.stem: path for path in paths if path.parent == folder}
            yield [partial(reader.named, str(folder), named) for reader in readers]
    else:
        for path in paths:
            content = read_bytes(path)
            yield [partial(reader.samples, path, content, not paths[1:]) for reader in readers]


def random_sample(
    file: ModelFile, shapes: list[Shape], low: float, high: float, seed: int, as_masks: bool = False
) -> Sample:
    """Integers stay small enough for the tables that they index. `as_masks`, they are 0 or 1."""
    inputs = file.reader.inputs
    model = file.model(shapes) if file.takes_indices else None
    for bound in _INTEGER_BOUNDS[as_masks:]:
        rng, pairs = np.random.default_rng(seed), zip(inputs, shapes, strict=True)
        arrays = [_random(tensor, shape, rng, low, high, bound) for tensor, shape in pairs]
        if model is None or not index_complaint(model, arrays):
            break
    return Sample(f"random, uniform in [{low}, {high}), seed {seed}", arrays)


def _random(
    tensor: Tensor, shape: Shape, rng: np.random.Generator, low: float, high: float, bound: int
) -> Array:
    if tensor.dtype.kind == "f":
        return np.asarray(rng.random(shape, np.float32) * (high - low) + low, tensor.dtype)
    if tensor.quantization:
        limits = np.iinfo(tensor.dtype)
        return np.asarray(rng.integers(limits.min, limits.max + 1, shape), tensor.dtype)
    return np.asarray(
        rng.integers(0, 2 if tensor.dtype.kind == "b" else bound, shape), tensor.dtype
    )

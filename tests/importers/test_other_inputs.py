"""Pictures with their channels first, a mean and a deviation, raw files, and sound."""

import flatbuffers
import numpy as np
import pytest
import soundfile
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

import glfuse
from glfuse.cli.common import arguments_of
from glfuse.importers import open_model
from glfuse.module.writer import write_module
from glfuse.request import Request
from glfuse.selftest.builder import ModelBuilder

RNG = np.random.default_rng(0)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def taking(*shapes, dtype="float32", signature=None, **details):
    builder = ModelBuilder()
    inputs = [builder.input(shape, dtype, **details) for shape in shapes]
    builder.graph.tensors[inputs[0].index].shapeSignature = signature
    return builder.build(*(builder.op("ABS", [x], **details) for x in inputs))


def samples(model, inputs, **options):
    return Request(inputs=inputs, **options).samples(open_model(model))


def read(model, inputs, **options):
    (sample,) = samples(model, inputs, **options)
    return sample.arrays


@pytest.fixture
def picture(tmp_path):
    pixels = RNG.integers(0, 256, (6, 5, 3), np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "photo.png")
    return path, pixels


@pytest.mark.parametrize("shape", [(1, 3, 6, 5), (3, 6, 5)])
def test_a_picture_is_normalized_and_laid_out_as_pytorch_does(shape, picture):
    path, pixels = picture
    (array,) = read(taking(shape), path, mean=MEAN, std=STD)
    wanted = ((pixels / 255 - MEAN) / STD).transpose(2, 0, 1).reshape(shape)
    np.testing.assert_allclose(array, wanted, rtol=1e-6)


def test_a_quantized_input_gets_the_normalized_values_in_its_steps(picture):
    path, pixels = picture
    model = taking((1, 6, 5, 3), dtype="uint8", quantization=(1 / 64, 128))
    (array,) = read(model, path, pixel_range="0,255", mean=[128], std=[128])
    np.testing.assert_allclose(array[0], pixels / 2 + 64, atol=0.5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mean": (1, 2)}, "--mean has 2 numbers, for a picture of 3 channels"),
        ({"std": (0,)}, "above 0"),
        ({"mean": (1,), "inputs": None}, "need pictures"),
    ],
)
def test_a_normalization_that_does_not_fit_is_refused(options, words, picture):
    with pytest.raises(glfuse.InputError, match=words):
        read(taking((1, 3, 6, 5)), **{"inputs": picture[0], **options})


def test_the_command_line_takes_and_passes_on_a_normalization(picture, glfuse_cli, tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(taking((1, 3, 6, 5)))
    words = arguments_of(Request(inputs=picture[0], mean=MEAN, std=(0.5,), engine="gl"))
    done = glfuse_cli("check", model, *words)
    assert (done.returncode, "less its mean" in done.stdout) == (0, True)


def test_raw_files_are_read_alone_by_name_and_from_a_folder(tmp_path):
    arrays = [RNG.random(shape, np.float32) for shape in ((1, 4), (2, 3))]
    for number, array in enumerate(arrays):
        array.tofile(tmp_path / f"arg{number}.bin")
    np.testing.assert_array_equal(read(taking((1, 4)), tmp_path / "arg0.bin")[0], arrays[0])

    model = taking((1, 4), (2, 3))
    first, second = (names[0] for names in open_model(model).input_names)
    for source in (tmp_path, f"{second}:{tmp_path}/arg1.bin,{first}:{tmp_path}/arg0.bin"):
        np.testing.assert_equal(read(model, source), arrays)
    with pytest.raises(glfuse.InputError, match=r"NAME\.bin for each"):
        read(model, tmp_path / "arg0.bin")


def test_a_raw_file_of_another_size_is_refused_with_its_likely_type(tmp_path):
    np.zeros(4).tofile(path := tmp_path / "x.bin")
    with pytest.raises(glfuse.InputError, match=r"takes 16 bytes .* has 32, as if .* 64 bits"):
        read(taking((1, 4)), path)


def test_raw_files_beside_arrays_are_left_out_with_a_note(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1, 4), np.float32))
    (tmp_path / "labels.bin").write_bytes(b"abc")
    (sample,) = samples(taking((1, 4)), tmp_path)
    assert "labels.bin" in sample.remarks[0]


def sound(folder, count=400, rate=16000, channels=1, subtype="PCM_16"):
    values = RNG.uniform(-1, 1, (count, channels))
    soundfile.write(path := folder / "speech.wav", values, rate, subtype)
    return path, values


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("shape", [(400,), (1, 400), (1, 400, 1), (1, 1, 400)])
def test_sound_of_any_depth_goes_from_minus_one_to_one(shape, subtype, tmp_path):
    path, values = sound(tmp_path, subtype=subtype)
    np.testing.assert_allclose(read(taking(shape), path)[0], values.reshape(shape), atol=1e-4)


def test_stereo_is_averaged_only_for_a_model_of_one_channel(tmp_path):
    path, values = sound(tmp_path, channels=2, subtype="FLOAT")
    for shape, wanted in {(400,): values.mean(1), (400, 2): values, (2, 400): values.T}.items():
        np.testing.assert_allclose(read(taking(shape), path)[0], wanted, atol=1e-6)


def test_a_dynamic_axis_takes_the_length_of_the_sound(tmp_path):
    path, _ = sound(tmp_path)
    assert read(taking((1, 1), signature=[1, -1]), path)[0].shape == (1, 400)


def with_rate(content, rate):
    builder = flatbuffers.Builder(0)

    def table(*fields):
        builder.StartObject(4)
        for add, slot, value in fields:
            add(slot, value, 0)
        return builder.EndObject()

    def holding(slot, item):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(item)
        return table((builder.PrependUOffsetTRelativeSlot, slot, builder.EndVector()))

    audio = table((builder.PrependUint32Slot, 0, rate))
    union = (builder.PrependUint8Slot, 0, 4), (builder.PrependUOffsetTRelativeSlot, 1, audio)
    tensor = table((builder.PrependUOffsetTRelativeSlot, 3, table(*union)))
    builder.Finish(holding(3, holding(2, tensor)))
    module = open_model(content).module.copied()
    module.root.metadata = [schema.MetadataT("TFLITE_METADATA", len(module.root.buffers))]
    module.root.buffers.append(schema.BufferT(np.frombuffer(builder.Output(), np.uint8)))
    return write_module(module)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (taking((1, 160)), {}, r"400 samples \(0.025 s at 16,000 a second\).* to 160 samples"),
        (taking((1, 400)), {"sample_rate": 8000}, "16,000 samples a second, .* takes 8,000"),
        (with_rate(taking((1, 400)), 44100), {}, "takes 44,100; resample"),
        (taking((1, 80, 400)), {}, "features and not samples"),
        (taking((1, 400, 2)), {}, "takes 2 channels of sound, and it has 1"),
    ],
    ids=["length", "rate", "metadata", "features", "channels"],
)
def test_sound_that_does_not_fit_is_refused_with_the_cause(model, options, words, tmp_path):
    with pytest.raises(glfuse.InputError, match=words):
        read(model, sound(tmp_path)[0], **options)

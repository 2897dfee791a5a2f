"""Models and inputs as people really save them."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image, features

import glfuse
from glfuse.importers import examples, open_model
from glfuse.importers.encoding import Encoding
from glfuse.importers.samples import load_samples
from glfuse.selftest.builder import ModelBuilder
from tests.support.reported import model_of

PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3) * 15
X = (PIXELS[None] / 255).astype(np.float32)


def taking(*shapes, dtype="float32", **details):
    builder = ModelBuilder()
    inputs = [
        builder.input(shape, dtype, name=f"in{n}", **details) for n, shape in enumerate(shapes)
    ]
    return open_model(builder.build(*inputs))


def loaded(source, file=None, **options):
    return load_samples(file or taking(X.shape), source, **options)[0].arrays


@pytest.mark.parametrize(
    "array", [X.astype(np.float64), np.asfortranarray(X), X.astype(">f4"), X[0]]
)
def test_arrays_in_any_usual_form(array, tmp_path):
    np.save(tmp_path / "x.npy", array)
    np.savez(tmp_path / "named.npz", in0=array, notes=[1])
    np.savez_compressed(tmp_path / "unnamed.npz", array)
    program = glfuse.compile(taking(X.shape).content)
    for source in tmp_path.iterdir():
        np.testing.assert_array_equal(program(*loaded(source))[0], X, strict=True)


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ([X.transpose(0, 3, 1, 2)], "NCHW"),
        ([X[:, :1]], r"must have the shape \[1, 2, 3, 3\], but has \[1, 1, 3, 3\]"),
        ([PIXELS[None]], "must be float32, but is uint8"),
        ([X, X], "takes 1 input"),
        ([np.full(X.shape, "a")], "must be float32"),
    ],
)
def test_arrays_that_do_not_fit(arrays, complaint):
    with pytest.raises(glfuse.InputError, match=complaint):
        loaded(arrays)


def test_integers_may_be_wider_while_their_values_fit():
    file = taking((2,), dtype="int32")
    assert loaded([np.int64([1, 2])], file)[0].dtype == np.int32
    with pytest.raises(glfuse.InputError, match="must be int32"):
        loaded([np.int64([1, 1 << 40])], file)


def test_bad_input_files_are_named(tmp_path):
    np.savez(tmp_path / "other.npz", y=X, z=X)
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "other.npz").read_bytes()[:90])
    (tmp_path / "text.png").write_text("hello")
    complaints = {
        "other.npz": "lacks arg0 or 'in0'",
        "pickle.npy": "allow_pickle",
        "cut.npz": "readable",
        "text.png": "picture",
    }
    for name, complaint in complaints.items():
        with pytest.raises(glfuse.InputError, match=f"{name}.*{complaint}"):
            loaded(tmp_path / name)


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # shown after a quarter turn clockwise
    Image.fromarray(np.rot90(PIXELS)).save(path, "PNG", exif=exif)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: Image.fromarray(PIXELS).save(path, "BMP"),
        lambda path: Image.fromarray(PIXELS).convert("RGBA").save(path, "PNG"),
        lambda path: Image.fromarray(PIXELS).quantize().save(path, "PNG"),
        rotated,
    ],
)
def test_pictures_in_any_usual_form(save, tmp_path):
    save(tmp_path / "PHOTO.PNG")
    np.testing.assert_allclose(loaded(tmp_path)[0], X, atol=1e-7)


@pytest.mark.parametrize("grey", [PIXELS[..., 0], PIXELS[..., 0].astype(np.uint16) * 257])
def test_grey_pictures_and_ranges(grey, tmp_path):
    Image.fromarray(grey).save(path := tmp_path / "grey.png")
    expected = X[..., :1].repeat(3, 3)
    np.testing.assert_allclose(
        loaded(path, encoding=Encoding("-1,1"))[0], 2 * expected - 1, atol=1e-6
    )
    np.testing.assert_allclose(
        loaded(path, encoding=Encoding("0,255"))[0], 255 * expected, atol=1e-4
    )
    (steps,) = loaded(path, taking(X.shape, dtype="int8", quantization=(1 / 255, -128)))
    np.testing.assert_array_equal(steps, np.rint(255 * expected) - 128)


@pytest.mark.parametrize(
    ("name", "grey"),
    [
        ("floats.tif", X[0, ..., 0]),
        ("floats.pfm", X[0, ..., 0]),
        ("deep.pgm", PIXELS[..., 0].astype(np.uint16) * 257),
        ("big_endian.tif", (PIXELS[..., 0].astype(np.uint16) * 257).astype(">u2")),
        ("wide.tif", PIXELS[..., 0].astype(np.int32)),
    ],
)
def test_deep_pictures_are_scaled_and_not_clipped(name, grey, tmp_path):
    Image.fromarray(grey).save(path := tmp_path / name)
    np.testing.assert_allclose(loaded(path)[0], X[..., :1].repeat(3, 3), atol=1e-6)
    (pixels,) = loaded(path, taking((1, 2, 3, 4), dtype="uint8"))
    np.testing.assert_array_equal(
        pixels[0], np.dstack([*[PIXELS[..., 0]] * 3, np.full((2, 3), 255)])
    )


def test_a_dark_picture_keeps_its_low_bits(tmp_path):
    Image.fromarray(PIXELS[..., 0].astype(np.uint16)).save(path := tmp_path / "dark.png")
    np.testing.assert_allclose(loaded(path)[0][0, ..., 0], PIXELS[..., 0] / 65535, rtol=1e-6)


def test_a_tiff_whose_zero_is_white(tmp_path):
    grey = Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257)
    grey.save(path := tmp_path / "scan.tif", tiffinfo={262: 0})
    np.testing.assert_allclose(loaded(path)[0][..., 0], 1 - X[..., 0], atol=1e-6)


@pytest.mark.parametrize(
    ("grey", "complaint"),
    [
        (np.int32([[0, 4000]]), "integers from 0 to 4000"),
        (np.int32([[-5, 100]]), "integers from -5 to 100"),
        (np.float32([[0, 200]]), "floats from 0 to 200"),
        (np.float32([[0, np.nan]]), "floats from nan"),
    ],
)
def test_a_picture_with_no_known_white_is_refused(grey, complaint, tmp_path):
    Image.fromarray(grey).save(path := tmp_path / "scan.tif")
    with pytest.raises(glfuse.InputError, match=rf"scan\.tif.*{complaint}.*\.npy"):
        loaded(path)


@pytest.mark.parametrize(
    ("details", "offset"),
    [({"dtype": "int32"}, 0), ({"dtype": "int8", "quantization": (1, -128)}, -128)],
)
def test_a_range_that_the_input_would_round_away_is_refused(details, offset, tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "photo.png")
    file = taking(X.shape, **details)
    with pytest.raises(glfuse.InputError, match="give --range 0,255"):
        loaded(path, file)
    (steps,) = loaded(path, file, encoding=Encoding("0,255"))
    np.testing.assert_array_equal(steps[0], PIXELS.astype(int) + offset)


def test_further_frames_are_not_dropped_in_silence(tmp_path):
    first, second = Image.fromarray(PIXELS), Image.fromarray(255 - PIXELS)
    first.save(path := tmp_path / "pages.tif", save_all=True, append_images=[second])
    (sample,) = load_samples(taking(X.shape), path)
    np.testing.assert_allclose(sample.arrays[0], X, atol=1e-7)
    assert "only the first is read" in sample.remarks[0]


def test_a_folder_is_read_at_any_depth_and_in_any_format(tmp_path):
    names = ["a.ppm", "b.jfif", "cats/c.png", "cats/young/d.tga"]
    names += ["e.avif"] * features.check("avif")
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (8, 8), (51, 51, 51)).save(tmp_path / name)
    (tmp_path / "cats" / "all").symlink_to(tmp_path)
    (tmp_path / ".DS_Store").touch()
    samples = load_samples(taking(X.shape), tmp_path)
    assert [sample.description.split(",")[0] for sample in samples] == [
        str(tmp_path / n) for n in names
    ]
    assert not any(sample.remarks for sample in samples)
    np.testing.assert_allclose([sample.arrays for sample in samples], 0.2, atol=0.01)


@pytest.mark.parametrize(
    "command",
    [
        "check --precision fp32 MODEL",
        "run MODEL",
        "diff MODEL MODEL",
        "bench MODEL --fusion none --runs 1",
        "fix MODEL --engine gl --precision fp32 -o /dev/null",
    ],
)
def test_what_a_folder_holds_besides_is_named(command, glfuse_cli, tmp_path):
    builder = ModelBuilder()
    (model := tmp_path / "m.tflite").write_bytes(
        builder.build(builder.op("SIN", [builder.input(X.shape)]))
    )
    (folder := tmp_path / "in").mkdir()
    np.save(folder / "x.npy", X)
    for name in ("1.txt", "2.txt", "3.txt", "4.txt", "IMG_1.HEIC"):
        (folder / name).touch()
    words = [model if word == "MODEL" else word for word in command.split()]
    done = glfuse_cli(*words, "--inputs", folder)
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 0
    assert "left out 5 files" in said.lower()
    assert "1.txt, IMG_1.HEIC, 2.txt and 2 more" in said


@pytest.mark.parametrize(
    ("given", "shape", "count"),
    [
        ((2, 3), (1, 2, 3, 1), 1),
        ((1, 2, 3), (1, 2, 3, 1), 1),
        ((6,), (1, 1, 1, 6), 1),
        ((1, 1, 2, 3, 3), (1, 2, 3, 3), 1),
        ((4, 2, 3, 3), (1, 2, 3, 3), 4),
        ((4, 1, 2, 3, 3), (1, 2, 3, 3), 4),
        ((4, 2, 3), (1, 2, 3, 1), 4),
    ],
)
def test_arrays_that_lack_axes_or_are_stacked(given, shape, count, tmp_path):
    array = np.arange(np.prod(given), dtype=np.float32).reshape(given)
    np.save(tmp_path / "x.npy", array)
    np.savez(tmp_path / "x.npz", any_key=array)
    wanted = array.reshape(count, *shape)
    for source, times in ((array, 1), (tmp_path / "x.npz", 1), (tmp_path, 2)):
        samples = load_samples(taking(shape), source)
        found = np.array([sample.arrays[0] for sample in samples])
        np.testing.assert_array_equal(found, np.concatenate([wanted] * times), strict=True)
        assert len({sample.description for sample in samples}) == len(samples)


def with_dynamic_axes(*signature):
    builder = ModelBuilder()
    x = builder.input([abs(size) for size in signature])
    builder.graph.tensors[x.index].shapeSignature = list(signature)
    return open_model(builder.build(x))


def test_dynamic_axes_are_not_guessed():
    grey = with_dynamic_axes(1, -1, -1, 1)
    assert loaded(X[0, ..., 0], grey)[0].shape == (1, 2, 3, 1)
    with pytest.raises(glfuse.InputError, match="must have the shape"):
        loaded(X[0], grey)  # a colour picture, and no stack of two grey ones
    with pytest.raises(glfuse.InputError, match=r"\[2, 1, 1, 5, 1\] or \[2, 1, 5, 1, 1\]"):
        loaded(np.ones((2, 1, 5, 1), np.float32), with_dynamic_axes(2, 1, -1, -1, 1))


def test_stacks_for_several_inputs_must_be_as_long():
    file, stack = taking((1, 2), (1, 2)), np.float32([[1, 2], [3, 4], [5, 6]])
    last = load_samples(file, [stack, -stack])[2]
    np.testing.assert_array_equal(last.arrays, [[[5, 6]], [[-5, -6]]])
    with pytest.raises(glfuse.InputError, match="'in0' has 3, 'in1' has 2"):
        load_samples(file, [stack, stack[:2]])


def test_a_recorded_output_is_not_taken_for_the_input(tmp_path):
    np.savez(path := tmp_path / "phone.npz", out0=X)
    with pytest.raises(glfuse.InputError, match=r"lacks arg0.*--inputs"):
        glfuse.check(taking(X.shape).content, captured=path)


def test_a_bad_file_among_many_is_named_before_any_is_used(tmp_path):
    np.save(tmp_path / "a.npy", X)
    (tmp_path / "z.png").write_text("hello")
    with pytest.raises(glfuse.InputError, match=r"z\.png.*picture"):
        load_samples(taking(X.shape), tmp_path)


def test_a_file_that_changes_meanwhile_is_named(tmp_path):
    np.save(tmp_path / "a.npy", X)
    np.save(tmp_path / "b.npy", np.stack([X, X]))
    last = load_samples(taking(X.shape), tmp_path)[-1]
    np.save(tmp_path / "b.npy", X)
    with pytest.raises(glfuse.InputError, match=r"b\.npy has changed"):
        _ = last.arrays


@pytest.mark.parametrize(
    "name", [next(n for n, p in examples().items() if p.suffix == s) for s in (".toml", ".hlo")]
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_text_as_windows_saves_it(name, encoding, tmp_path):
    clean = examples()[name]
    text = clean.read_text().replace("\n", " é\n", 1).replace("\n", "\r\n").replace("  ", "\t")
    (path := tmp_path / clean.name.upper()).write_bytes(text.encode(encoding))
    inputs = load_samples(open_model(clean))[0].arrays
    np.testing.assert_equal(glfuse.compile(path)(*inputs), glfuse.compile(clean)(*inputs))


@pytest.mark.parametrize("padding", [b"", b"\0\0"])
def test_a_task_bundle_opens_with_a_choice_of_model(padding, tmp_path):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as bundle:
        bundle.write(model_of("diamond"), "detector.tflite")
        bundle.write(model_of("max_relu_add"), "landmarks.tflite")
    (path := tmp_path / "hands.task").write_bytes(padding + packed.getvalue())
    with pytest.raises(glfuse.InputError, match=r"detector\.tflite, landmarks\.tflite"):
        open_model(path)
    assert open_model(f"{path}:landmarks").content == model_of("max_relu_add").read_bytes()


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(
    ("dtype", "shape", "cause"),
    [("<f4", (10**6, 10**6), "elements in one array"), ("|S1000000", (10**6,), "bytes in one")],
)
def test_a_huge_stored_array_is_refused_by_its_header(dtype, shape, cause, is_zipped, tmp_path):
    header, path = io.BytesIO(), tmp_path / "inputs"
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    path.write_bytes(header.getvalue())
    if is_zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("arg0.npy", header.getvalue())
    with pytest.raises(glfuse.InputError, match=f"{cause}.*the limit is"):
        load_samples(taking(X.shape), path)

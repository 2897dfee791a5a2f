"""Models and inputs as people really save them."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

import glfuse
from glfuse.importers import examples, open_model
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
    np.savez(tmp_path / "other.npz", y=X)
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
    np.testing.assert_allclose(loaded(path, pixel_range="-1,1")[0], 2 * expected - 1, atol=1e-6)
    np.testing.assert_allclose(loaded(path, pixel_range="0,255")[0], 255 * expected, atol=1e-4)
    (steps,) = loaded(path, taking(X.shape, dtype="int8", quantization=(1 / 255, -128)))
    np.testing.assert_array_equal(steps, np.rint(255 * expected) - 128)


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

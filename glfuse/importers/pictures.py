"""Turns a picture of any depth into a model's input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from glfuse.base.choices import PIXEL_RANGES
from glfuse.base.errors import InputError
from glfuse.importers.encoding import Encoding
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import Tensor, is_float

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels
_NO_PICTURES = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "PDF", "WMF")  # though Pillow knows them
_WHITE = 255
_WHITE_IS_ZERO = 0  # a TIFF's photometric interpretation
_LEAST_STEPS = 16  # of a quantized input, from black to white
_AS_ARRAY = "scale it as the model expects, and save it as an .npy"


def picture_suffixes() -> set[str]:
    known = Image.registered_extensions().items()
    return {suffix for suffix, name in known if name not in _NO_PICTURES}


def count_frames(content: bytes) -> int:
    """It decodes no pixels, and so is also a quick test of whether this is a picture."""
    with _opened(content) as picture:
        # A camera's further frames are previews and depth maps.
        return 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)


def require_picture_input(
    inputs: Sequence[Tensor], shapes: list[Shape], encoding: Encoding
) -> None:
    shape = shapes[0] if len(shapes) == 1 else ()
    if len(shape) not in (3, 4) or _sides(shape)[2] not in _MODES or shape[:-3] not in ((), (1,)):
        takes = ", ".join(tensor.describe() for tensor in inputs)
        raise InputError(
            f"a picture needs one input of 1, 3 or 4 channels, but the model takes {takes}"
        )
    tensor = inputs[0]
    encoding.require_channels(_sides(shape)[2])
    if _takes_bytes(tensor, encoding) or _can_hold(tensor, *encoding.ends):
        return
    held = tensor.describe()
    if tensor.quantization:
        held += " for {:.3g} to {:.3g}".format(*tensor.real_range)
    others = (name for name in PIXEL_RANGES if not encoding.normalizes)
    advice = " or ".join(f"--range {n}" for n in others if _can_hold(tensor, *PIXEL_RANGES[n]))
    raise InputError(
        f"input {tensor.name!r} is {held}, which would lose a picture in {encoding}; "
        + (f"give {advice}" if advice else _AS_ARRAY)
    )


def _has_channels_first(shape: Shape) -> bool:
    """As PyTorch's exports do. Where both would fit, they are last."""
    return shape[-1] not in _MODES


def _sides(shape: Shape) -> Shape:
    """The height, the width and the channels."""
    return (*shape[-2:], shape[-3]) if _has_channels_first(shape) else shape[-3:]


def _takes_bytes(tensor: Tensor, encoding: Encoding) -> bool:
    """Such models take the pixels as they are."""
    return tensor.dtype == np.uint8 and not encoding.normalizes


def _can_hold(tensor: Tensor, black: float, white: float) -> bool:
    """Whether most of the range is neither clipped nor rounded away."""
    if is_float(tensor.dtype):
        return True
    if tensor.dtype.kind not in "iu":
        return False
    limits, step = np.iinfo(tensor.dtype), tensor.quantization.scale if tensor.quantization else 1
    low, high = tensor.real_range if tensor.quantization else (limits.min, limits.max)
    kept = min(high, white) - max(low, black)
    return kept >= _LEAST_STEPS * step and kept > 0.6 * (white - black)


def read_picture(content: bytes, tensor: Tensor, shape: Shape, encoding: Encoding) -> Array:
    """For an input that `require_picture_input` has passed."""
    height, width, channels = _sides(shape)
    with _opened(content) as picture:
        read = _deep_pixels if picture.mode[0] in "IF" else _byte_pixels
        pixels = read(picture, (width, height), channels).reshape(height, width, channels)
    if _takes_bytes(tensor, encoding):
        stored = np.rint(pixels).astype(np.uint8)
    else:
        values = encoding.values_of(pixels)
        stored = tensor.from_values(values if is_float(tensor.value_dtype) else np.rint(values))
    ordered = np.moveaxis(stored, 2, 0) if _has_channels_first(shape) else stored
    return np.ascontiguousarray(ordered).reshape(shape)


@contextmanager
def _opened(content: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(BytesIO(content)) as picture:
            yield picture
    except InputError:
        raise
    except UnidentifiedImageError:
        complaint = "it is not a .npz, a .npy or a picture that Pillow reads"
        raise InputError(f"{complaint}; save it as a PNG or an .npy") from None
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise InputError(f"it is not a readable picture: {error}") from None


def _byte_pixels(picture: Image.Image, size: tuple[int, int], channels: int) -> Array:
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    converted = picture.convert(_MODES[channels])
    return np.asarray(converted.resize(size, Image.Resampling.BILINEAR))


def _deep_pixels(picture: Image.Image, size: tuple[int, int], channels: int) -> Array:
    """From 0 to 255, with fractions. Pillow's own conversion would clip instead of scaling."""
    tags = getattr(picture, "tag_v2", {})
    is_inverted = tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO
    (bits, *_) = tags.get(Tag.BitsPerSample, (16,))
    ImageOps.exif_transpose(picture, in_place=True)
    values = np.asarray(picture)
    is_unsigned = picture.mode.startswith("I;16") or (picture.mode, picture.format) == ("I", "PPM")
    white = 2**bits - 1 if is_unsigned else _white_of(values)
    grey = values.astype(np.float32) * np.float32(_WHITE / white)
    resized = Image.fromarray(_WHITE - grey if is_inverted else grey).resize(
        size, Image.Resampling.BILINEAR
    )
    pixels = np.asarray(resized, np.float64)[..., None].repeat(channels, 2)
    pixels[..., 3:] = _WHITE  # opaque
    return pixels


def _white_of(values: Array) -> int:
    """These formats do not say what white is, so only the usual range of each is taken."""
    kind, white = ("floats", 1) if values.dtype.kind == "f" else ("integers", _WHITE)
    low, high = values.min(), values.max()
    if not 0 <= low <= high <= white:
        raise InputError(
            f"its pixels are {kind} from {low:.8g} to {high:.8g}, not within 0 to {white}, "
            f"and the file does not say what white is; {_AS_ARRAY}"
        )
    return white

"""Reads and writes pictures and .npy files, as arrays of (height, width) or (height, width, channels).

With 2 or 4 channels, the last is alpha. Values are read and written exactly, or else a warning says what was
lost.
"""

import io
import itertools
import math
import os
import tokenize
import warnings
import zlib
from pathlib import Path
from typing import IO, Any

import click
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from l0py._files import is_stream
from l0py.cli._output import print_warning

MAX_PIXELS = 2 * (Image.MAX_IMAGE_PIXELS or 0)  # Pillow refuses more.

_DAMAGE = (ValueError, OSError, EOFError, SyntaxError, zlib.error, tokenize.TokenError)


def is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def has_alpha(pixels: NDArray[Any]) -> bool:
    return pixels.ndim == 3 and pixels.shape[2] in (2, 4)


def load(path: Path) -> NDArray[Any]:
    with path.open("rb") as file:
        try:
            if is_array(path):
                return _read_array(file)
            pixels, losses = _read_picture(file)
        except Image.DecompressionBombError:
            raise click.ClickException(
                f"{path} has more than the limit of {MAX_PIXELS:,} pixels. Pass it as a .npy array."
            ) from None
        except _DAMAGE as error:
            why = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
            kind = "a .npy array" if is_array(path) else "a picture"
            raise click.ClickException(f"{path} can't be read as {kind}: {why}") from None
    for loss in losses:
        print_warning(f"{path} {loss}. Convert it to .png or .npy to pass exactly what you mean.")
    return pixels


def _read_array(file: IO[bytes]) -> NDArray[Any]:
    """Read a .npy file. Check its header against its size first, as NumPy allocates what the header says."""
    npy = np.lib.format
    start = io.BytesIO(file.read(1 << 16))
    read_header = npy.read_array_header_1_0 if npy.read_magic(start) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(start, max_header_size=1 << 16)
    held = file.seek(0, os.SEEK_END) - start.tell()
    if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > held:
        raise ValueError(f"it claims {dtype} of shape {shape}, but holds only {held:,} bytes. Save it again.")
    file.seek(0)
    return npy.read_array(file)


def _read_picture(file: IO[bytes]) -> tuple[NDArray[Any], list[str]]:
    """Return the pixels, and a phrase for each thing in the file that they leave out."""
    quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
    with quiet, Image.open(file) as opened:
        losses = []
        # A camera's MPO file is a JPEG with previews.
        if getattr(opened, "is_animated", False) and opened.format != "MPO":
            losses.append("has several frames, and only the first is read")
        if opened.mode in ("CMYK", "LAB", "YCbCr"):
            losses.append(f"is in {opened.mode}, and is read as RGB")
        wide = opened.mode.startswith(("I", "F"))
        if _has_16_bits(opened) and (not wide or opened.has_transparency_data):
            if opened.format == "PNG":
                return _read_deep_png(file, opened.getexif().get(ExifTags.Base.Orientation, 1)), losses
            losses.append("has 16 bits in each channel, and only the upper 8 are read")
        picture = ImageOps.exif_transpose(opened)
    if wide:
        return np.asarray(picture), losses
    mode = "L" if Image.getmodebase(picture.mode) == "L" else "RGB"
    return np.asarray(picture.convert(mode + "A" * picture.has_transparency_data)), losses


def _has_16_bits(opened: ImageFile.ImageFile) -> bool:
    """Whether the file has 16 bits per channel.

    Pillow has no mode for 16-bit colour, so the depth shows only in the settings that it gives its decoder.
    """
    if opened.format == "TIFF":
        return bool(np.max(opened.getexif().get(ExifTags.Base.BitsPerSample, 1)) > 8)
    if opened.format not in ("PNG", "PPM", "SGI") or not opened.tile:
        return False
    decoder, _, _, settings = opened.tile[0]
    if decoder.startswith("ppm") and isinstance(settings, tuple):
        return bool(settings[-1] > 255)
    return "16" in f"{decoder} {settings}"


def _read_deep_png(file: IO[bytes], orientation: int) -> NDArray[np.uint16]:
    import png

    file.seek(0)
    try:
        width, height, rows, info = png.Reader(file=file).read()
        pixels = np.array(list(itertools.islice(rows, height)), np.uint16).reshape(height, width, -1)
    except png.Error as error:
        raise ValueError(error) from None
    planes = [Image.fromarray(pixels[..., channel]) for channel in range(info["planes"])]
    if "transparent" in info:
        planes.append(Image.fromarray((pixels != info["transparent"]).any(axis=2) * np.uint16(0xFFFF)))
    for plane in planes:
        plane.getexif()[ExifTags.Base.Orientation] = orientation
    return np.dstack([np.asarray(ImageOps.exif_transpose(plane)) for plane in planes])


def file_format(path: Path) -> str | None:
    """Pillow's name for the format that the path's suffix asks for, or None for a .npy array."""
    if is_array(path) or (not path.suffix and is_stream(path)):
        return None
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise click.ClickException(
            f"The suffix of {path} names no format that can be written. Use .png, .jpg or .npy."
        )
    return kind


def check_fits(path: Path, values: NDArray[Any]) -> None:
    """Refuse a path whose format can't hold an array of this shape and dtype."""
    if file_format(path) is None:
        return
    channels = values.shape[2:] or (1,)
    if not values.size or not values.ndim or channels not in [(1,), (2,), (3,), (4,)] or values.dtype.names:
        raise click.ClickException(
            f"{path} can't hold {values.dtype} of shape {values.shape}. A picture has numbers in the shape "
            "(height, width) or (height, width, 1 to 4 channels). Use .npy."
        )


def encode(path: Path, values: NDArray[Any], bits: int | None = None) -> bytes:
    """Return the file's bytes, in the format that the suffix names. `bits` forces a depth of 8 or 16."""
    check_fits(path, values)
    file = io.BytesIO()
    if (kind := file_format(path)) is None:
        np.save(file, values)
        return file.getvalue()
    values = values.reshape(values.shape[0], -1, *(values.shape[2:] or (1,)))
    try:
        _write_picture(file, kind, _as_pixels(values, kind, bits))
    except (TypeError, ValueError, OSError) as error:
        raise click.ClickException(f"{path} can't hold this result: {error}. Use .png or .npy.") from None
    if loss := _loss(values, file):
        print_warning(f"{path} {loss}. A .npy file keeps every value.")
    return file.getvalue()


def _as_pixels(values: NDArray[Any], kind: str, bits: int | None) -> NDArray[Any]:
    """Convert to the format's narrowest type that holds the values exactly, or else round and clip them."""
    grey = values.shape[2] == 1
    has_16_bits = kind == "PNG" or (grey and kind in ("TIFF", "PPM"))
    wide_unsigned = values.dtype.kind == "u" and values.itemsize > 1
    if bits is None and grey and wide_unsigned and has_16_bits:
        bits = 16
    if bits is None:
        for dtype in ["u1", *["u2"] * has_16_bits, *["i4", "f4"] * (grey and kind == "TIFF")]:
            with np.errstate(all="ignore"):
                pixels: NDArray[Any] = values.real.astype(dtype)
            if not _changed(values, pixels).any():
                return pixels
        bits = 16 if wide_unsigned else 8
    depth = np.iinfo(np.uint16 if bits == 16 and has_16_bits else np.uint8)
    return np.nan_to_num(values.real.astype(np.float64)).clip(0, depth.max).round().astype(depth.dtype)


def _write_picture(file: IO[bytes], kind: str, pixels: NDArray[Any]) -> None:
    height, width, channels = pixels.shape
    if pixels.dtype == np.uint16 and channels > 1:
        import png

        writer = png.Writer(width, height, greyscale=channels == 2, alpha=channels != 3, bitdepth=16)
        writer.write_packed(file, (row.tobytes() for row in pixels.astype(">u2")))
    else:
        Image.fromarray(pixels[..., 0] if channels == 1 else pixels).save(file, kind)


def _changed(values: NDArray[Any], stored: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((values != stored) & ((values == values) | (stored == stored)))


def _loss(values: NDArray[Any], file: IO[bytes]) -> str | None:
    """Describe how the written picture differs from `values`, or return None if it doesn't.

    The picture is read back and compared, because each format loses data in its own way.
    """
    try:
        stored = np.atleast_3d(_read_picture(file)[0])
    except (*_DAMAGE, Image.DecompressionBombError):
        return "can't be read back, so it may not hold the values exactly"
    if stored.shape[:2] != values.shape[:2]:
        return f"has {stored.shape[1]}x{stored.shape[0]} pixels, not {values.shape[1]}x{values.shape[0]}"
    losses = []
    if has_alpha(values) and not has_alpha(stored):
        values = values[..., :-1]
        losses.append("loses the alpha channel")
    elif has_alpha(stored) and not has_alpha(values):
        stored = stored[..., :-1]
    # Some formats store grey as colour, or the reverse.
    if values.shape[2] != stored.shape[2]:
        values, stored = (a[..., [0, 0, 0, 1]] if a.shape[2] == 2 else a for a in (values, stored))
        values, stored = np.broadcast_arrays(values, stored)
    if (changed := _changed(values, stored)).any():
        errors = np.abs(values[changed].astype(np.complex128) - stored[changed])
        worst = errors.argmax()
        losses.append(
            f"changes {errors.size:,} of {values.size:,} values, "
            f"at worst from {values[changed][worst]!s} to {stored[changed][worst]!s}"
        )
    return " and ".join(losses) or None

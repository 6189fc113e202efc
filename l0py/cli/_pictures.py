"""Pictures and .npy files, as arrays of (height, width) or (height, width, channels)."""

import io
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import DTypeLike, NDArray
from PIL import Image, ImageOps

from l0py.cli._output import write_file


def is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def load(path: Path) -> tuple[NDArray[Any], Image.Image | None]:
    """Return the values and, for a picture with transparency, its alpha channel apart."""
    try:
        if is_array(path):
            with path.open("rb") as file:
                return np.lib.format.read_array(file), None
        with Image.open(path) as opened:
            picture = ImageOps.exif_transpose(opened)
    except (ValueError, OSError, Image.DecompressionBombError) as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise click.ClickException(f"{path} can't be read as a picture or a .npy array: {error}") from None
    if picture.mode.startswith(("I", "F")):
        return np.asarray(picture), None
    mode = "L" if Image.getmodebase(picture.mode) == "L" else "RGB"
    alpha = picture.convert("RGBA").getchannel("A") if picture.has_transparency_data else None
    return np.asarray(picture.convert(mode + "A").convert(mode) if alpha else picture.convert(mode)), alpha


def file_format(path: Path) -> str | None:
    """Pillow's name for what the suffix asks to be written, or None for an array."""
    if is_array(path):
        return None
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise click.ClickException(f"{path} has no suffix that can be written. Use .png, .jpg or .npy.")
    return kind


def save(
    path: Path, values: NDArray[Any], alpha: Image.Image | None = None, like: DTypeLike = np.uint8
) -> None:
    """Write in the format that the suffix names. A picture has 8 bits, or 16 if `like` is a wider integer."""
    file = io.BytesIO()
    if (kind := file_format(path)) is None:
        np.save(file, values)
    else:
        deep = values.ndim == 2 and np.dtype(like).kind == "u" and np.dtype(like).itemsize > 1
        depth = np.iinfo(np.uint16 if deep else np.uint8)
        try:
            picture = Image.fromarray(np.nan_to_num(values).clip(0, depth.max).round().astype(depth.dtype))
            if alpha:
                picture.putalpha(alpha)
            picture.save(file, kind)
        except (TypeError, ValueError, OSError) as error:
            raise click.ClickException(f"{path} can't hold this result: {error}. Use .png or .npy.") from None
    write_file(path, file.getvalue())

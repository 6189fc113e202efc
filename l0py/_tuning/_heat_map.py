"""Draws the times of a sweep as a heat map."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from l0py._errors import ArgumentError
from l0py._files import write_file
from l0py._names import demangle
from l0py._text import format_seconds, plain
from l0py._tuning._trials import Swept, Trial, describe, phrases

# The colours from fastest to slowest. They get steadily darker, so the order shows in greyscale too.
_SCALE = np.array([(255, 246, 170), (150, 215, 150), (50, 160, 170), (45, 90, 150), (35, 30, 85)])
_INK, _REJECTED, _BEST = (25, 25, 25), (232, 232, 232), (215, 50, 30)
_PAD, _LINE, _CELL_HEIGHT, _BAR_WIDTH = 20, 20, 32, 300
_Label = tuple[str, ...]


def picture_format(path: Path) -> str:
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind is None or kind not in Image.SAVE:
        raise ArgumentError(f"{path} doesn't end in the suffix of a picture. Use .png.")
    return kind


def save(path: Path, kernel: str, caption: str, trials: Sequence[Trial], best: Trial, swept: Swept) -> None:
    """Write the heat map. `trials` are in the order they were tried, and rows and columns keep that order."""
    kind, file = picture_format(path), io.BytesIO()
    _draw(kernel, caption, trials, best, swept).save(file, kind)
    write_file(path, file.getvalue())


def _grid(
    trials: Sequence[Trial], swept: Swept
) -> tuple[list[_Label], list[_Label], dict[tuple[_Label, _Label], Trial]]:
    """Return the row labels, the column labels, and the trial in each cell.

    One axis has the group sizes and the other the builds, with the longer list as rows. If there is only one
    build, the axes are the group's x and y instead.
    """
    cells: dict[tuple[_Label, _Label], Trial] = {}
    for trial in trials:
        group, *build = map(plain, phrases(trial.configuration, swept))
        cells[(group,), tuple(build)] = trial
    groups = {trial.configuration.group_size for trial in trials}
    if len({build for _, build in cells}) == 1 and len({y for _, y, _ in groups}) > 1:
        by_group = {trial.configuration.group_size: trial for trial in trials}
        cells = {
            ((f"group y {y}" + f", z {z}" * (z > 1),), (f"group x {x}",)): by_group[x, y, z]
            for x, y, z in groups
        }
        rows: list[_Label] = [
            (f"group y {y}" + f", z {z}" * (z > 1),) for z, y in sorted({g[:0:-1] for g in groups})
        ]
        return rows, [(f"group x {x}",) for x in sorted({g[0] for g in groups})], cells
    rows, columns = (list(dict.fromkeys(key[axis] for key in cells)) for axis in (0, 1))
    if len(columns) > len(rows):
        return columns, rows, {(build, group): trial for (group, build), trial in cells.items()}
    return rows, columns, cells


def _colour(fraction: float) -> tuple[int, ...]:
    stops = np.linspace(0, 1, len(_SCALE))
    return tuple(round(np.interp(fraction, stops, channel)) for channel in _SCALE.T)


def _time(seconds: float | None) -> str:
    return format_seconds(seconds).replace("µ", "u")  # Pillow's own font has only ASCII.


def _draw(kernel: str, caption: str, trials: Sequence[Trial], best: Trial, swept: Swept) -> Image.Image:
    fastest = best.seconds or 1e-9
    span = max(2.0, *((trial.seconds or 0) / fastest for trial in trials))
    rows, columns, cells = _grid(trials, swept)
    font, large = ImageFont.load_default(14), ImageFont.load_default(18)
    title = plain(demangle(kernel))[-80:]
    notes = [
        plain(caption),
        plain(f"Best, outlined: {describe(best.configuration, swept)}"),
    ]
    left = _PAD + 10 + math.ceil(max(font.getlength(", ".join(row)) for row in rows))
    top = _PAD + _LINE * (4 + max(map(len, columns)))
    width = 16 + math.ceil(max(font.getlength(text) for c in columns for text in (*c, "000.000 ms")))
    bottom = top + _CELL_HEIGHT * len(rows)
    words = _PAD + math.ceil(max(large.getlength(title), *map(font.getlength, notes)))
    right = max(left + width * len(columns), left + _BAR_WIDTH, words)
    picture = Image.new("RGB", (right + _PAD, bottom + 2 * _PAD + 2 * _LINE), "white")
    draw = ImageDraw.Draw(picture)

    draw.text((_PAD, _PAD - 4), title, _INK, large)
    for index, note in enumerate(notes, 1):
        draw.text((_PAD, _PAD + 2 + index * _LINE), note, _INK, font)
    for j, column in enumerate(columns):
        for line, text in enumerate(reversed(column)):
            draw.text((left + (j + 0.5) * width, top - 8 - line * _LINE), text, _INK, font, "ms")
    for i, row in enumerate(rows):
        y = top + i * _CELL_HEIGHT
        draw.text((left - 10, y + _CELL_HEIGHT / 2), ", ".join(row), _INK, font, "rm")
        for j, column in enumerate(columns):
            if trial := cells.get((row, column)):
                box = left + j * width, y, left + (j + 1) * width - 3, y + _CELL_HEIGHT - 3
                fraction = math.log(max(trial.seconds or 0, fastest) / fastest, span)
                fill = _colour(fraction) if trial.times else _REJECTED
                draw.rectangle(box, fill, _BEST if trial is best else None, 3)
                text = _time(trial.seconds) if trial.times else trial.status
                centre = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
                draw.text(centre, text, "white" if fraction > 0.55 else _INK, font, "mm")

    y = bottom + _PAD
    for x in range(_BAR_WIDTH):
        draw.line((left + x, y, left + x, y + 14), _colour(x / (_BAR_WIDTH - 1)))
    for fraction, anchor in ((0, "la"), (0.5, "ma"), (1, "ra")):
        draw.text((left + fraction * _BAR_WIDTH, y + _LINE), f"{span**fraction:.1f}x", _INK, font, anchor)
    draw.text((left - 10, y + 7), "vs best", _INK, font, "rm")
    return picture

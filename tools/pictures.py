"""Remakes the manual's pictures in docs/images, on the stack `opencl`, which their captions name."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from l0py._stacks import prepare
from tools.manual import blocks

ROOT = Path(__file__).resolve().parent.parent
IMAGES = ROOT / "docs" / "images"
MANDELBROT = "sample mandelbrot -o mandelbrot.png --runs 1"
SWEEP = """tune mandelbrot.spv mandelbrot zeros:600x800 800 600 -2.09798 -1.19798 0.004 512
    --global-size 1600,300/tiles --round-up --group-sizes 16x1,64x1,16x4,64x4 --sub-group-sizes 8,16
    --sweep tiles=1,2,4 --repeats 21 --heat-map heat-map.png"""

_WIDTH, _LEFT, _MARGIN, _ROW = 900, 170, 20, 26
_COLOURS = {"kernel": "#f4a261", "transfer": "#8ecae6", "call": "#b7dfb0", "range": "#d9d2ef"}
_INK, _GRID = "#191919", "#e0e0e0"


def draw_trace(path: Path) -> Image.Image:
    """Draw a trace file as a viewer does: a row for each track, with nested spans below their parents."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {event.get("tid", event["pid"]): event["args"]["name"] for event in events if event["ph"] == "M"}
    rows: dict[tuple[int, int, int], list[tuple[float, float, str, str]]] = {}
    ends: dict[int, list[float]] = {}
    for span in sorted((event for event in events if event["ph"] == "X"), key=lambda event: event["ts"]):
        start, end = span["ts"], span["ts"] + span["dur"]
        around = [each for each in ends.get(span["tid"], []) if each > start + 1e-3]
        ends[span["tid"]] = [*around, end]
        row = rows.setdefault((span["pid"], span["tid"], len(around)), [])
        row.append((start, end, span["name"], span["cat"]))
    length = max(end for row in rows.values() for _, end, _, _ in row)
    scale, bottom = (_WIDTH - _LEFT - _MARGIN) / length, _MARGIN + _ROW * len(rows)

    picture = Image.new("RGB", (_WIDTH, bottom + 3 * _MARGIN + 6), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(13)
    step = min(each for power in range(9) for each in (10**power, 5 * 10**power) if length / each < 12)
    for time in range(0, int(length), step):
        x = _LEFT + time * scale
        draw.line((x, _MARGIN - 4, x, bottom + 2), _GRID)
        draw.text((x, bottom + 6), f"{time / 1000:g} ms", _INK, font, "ma")
    for index, ((process, track, depth), row) in enumerate(sorted(rows.items())):
        top, middle = _MARGIN + index * _ROW, _MARGIN + (index + 0.45) * _ROW
        if depth == 0:
            owner = "host" if names[process] == "host" else "device"
            draw.text((_LEFT - 10, middle), f"{owner}: {names[track]}", _INK, font, "rm")
        for start, end, name, category in row:
            left, right = _LEFT + start * scale, _LEFT + end * scale
            draw.rectangle((left, top, max(left + 1, right - 2), top + _ROW - 4), _COLOURS[category])
            if font.getlength(name) + 4 < right - left:
                draw.text(((left + right) / 2, middle), name, _INK, font, "mm")
    for index, (category, colour) in enumerate(_COLOURS.items()):
        x, y = _LEFT + 100 * index, bottom + 2 * _MARGIN
        draw.rectangle((x, y - 6, x + 12, y + 6), colour)
        draw.text((x + 18, y), category, _INK, font, "lm")
    return picture


def main() -> None:
    environment = prepare("opencl", os.environ)
    traced_example = next(block.text for block in blocks(ROOT / "docs" / "tracing.md"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "mandelbrot.spv").symlink_to(ROOT / "spirv" / "mandelbrot.spv")
        for arguments in (
            ["-m", "l0py", *MANDELBROT.split()],
            ["-m", "l0py", *SWEEP.split()],
            ["-c", traced_example],
        ):
            subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True)
        pictures = {
            "mandelbrot.png": Image.open(folder / "mandelbrot.png").convert("RGB").reduce(2),
            "heat-map.png": Image.open(folder / "heat-map.png"),
            "trace.png": draw_trace(folder / "trace.json"),
        }
        IMAGES.mkdir(exist_ok=True)
        for file_name, picture in pictures.items():
            picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(IMAGES / file_name, optimize=True)


if __name__ == "__main__":
    main()

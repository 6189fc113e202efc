"""Writes l0py/raw/_generated."""

import argparse
from pathlib import Path

from .files import FOLDER, generate
from .parse import parse

parser = argparse.ArgumentParser(prog="python -m tools.bindgen", description=__doc__)
parser.add_argument("include", type=Path, help="the folder that holds level_zero/ze_api.h")
for name, text in generate(parse(parser.parse_args().include)).items():
    # An untouched file spares every module that cimports it a rebuild.
    if not (FOLDER / name).exists() or (FOLDER / name).read_text() != text:
        (FOLDER / name).write_text(text)

"""Rebuilds each .spv in spirv/ and tests/kernels/ that doesn't correspond to its .cl file.

A module carries the SHA-256 of its source and of the headers that it includes, so the check needs neither
a compiler nor file times. A source that uses `double` says so in a line of its own: `// build: fp64`.
"""

import argparse
import hashlib
import re
import sys
from array import array
from pathlib import Path

from l0py._compiler import compile_file, include_dir
from l0py._compiler._portability import instructions
from l0py._errors import BuildError

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = (ROOT / "spirv", ROOT / "tests" / "kernels")

_INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
_OP_STRING = 7
# The opcodes of Capability, Extension, ExtInstImport, MemoryModel, EntryPoint, ExecutionMode and
# ExecutionModeId.
_BEFORE_STRINGS = {17, 10, 11, 14, 15, 16, 331}
_ID_BOUND = 3


def sources() -> list[Path]:
    return [source for folder in FOLDERS for source in sorted(folder.glob("*.cl"))]


def inputs(source: Path) -> list[Path]:
    """The source and every header that it includes, directly or not."""
    found = [source.resolve()]
    for file in found:
        for name in _INCLUDE.findall(file.read_text(encoding="utf-8")):
            candidates = [(folder / name).resolve() for folder in (file.parent, include_dir())]
            header = next(filter(Path.is_file, candidates), None)
            if header and header not in found:
                found.append(header)
    return found


def stamp(source: Path) -> bytes:
    text = "\0".join(file.read_text(encoding="utf-8") for file in inputs(source))
    return b"source-sha256:" + hashlib.sha256(text.encode()).hexdigest().encode()


def is_stale(source: Path) -> bool:
    module = source.with_suffix(".spv")
    return not module.exists() or stamp(source) not in module.read_bytes()


def with_string(module: bytes, text: bytes) -> bytes:
    words = array("I", module)
    operand = array("I", text + b"\0" * (4 - len(text) % 4))
    position = next(start for opcode, start, _ in instructions(words) if opcode not in _BEFORE_STRINGS)
    words[position:position] = array("I", [(2 + len(operand)) << 16 | _OP_STRING, words[_ID_BOUND]]) + operand
    words[_ID_BOUND] += 1
    return words.tobytes()


def build(source: Path) -> None:
    fp64 = "// build: fp64" in source.read_text(encoding="utf-8").splitlines()
    module = with_string(compile_file(source, fp64=fp64), stamp(source))
    source.with_suffix(".spv").write_bytes(module)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="the .cl files to look at (default: all)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="build nothing, and fail if a module is stale")
    mode.add_argument("--force", action="store_true", help="also rebuild modules that are up to date")
    options = parser.parse_args(arguments)

    failed = False
    for source in options.sources or sources():
        if not (options.force or is_stale(source)):
            continue
        if options.check:
            print(f"{source.with_suffix('.spv')} is stale: run tools/build_kernels.py", file=sys.stderr)
            failed = True
            continue
        try:
            build(source)
            print(f"built {source.with_suffix('.spv')}")
        except BuildError as error:
            print(error, file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

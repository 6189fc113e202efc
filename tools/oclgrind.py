"""Prints what Oclgrind finds in the faulty kernels of l0py's tests, as a table for docs/checks.md.

It needs Debian's `oclgrind`. The suite shows that l0py reports each of these kernels as its comment says.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

PROGRAM = "oclgrind-kernel"
ALL = ("--data-races", "--uninitialized")

_TESTS = Path(__file__).resolve().parent.parent / "tests"
_KINDS = {
    "read_only": r"Invalid write to read-only",
    "alignment": r"Unaligned address|pointer is not aligned",
    "bounds": r"Invalid (read|write) of size|Index \(\d+\) exceeds",
    "barrier": r"Work-group divergence",
    "race": r"(Read|Write)-write data race",
    "uninitialized": r"Uninitialized|Controlflow depends on uninitialized",
}
# tests/kernels/checked.h describes these arguments.
_RAMP = "size=256 int range=0:1:63"
_ARGUMENTS = (
    *("<size=256 int fill=0>", f"<{_RAMP}>", f"<{_RAMP}>", f"<{_RAMP} ro>"),
    *("<size=256 int noinit>", "<null>", "<size=128>", "<size=4 int> 64"),
)


def run(
    source: str, kernel: str, size: int, group: int, arguments: Sequence[str], options: Sequence[str]
) -> str:
    """Run one launch in Oclgrind, and return its diagnostics."""
    with tempfile.NamedTemporaryFile("w", suffix=".sim") as launch:
        print(source, kernel, f"{size} 1 1", f"{group} 1 1", *arguments, sep="\n", file=launch, flush=True)
        command = [PROGRAM, *options, launch.name]
        return subprocess.run(command, capture_output=True, text=True, timeout=10).stderr


def verdict(source: Path, kernel: str, kind: str) -> str:
    options = *ALL, "--build-options", f"-I {source.parent}"
    try:
        complaints = run(str(source), kernel, 64, 32, _ARGUMENTS, options)
    except subprocess.TimeoutExpired:
        return "hangs"
    found = [name for name, pattern in _KINDS.items() if re.search(pattern, complaints)]
    if kind in found:
        return "found"
    return f"reported as {found[0]}" if found else "can't run" if complaints else "missed"


def main() -> None:
    sys.path.append(str(_TESTS))
    from checked_kernels import faults  # type: ignore[import-not-found]

    rows: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for file in ("faults", "races", "checked_sub_groups"):
        for name, fault in faults(file).items():
            rows[fault.kind][verdict(_TESTS / "kernels" / f"{file}.cl", name, fault.kind)].append(name)
    print("| Kind | Kernels, all found by l0py | Found by Oclgrind | The others, in Oclgrind |")
    print("|---|---|---|---|")
    for kind, verdicts in rows.items():
        total, found = sum(map(len, verdicts.values())), len(verdicts.pop("found", ()))
        rest = "; ".join(f"{what}: `{'`, `'.join(names)}`" for what, names in verdicts.items())
        print(f"| `{kind}` | {total} | {found} | {rest} |")


if __name__ == "__main__":
    main()

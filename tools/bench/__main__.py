"""Measures l0py beside its peers. A missed target is reported; only a benchmark that breaks is a failure."""

import argparse
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from l0py._stacks import NAMES, StackError

from . import report
from .measure import Plan
from .rows import ROWS, run


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; by default all")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--stack", choices=NAMES, metavar="STACK", help="run on this stack, not the row's own")
    where.add_argument("--here", action="store_true", help="run on l0py.device(), such as a real GPU")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the table to this file")
    parser.add_argument("--quick", action="store_true", help="only check the results: the times mean nothing")
    parser.add_argument("--no-extras", action="store_true", help="leave out dpctl and SciPy")
    options = parser.parse_args()
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}. Choose from: {', '.join(ROWS)}.")
    if not options.no_extras and not (find_spec("dpctl") and find_spec("scipy")):
        parser.error("dpctl and SciPy are needed. Install the `peers` extra, or pass --no-extras.")

    plan = Plan(options.quick, not options.no_extras)
    runs, broken = [], []
    for row in options.rows or ROWS:
        for stack in [options.stack] if options.stack or options.here else ROWS[row][1]:
            try:
                runs.append(run(row, stack, plan))
            except subprocess.CalledProcessError as error:
                broken.append(f"{row} on {stack or 'this device'} (exit status {error.returncode})")
            except StackError as error:
                broken.append(f"{row} on {stack or 'this device'} ({error})")
            else:
                print(*report.text(runs[-1]), sep="\n", flush=True)

    verdicts = [verdict.met for each in runs for result in each.results for verdict in result.verdicts]
    summary = f"{sum(verdicts)} of {len(verdicts)} targets met."
    print("", "A quick run judges no target." if plan.quick else summary, sep="\n")
    print(report.LEGEND, *report.setting(runs), sep="\n")
    if broken:
        sys.exit(f"Failed: {'; '.join(broken)}")
    if options.markdown:
        options.markdown.write_text("".join(f"{line}\n" for line in report.markdown(runs)), encoding="utf-8")


if __name__ == "__main__":
    main()

"""Runs recorded/ in a child, because the loader chooses its drivers once for the process."""

import os
import subprocess
import sys
from pathlib import Path

from raw import recording_driver
from support import only_on

from tools.bindgen.parse import parse

RECORDED = Path(__file__).with_name("recorded")


@only_on("cpu-driver")  # For its loader. The child replaces the driver.
def test_every_function_reaches_a_driver_behind_the_real_loader_and_answers(include, tmp_path):
    library = tmp_path / "librecording.so"
    recording_driver.build(parse(include), include, library)
    # The validation layer would refuse the arbitrary values that tell one argument from another.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ZE_", "ZEL_"))}
    command = [sys.executable, "-m", "pytest", "-q", f"--confcutdir={RECORDED}", "-p", "no:cacheprovider"]
    subprocess.run(
        [*command, *sorted(RECORDED.glob("check_*.py"))],
        env={**environment, "ZE_ENABLE_ALT_DRIVERS": str(library)},
        check=True,
    )

"""Replace this process by another command."""

import os
import signal
from collections.abc import Mapping, Sequence
from typing import NoReturn


def replace_process(program: str, arguments: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Become `program`, so that its exit status and signals are those of this process."""
    # Python ignores these two signals from start-up, and an ignored signal stays ignored across exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(program, list(arguments), environment)

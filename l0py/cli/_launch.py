"""The options and the set-up that `l0py run` and `l0py tune` share."""

import contextlib
import ctypes
import difflib
import itertools
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

import l0py
from l0py._names import find_kernel
from l0py.cli._arguments import ExpressionNames
from l0py.cli._expressions import Expression
from l0py.cli._options import build_options, constant_option, device_option, json_option, module_argument
from l0py.core.program._checked import SETTING_LEVELS, check_level
from l0py.spirv import ModuleInfo, Signature, reflect

_F = TypeVar("_F", bound=Callable[..., Any])
_PR_SET_PDEATHSIG = 1

_NEGATIVE = r"-([\d.(]|inf\b)"

# What OpenCL and CUDA call these options. By spelling alone, --local-size would be taken for --global-size.
_SYNONYMS = {
    "--local-size": "--group-size",
    "--local-work-size": "--group-size",
    "--block": "--group-size",
    "--block-size": "--group-size",
    "--grid": "--groups",
    "--grid-size": "--groups",
}

# Unknown options come through as arguments, so that `_refuse_options` can suggest the nearest.
SETTINGS = {"ignore_unknown_options": True}
FILE = click.Path(dir_okay=False, path_type=Path)


class Command(click.Command):
    """A command that accepts negative numbers as arguments, and names its own options in errors.

    Plain click would read -0xD as the option -D, and -2*cols as the option -c.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (each for each in self.params if isinstance(each, click.Option) and not each.is_flag)
        take_values = {name for option in options for name in option.opts}
        words = [
            f" {word}" if re.match(_NEGATIVE, word) and previous not in take_values else word
            for previous, word in itertools.pairwise(["", *args])
        ]
        # The value of --checked is optional, and click would take whatever argument follows as that value.
        words = [
            "--checked=1" if word == "--checked" and following != "all" else word
            for word, following in itertools.pairwise([*words, ""])
        ]
        return super().parse_args(ctx, words)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except l0py.ArgumentError as error:
            # The remedy is worded for Python, and the user is at the command line.
            raise l0py.ArgumentError(str(error).replace("round_up=True", "--round-up")) from None


def _refuse_options(
    context: click.Context, _parameter: click.Parameter, value: str | Sequence[str]
) -> object:
    for text in [value] if isinstance(value, str) else value:
        if text.startswith("-") and not re.match(_NEGATIVE, text):
            name = text.partition("=")[0]
            known = [option for parameter in context.command.params for option in parameter.opts]
            close = difflib.get_close_matches(_SYNONYMS.get(name, name), known, 1)
            raise click.UsageError(f"There is no option {name}." + "".join(f" Try {each}." for each in close))
    return value


def launch_options(*own: Callable[[Any], Any]) -> Callable[[_F], _F]:
    """Add the parameters that `run` and `tune` share, with the command's `own` options among them."""
    decorators = [
        module_argument,
        click.argument("kernel", callback=_refuse_options),
        click.argument("texts", metavar="[ARGUMENT]...", nargs=-1, callback=_refuse_options),
        click.option(
            "--global-size",
            metavar="SIZE",
            help="The number of work-items, x first, such as 1024, 640x480 or n/4.",
        ),
        click.option("--groups", metavar="SIZE", help="Instead of --global-size, the number of work-groups."),
        click.option(
            "--round-up",
            is_flag=True,
            help="Round the global size up to whole work-groups. The kernel must check its bounds.",
        ),
        *own,
        constant_option,
        click.option(
            "--expect",
            metavar="NAME=ARRAY",
            multiple=True,
            help="Compare an output with these values, such as y=right.npy.",
        ),
        click.option(
            "--rtol",
            metavar="X",
            type=click.FloatRange(min=0),
            help="Relative tolerance for floating-point outputs.  [default: 1e-2, 1e-5 or 1e-12 for "
            "16, 32 or 64 bits]",
        ),
        click.option(
            "--atol", metavar="X", type=click.FloatRange(min=0), default=0.0, help="Absolute tolerance."
        ),
        click.option(
            "--timeout",
            metavar="SECONDS",
            type=click.FloatRange(min=0, min_open=True),
            default=60.0,
            help="The time limit for one launch.",
        ),
        click.option(
            "--checked",
            metavar="[all]",
            type=click.Choice(["1", "all", "0"]),
            callback=lambda _context, _parameter, value: check_level(SETTING_LEVELS.get(value)),
            help="Run once with checks for faults, such as accesses out of bounds, before timing. "
            "`all` also finds data races and uninitialized reads.",
        ),
        build_options,
        device_option,
        json_option,
    ]

    def decorate(function: _F) -> _F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def select(source: Path | bytes, kernel: str) -> tuple[ModuleInfo, Signature]:
    info = reflect(source)
    return info, info.kernels[find_kernel(info.kernels, kernel)]


def extent(
    global_size: str | None, groups: str | None, names: ExpressionNames, least: int = 1
) -> dict[str, Any]:
    """Return the argument `global_size=` or `groups=`: sizes, or a function of the Configuration."""
    if (global_size is None) == (groups is None):
        raise click.UsageError("Give the size of the launch, with either --global-size or --groups.")
    key, option = ("groups", "--groups") if global_size is None else ("global_size", "--global-size")
    expression = Expression(global_size or groups or "", option)
    return {key: names.resolve(expression, lambda known: expression.sizes(known, least))}


@contextlib.contextmanager
def printf_to_stderr(wanted: bool) -> Iterator[None]:
    """If `wanted`, send kernels' printf output to standard error, so that it can't corrupt our output."""
    if not wanted:
        yield
        return
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def open_context(device: l0py.Device) -> l0py.Context:
    ctx = l0py.Context(device)
    if click.get_current_context().obj and device.type == "cpu":
        # Intel's CPU runtime treats a crash in a kernel as its own bug, and prints pages that ask for a bug
        # report. Remove its handlers.
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        signal.signal(signal.SIGABRT, signal.SIG_DFL)
    return ctx


def survive_crashes() -> None:
    """Fork, and continue in the child. The parent waits, and explains a crash if the child has one.

    A kernel on a CPU runs inside the process, so a bad access kills the process. Call this before any driver
    has started. It does nothing if another program has called `main`.
    """
    if not click.get_current_context().obj:
        return
    if not (child := os.fork()):
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if tracing := sys.modules.get("l0py._tracing"):
            tracing.succeed_parent()
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends Ctrl-C to the child too.
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if -status in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL):
        click.echo(
            f"l0py: The kernel or its driver crashed ({signal.strsignal(-status)}). Check that "
            + "no assert failed, and that " * (-status == signal.SIGABRT)
            + "no array is null, or too small for the launch.",
            err=True,
        )
    os._exit(status if status >= 0 else 128 - status)

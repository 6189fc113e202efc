"""`l0py stack`: runs any command on a driver stack."""

import os
import shutil
import subprocess
import sysconfig

import click

from l0py._stacks import NAMES, STACKS, StackError, UnavailableError, check, prepare, replace_process
from l0py.cli._options import json_option
from l0py.cli._output import print_json, print_line, print_table


# These two errors exit with the statuses that a shell uses for the same mistakes.
class _NotExecutable(click.ClickException):
    exit_code = 126


class _NotFound(click.ClickException):
    exit_code = 127


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--list", "listing", is_flag=True, help="Show each stack, and whether it can start here.")
@json_option
@click.argument("name", required=False, metavar="NAME")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
@click.pass_context
def command(
    context: click.Context, listing: bool, as_json: bool, name: str | None, words: tuple[str, ...]
) -> int:
    """Run any command on a Level Zero driver that needs no GPU.

    The command and its children get the stack's loader and driver, and compilers get its headers. The first
    use of a stack fetches or builds its parts. The exit status is the command's.

    \b
    l0py stack --list
    l0py stack cpu-driver -- pytest
    l0py stack intel:bmg-g21 -- ./my_program
    """
    if listing:
        if name is not None:
            raise click.UsageError("--list shows every stack, and takes no name or command.")
        _list(as_json)
        return 0
    if as_json:
        raise click.UsageError("--json goes with --list.")
    if name is None:
        raise click.UsageError("Name a stack and a command, or pass --list.")
    if name not in NAMES:
        raise click.UsageError(f"No stack is named {name!r}. Choose from: {', '.join(NAMES)}.")
    # After the name, click leaves the separator in place.
    words = words[1:] if words[:1] == ("--",) else words
    if not words:
        raise click.UsageError(f"Give a command to run, as in: l0py stack {name} -- l0py info")
    program = _locate(words[0])
    try:
        environment = prepare(name, os.environ)
    except StackError as error:
        raise click.ClickException(f"stack {name}: {error}") from None
    try:
        if context.obj:
            replace_process(program, words, environment)
        status = subprocess.run(words, executable=program, env=environment).returncode
    except OSError as error:
        raise _NotExecutable(f"{words[0]}: {error.strerror}.") from None
    return status if status >= 0 else 128 - status


def _locate(word: str) -> str:
    """Find a program on PATH, or else beside l0py itself, whose virtual environment may not be activated."""
    if program := shutil.which(word) or shutil.which(word, path=sysconfig.get_path("scripts")):
        return program
    if os.sep in word and os.path.exists(word):
        raise _NotExecutable(f"{word} is not an executable file.")
    raise _NotFound(f"{word}: command not found.")


def _describe(name: str) -> dict[str, str | None]:
    try:
        state, reason = "ready" if check(name, os.environ) else "needs set-up", None
    except UnavailableError as error:
        state, reason = "unavailable", str(error)
    return {"name": name, "state": state, "summary": STACKS[name].summary, "reason": reason}


def _list(as_json: bool) -> None:
    stacks = [_describe(name) for name in NAMES]
    if as_json:
        print_json({"stacks": stacks})
        return
    print_table(
        [(s["name"], s["state"], s["summary"]) for s in stacks], headers=("stack", "state", "what it is")
    )
    for reason in dict.fromkeys(stack["reason"] for stack in stacks if stack["reason"]):
        print_line("")
        print_line(f"{', '.join(str(s['name']) for s in stacks if s['reason'] == reason)}: {reason}")

"""The `l0py` command.

Each public module of this package is a subcommand of the same name, and defines it as `command`. It is
imported only when it is used. A subcommand reports a mistake by raising an `l0py.Error`, an `OSError` or a
`click.ClickException`, and prints through `_output`.
"""

import pkgutil
import warnings
from collections.abc import Sequence
from importlib import import_module

import click

from l0py._errors import BuildError, Error
from l0py.cli._output import plain, print_warning

__all__ = ["main"]

_INTERRUPTED = 130


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for _, name, _ in pkgutil.iter_modules(__path__) if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        command.name = cmd_name
        return command


@click.group(cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="l0py")
def _l0py() -> None:
    """Compile, inspect, run and tune SPIR-V kernels through Level Zero, or on a CPU through OpenCL."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            # `obj` is True if l0py is the program itself, and so may fork, exec or change signal handlers. It
            # is False when another program calls main() with arguments.
            return _l0py.main(arguments, prog_name="l0py", standalone_mode=False, obj=arguments is None) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        context = error.ctx if isinstance(error, click.UsageError) else None
        hint = f" (see '{context.command_path} --help')" if context else ""
        _print_error(error.format_message() + hint)
        return error.exit_code
    except click.Abort:
        return _INTERRUPTED
    except BuildError as error:
        _print_error(error.args[0])
        _print_log(error.log)
    except (Error, MemoryError) as error:
        _print_error(str(error) or "Out of memory.")
    except OSError as error:
        _print_error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    return 1


def _show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    """Print a RuntimeWarning as one line. Other warnings can hold a compiler's log, so keep their lines."""
    if issubclass(category, RuntimeWarning):
        print_warning(_one_line(str(message)))
    else:
        _print_log(str(message))


def _print_error(message: str) -> None:
    click.echo("l0py: " + plain(_one_line(message)), err=True)


def _one_line(message: str) -> str:
    return " ".join(line.strip() for line in message.splitlines())


def _print_log(log: str) -> None:
    for line in log.splitlines():
        click.echo(plain(line.expandtabs()), err=True)

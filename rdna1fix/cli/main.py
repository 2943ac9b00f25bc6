"""The entry point: finds the command, imports it alone, and turns failures into exit codes."""

import contextlib
import errno
import gc
import importlib
import io
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

import click

from rdna1fix.cli import output, pasting
from rdna1fix.credentials import without_secrets
from rdna1fix.errors import Failed, Rdna1fixError, Refused
from rdna1fix.identity import VERSION
from rdna1fix.ownership import left_to_the_user
from rdna1fix.report.layout import error_view

#: The commands by task, in the order of the help.
_TASKS = {
    "Get your program working": ("diagnose", "fix", "check", "run"),
    "Look closer, or ask for help": ("explain", "gpus", "audit", "smoke", "snapshot"),
    "Profiles": ("fallback", "env"),
    "Kernel patches": ("patches", "build-module", "install", "status", "verify"),
    "Undo": ("rollback",),
}
_COMMANDS = [name for names in _TASKS.values() for name in names]
_SHARED = ("env", "run")
_CLOSED_PIPE = 128 + signal.SIGPIPE
_DISK_HINTS = {
    errno.ENOSPC: "Free some space there and run the command again.",
    errno.EDQUOT: "Free some of your quota and run the command again.",
}
_ACCESS_HINT = (
    "Choose a place that you may use. XDG_STATE_HOME, XDG_CONFIG_HOME, XDG_DATA_HOME and "
    "XDG_CACHE_HOME move rdna1fix's own files."
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        module = importlib.import_module(f"rdna1fix.cli.{'profile' if name in _SHARED else name}")
        command: click.Command = getattr(module, name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            trial = click.Context(command, resilient_parsing=True, **command.context_settings)
            values = command.make_parser(trial).parse_args(list(rest))[0]
            pasting.remember({one.opts[0]: values.get(one.name or "") for one in command.params})
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for task, names in _TASKS.items():
            commands = {name.ljust(12): self.get_command(ctx, name) for name in names}
            with formatter.section(task):
                formatter.write_dl(
                    [(n, c.get_short_help_str(200)) for n, c in commands.items() if c]
                )

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would make this exit code 1, which means a finding
            return _CLOSED_PIPE


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="rdna1fix", message="%(prog)s %(version)s")
def cli() -> None:
    """Get PyTorch working on an AMD RDNA1 card (RX 5500, 5600, 5700).

    \b
    Examples:
      rdna1fix diagnose                      what is wrong, and what to do
      rdna1fix diagnose --example rx5600xt   the same for a made-up machine
      rdna1fix fix -- python train.py        try the ways out until this runs
    """


def _terminated(number: int, frame: FrameType | None) -> NoReturn:
    """Unwind as for Ctrl-C, so that children are stopped and half-made files removed."""
    raise SystemExit(128 + number)


def _from_system(error: OSError) -> Rdna1fixError:
    message = f"{error.filename or 'Input or output failed'}: {error.strerror or error}."
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return Refused(message, _ACCESS_HINT)
    return Failed(message, _DISK_HINTS.get(error.errno or 0, "Repair that and run it again."))


def _fail(error: Rdna1fixError) -> int:
    with contextlib.suppress(OSError):
        output.show(error_view(error), stderr=True)
        own_arguments = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
        if "--json" in own_arguments:
            said = {"message": error.message, "hint": error.hint, "exit": error.exit_code}
            output.show_json({"error": said})
    return error.exit_code


def _dispatch() -> int:
    try:
        code = cli.main(prog_name="rdna1fix", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show(said := io.StringIO())
        click.echo(without_secrets(said.getvalue()), nl=False, err=True)
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        return 128 + signal.SIGINT
    except Rdna1fixError as error:
        return _fail(error)
    except BrokenPipeError:
        return _CLOSED_PIPE
    except OSError as error:
        return _fail(_from_system(error))
    return code if isinstance(code, int) else 0


def main() -> NoReturn:
    """Run the command line. A command returns its exit code, or None for 0."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _terminated)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # start-up makes many objects and little garbage
    sys.dont_write_bytecode |= os.geteuid() == 0 and os.stat(__file__).st_uid != 0
    with left_to_the_user(os.environ):
        code = _dispatch()
    gc.freeze()  # nor is it worth a last collection on the way out
    try:
        sys.stdout.flush()
    except OSError:  # or Python would try again as it exits, and print a traceback
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)

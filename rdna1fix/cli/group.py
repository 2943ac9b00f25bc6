"""Find the command that the user named, and import only that one."""

import importlib
import io
import signal

import click

from rdna1fix import debug
from rdna1fix.cli import debug_log, pasting
from rdna1fix.credentials import without_secrets
from rdna1fix.identity import VERSION

#: The commands by task, in the order of the help.
_TASKS = {
    "Get your program working": ("diagnose", "fix", "check", "run"),
    "Look closer, or ask for help": ("explain", "gpus", "audit", "smoke", "snapshot"),
    "Profiles": ("fallback", "env"),
    "Kernel patches": ("patches", "build-module", "install", "status", "verify"),
    "Undo": ("rollback",),
}
_COMMANDS = [name for names in _TASKS.values() for name in names]
#: Every other command is in the module of its own name.
_MODULES = {"env": "profile", "run": "profile"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        module = importlib.import_module(f"rdna1fix.cli.{_MODULES.get(name, name)}")
        command: click.Command = getattr(module, name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            # Read the options as they were typed, so that suggested commands can repeat them.
            context = click.Context(command, resilient_parsing=True, **command.context_settings)
            values, _, _ = command.make_parser(context).parse_args(list(rest))
            pasting.remember({one.opts[0]: values.get(one.name or "") for one in command.params})
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for task, names in _TASKS.items():
            rows = []
            for name in names:
                command = self.get_command(ctx, name)
                assert command is not None
                rows.append((name.ljust(12), command.get_short_help_str(200)))
            with formatter.section(task):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would make this exit code 1, which means a finding
            debug.swallowed()
            return 128 + signal.SIGPIPE


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--debug", "show_log", is_flag=True, help="Also write the debug log to standard error."
)
@click.version_option(VERSION, prog_name="rdna1fix", message="%(prog)s %(version)s")
def cli(show_log: bool) -> None:
    """Get your own program running on an AMD RDNA1 card (RX 5500, 5600, 5700).

    It works for PyTorch programs, and for LLMs in ollama or llama.cpp. It finds the cause of a
    crash, fixes it, and compares the card's results with the CPU's.

    \b
    Examples:
      rdna1fix diagnose                      what is wrong, and what to do
      rdna1fix diagnose --example rx5600xt   the same for a made-up machine
      rdna1fix fix -- python train.py        fix a PyTorch program
      rdna1fix fix -- ollama run llama3.2    fix an LLM
    """
    if show_log:
        debug_log.show()


def dispatch() -> int:
    """Run the command that was named, and return its exit code."""
    debug_log.start()
    try:
        code = cli.main(prog_name="rdna1fix", standalone_mode=False)
    except click.ClickException as error:
        said = io.StringIO()
        error.show(said)
        click.echo(without_secrets(said.getvalue()), nl=False, err=True)
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    if isinstance(code, int):
        return code
    return 0

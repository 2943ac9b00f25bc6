"""The commands in /usr/lib/rdna1fix, which run from a copy and on the standard library alone."""

import argparse
import json
import os
import signal
import sys
import textwrap
from collections.abc import Callable

from rdna1fix.errors import Rdna1fixError, Refused
from rdna1fix.identity import JSON_SCHEMA
from rdna1fix.kernel.install import layout, undo, update, verify
from rdna1fix.probes.trial import Check
from rdna1fix.progress import Progress
from rdna1fix.report import install_words
from rdna1fix.text import printable


def _say(text: str, lead: str = "", aside: bool = False) -> None:
    lines = textwrap.wrap(
        printable(text),
        79,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
    for line in lines:
        print(line, file=sys.stderr if aside else sys.stdout, flush=True)


def _progress() -> Progress:
    told = set()

    def tell(what: str, done: int, total: int | None) -> None:
        if what not in told:
            told.add(what)
            _say(what, aside=True)

    return tell


def _show(checks: tuple[Check, ...]) -> None:
    for check in checks:
        _say(check.text, "  ok    " if check.ok else "  no    ")


def _need_root() -> None:
    if os.geteuid() != 0:
        raise Refused("This needs root.", f"Run: sudo {os.path.abspath(sys.argv[0])}")


def _show_standing() -> int:
    now = verify.status()
    for text in (now.standing.headline, now.standing.reason, now.standing.advice):
        _say(text)
    if command := now.standing.command:
        script = layout.HOME / command[0]
        _say(f"sudo {script if script.exists() else ' '.join(['rdna1fix', *command])}", "    ")
    for line in install_words.other_kernels(now):
        _say(line)
    return 1 if now.standing.phase == "interrupted" else 0


def _status(options: argparse.Namespace) -> int:
    """Say where the kernel patch stands. As root, first undo a change that was cut short."""
    if os.geteuid() == 0:
        undo.recover(_progress())
    return _show_standing()


def _verify(options: argparse.Namespace) -> int:
    """Test the patched amdgpu, and keep it or roll it back. Save your work first."""
    _need_root()
    if options.record_checks:
        checks = verify.record_checks()
        _show(checks)
        return _show_standing() if all(check.ok for check in checks) else 1
    if options.dry_run:
        result = verify.rehearse(options.python)
    else:
        result = verify.verify(options.python, _progress())
    if options.json:
        print(json.dumps({"schema": JSON_SCHEMA, **install_words.verify_json(result)}, indent=2))
    else:
        headline, consequence = install_words.verdict_words(result)
        _say(headline)
        _show(result.checks)
        _say(consequence)
        if install_words.offers_fallback(result):
            _say(install_words.FALLBACK_COMMAND, "    ")
    return 1 if result.verdict == "failed" else 0


def _rollback(options: argparse.Namespace) -> int:
    """Remove the kernel patch. It asks nothing, so that it can be typed blind."""
    _need_root()
    for path in undo.traces():
        _say(str(path), "Would remove " if options.dry_run else "Removing ")
    if not options.dry_run:
        undo.roll_back(progress=_progress())
        _say("Rolled back. The next boot is stock.")
    return 0


def _kernel_update(options: argparse.Namespace) -> int:
    """Give a kernel the patched module and a trial boot, if its exact source is here."""
    _need_root()
    _say(update.update_kernel(options.kernel) or "", "rdna1fix: ")
    return 0


_COMMANDS: dict[str, Callable[[argparse.Namespace], int]] = {
    "status": _status,
    "verify": _verify,
    "rollback": _rollback,
    "kernel-update": _kernel_update,
}


def _options(command: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=_COMMANDS[command].__doc__)
    if command in ("verify", "rollback"):
        parser.add_argument("--dry-run", action="store_true", help="only look; change nothing")
        parser.add_argument("--yes", "-y", action="store_true", help="accepted; nothing is asked")
    if command == "verify":
        parser.add_argument("--python", metavar="EXE", help="in place of the recorded one")
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        parser.add_argument(
            "--record-checks", action="store_true", help="store the harmless checks, as at boot"
        )
    if command == "kernel-update":
        parser.add_argument("kernel")
    return parser.parse_args()


def main(command: str) -> int:
    """Run one command, and return its exit code."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        return _COMMANDS[command](_options(command))
    except KeyboardInterrupt:
        _say("Interrupted.", aside=True)
        return 128 + signal.SIGINT
    except Rdna1fixError as error:
        _say(error.message, "Error: ", aside=True)
        _say(error.hint, aside=True)
        return error.exit_code
    except OSError as error:
        _say(str(error), "Error: ", aside=True)
        return 1

"""Define the commands in /usr/lib/rdna1fix.

They run from a copy of the code, and need only the standard library.
"""

import argparse
import functools
import json
import os
import signal
import sys
from collections.abc import Callable

from rdna1fix import debug
from rdna1fix.cli import at_boot
from rdna1fix.errors import Rdna1fixError, Refused
from rdna1fix.identity import JSON_SCHEMA
from rdna1fix.install import paths, undo
from rdna1fix.progress import Progress
from rdna1fix.report.layout import Paragraph, Table, Verbatim, error_view
from rdna1fix.report.terminal import render
from rdna1fix.report.trial import status_view, verify_json, verify_view
from rdna1fix.smoke.refusals import rocm_below
from rdna1fix.trial import update, verify


def _show(*parts: str | Paragraph | Verbatim | Table, stderr: bool = False) -> None:
    for part in parts:
        assert not isinstance(part, Table)
        print(*render(part, 79), sep="\n", file=sys.stderr if stderr else sys.stdout, flush=True)


def _progress() -> Progress:
    once = functools.cache(lambda what: _show(what, stderr=True))
    return lambda what, done, total: once(what)


def _need_root() -> None:
    if os.geteuid() != 0:
        raise Refused("This needs root.", f"Run: sudo {os.path.abspath(sys.argv[0])}")


def _status(options: argparse.Namespace) -> int:
    """Say where the kernel patch stands. As root, first undo a change that was cut short."""
    if os.geteuid() == 0:
        undo.recover(_progress())
    now, command = verify.status(), None
    if words := now.patch.command:
        script = paths.HOME / words[0]
        command = f"sudo {script}"
        if not script.exists():
            command = " ".join(["sudo", "rdna1fix", *words])
    _show(*status_view(now, command))
    return 1 if now.patch.phase == "interrupted" else 0


def _verify(options: argparse.Namespace) -> int:
    """Test the patched amdgpu, and keep it or roll it back. Save your work first."""
    _need_root()
    if options.record_checks:
        return at_boot.main("verify")
    rocm = ""
    if options.rocm:
        rocm = rocm_below(options.rocm)
    if options.dry_run:
        result = verify.dry_run(options.python, rocm)
    else:
        result = verify.verify(options.python, _progress(), rocm=rocm)
    if options.json:
        print(json.dumps({"schema": JSON_SCHEMA, **verify_json(result)}, indent=2))
    else:
        _show(*verify_view(result))
    return 1 if result.verdict == "failed" else 0


def _rollback(options: argparse.Namespace) -> int:
    """Remove the kernel patch. It asks nothing, so it works without a screen."""
    _need_root()
    for path in undo.traces():
        _show(Verbatim(f"Would remove {path}" if options.dry_run else f"Removing {path}"))
    if not options.dry_run:
        undo.roll_back(progress=_progress())
        _show("Rolled back. The next boot is stock.")
    return 0


def _kernel_update(options: argparse.Namespace) -> int:
    """Give a kernel the patched module and a trial boot, if its exact source is here."""
    _need_root()
    if news := update.update_kernel(options.kernel):
        _show(f"rdna1fix: {news}")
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
        parser.add_argument("--rocm", metavar="DIR", help="test the ROCm libraries below DIR")
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        parser.add_argument(
            "--record-checks", action="store_true", help="store the harmless checks, as at boot"
        )
    if command == "kernel-update":
        parser.add_argument("kernel")
    return parser.parse_args()


def main(command: str) -> int:
    """Run one of these commands, and return its exit code."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        return _COMMANDS[command](_options(command))
    except KeyboardInterrupt:
        debug.swallowed()
        _show("Interrupted.", stderr=True)
        return 128 + signal.SIGINT
    except Rdna1fixError as error:
        _show(*error_view(error), stderr=True)
        return error.exit_code
    except OSError as error:
        _show(f"Error: {error}", stderr=True)
        return 1

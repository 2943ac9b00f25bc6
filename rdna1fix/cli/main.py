"""Run the command, and turn each failure into a message and an exit code.

Whatever loads click is imported only where it is needed. That saves a plain `rdna1fix run` some 25
ms.
"""

import errno
import gc
import io
import itertools
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

from rdna1fix import debug
from rdna1fix.errors import Failed, Rdna1fixError, Refused
from rdna1fix.ownership import left_to_the_user
from rdna1fix.report.layout import error_view

_CLOSED_PIPE = 128 + signal.SIGPIPE
_DISK_HINTS = {
    errno.ENOSPC: "Free some space there and run the command again.",
    errno.EDQUOT: "Free some of your quota and run the command again.",
}
_ACCESS_HINT = (
    "Choose a place that you may use. XDG_STATE_HOME, XDG_CONFIG_HOME, XDG_DATA_HOME and "
    "XDG_CACHE_HOME move rdna1fix's own files."
)


def _terminated(number: int, frame: FrameType | None) -> NoReturn:
    """Unwind as for Ctrl-C, so that children are stopped and half-made files removed."""
    raise SystemExit(128 + number)


def _from_system(error: OSError) -> Rdna1fixError:
    message = f"{error.filename or 'Input or output failed'}: {error.strerror or error}."
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return Refused(message, _ACCESS_HINT)
    return Failed(message, _DISK_HINTS.get(error.errno or 0, "Repair that and run it again."))


def _fail(error: Rdna1fixError) -> int:
    from rdna1fix.cli import output

    debug.log.debug("stopping with exit code %d: %s", error.exit_code, error.message)
    with debug.ignoring(OSError):
        output.show(error_view(error), stderr=True)
        own_arguments = itertools.takewhile(lambda word: word != "--", sys.argv)
        if "--json" in own_arguments:
            said = {"message": error.message, "hint": error.hint, "exit": error.exit_code}
            output.show_json({"error": said})
    return error.exit_code


def _dispatch() -> int:
    try:
        if sys.argv[1:3] == ["run", "--"] and sys.argv[3:]:  # no option, so no need to load click
            from rdna1fix.cli.launch import launch

            launch(None, sys.argv[3:])
        from rdna1fix.cli.group import dispatch

        code = dispatch()
        sys.stdout.flush()
    except KeyboardInterrupt:
        debug.swallowed()
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    except Rdna1fixError as error:
        return _fail(error)
    except BrokenPipeError:
        debug.swallowed()
        return _CLOSED_PIPE
    except OSError as error:
        return _fail(_from_system(error))
    return code


def main() -> NoReturn:
    """Run the command line, and exit with the command's code."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _terminated)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # start-up makes many objects and little garbage
    if os.geteuid() == 0 and os.stat(__file__).st_uid != 0:
        sys.dont_write_bytecode = True  # root must leave no files in a user's install
    with left_to_the_user(os.environ):
        code = _dispatch()
    gc.freeze()  # this skips the last collection of garbage at exit
    try:
        sys.stdout.flush()
    except OSError:  # or Python would try again as it exits, and print a traceback
        debug.swallowed()
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)

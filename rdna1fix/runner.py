"""Start other programs. This is the only module that does, and it never uses a shell line."""

import collections
import os
import shlex
import signal
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import IO, Any, NoReturn

from rdna1fix import debug
from rdna1fix.errors import Failed, Refused
from rdna1fix.frozen import frozen

Word = str | os.PathLike[str]
Stream = int | IO[bytes] | None

PIPE = subprocess.PIPE
STDOUT = subprocess.STDOUT
DEVNULL = subprocess.DEVNULL
Process = subprocess.Popen[bytes]

_LAST_LINES = 8


@frozen
class Account:
    """The user and the groups under which a command runs."""

    uid: int
    gid: int
    groups: tuple[int, ...]


@frozen
class Result:
    """How a command ended. A negative `code` is the signal that killed it."""

    code: int
    stdout: str
    stderr: str


def pasteable(argv: Sequence[Word]) -> str:
    """Return the command as a line for a shell."""
    return shlex.join(os.fspath(word) for word in argv)


def ending(code: int) -> str:
    """Say how a command ended, as in "exited with code 1" or "was killed by SIGKILL"."""
    if code >= 0:
        return f"exited with code {code}"
    try:
        return f"was killed by {signal.Signals(-code).name}"
    except ValueError:
        debug.swallowed()
        return f"was killed by signal {-code}"


def _log_ending(argv: Any, code: int | None) -> None:
    debug.log.debug("%s %s", argv[0], "would not end" if code is None else ending(code))


def _cannot_start(argv: Sequence[Word], error: OSError) -> Refused:
    return Refused(
        f"Cannot start {os.fspath(argv[0])}: {error.strerror}.",
        "Check that it is installed, executable and on PATH.",
    )


def start(
    argv: Sequence[Word],
    *,
    cwd: Word | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Stream = DEVNULL,
    stdout: Stream = PIPE,
    stderr: Stream = PIPE,
    pass_fds: Collection[int] = (),
    account: Account | None = None,
) -> Process:
    """Start a command in a process group of its own. The caller ends it with `stop`."""
    uid = gid = groups = None
    if account:
        uid, gid, groups = account.uid, account.gid, account.groups
    debug.log.debug("starting %s", pasteable(argv))
    try:
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=pass_fds,
            start_new_session=True,
            user=uid,
            group=gid,
            extra_groups=groups,
        )
    except OSError as error:
        raise _cannot_start(argv, error) from error


def stop(process: Process, grace: float = 2.0) -> bool:
    """End a process and its whole group. Return False if it is stuck in the kernel."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with debug.ignoring(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
        with debug.ignoring(subprocess.TimeoutExpired):
            process.wait(grace)
    _log_ending(process.args, process.poll())
    return process.returncode is not None


def _checked(argv: Sequence[Word], result: Result, accept: Collection[int] | None) -> Result:
    _log_ending(argv, result.code)
    if accept is not None and result.code not in accept:
        said = (result.stderr.strip() or result.stdout.strip()).splitlines()[-_LAST_LINES:]
        raise Failed(f"`{pasteable(argv)}` {ending(result.code)}.", "\n".join(said))
    return result


def run(
    argv: Sequence[Word],
    *,
    accept: Collection[int] | None = (0,),
    cwd: Word | None = None,
    env: Mapping[str, str] | None = None,
    feed: str | None = None,
    timeout: float | None = None,
    account: Account | None = None,
) -> Result:
    """Run a command to its end. An exit code outside `accept` raises; None accepts any."""
    stdin, data = DEVNULL, None
    if feed is not None:
        stdin, data = PIPE, os.fsencode(feed)
    process = start(argv, cwd=cwd, env=env, stdin=stdin, account=account)
    try:
        out, err = process.communicate(data, timeout)
    except subprocess.TimeoutExpired:
        stop(process)
        raise Failed(
            f"`{pasteable(argv)}` did not finish in {timeout:g} seconds.",
            "Run it by hand to see where it stops.",
        ) from None
    except BaseException:
        stop(process)
        raise
    result = Result(process.returncode, out.decode(errors="replace"), err.decode(errors="replace"))
    return _checked(argv, result, accept)


def stream(
    argv: Sequence[Word],
    on_line: Callable[[str], None],
    *,
    accept: Collection[int] | None = (0,),
    cwd: Word | None = None,
    env: Mapping[str, str] | None = None,
    account: Account | None = None,
) -> Result:
    """Run a command as `run` does, and give each line of its output to `on_line`.

    The result keeps only the last few lines.
    """
    process = start(argv, cwd=cwd, env=env, stderr=STDOUT, account=account)
    assert process.stdout is not None
    last: collections.deque[str] = collections.deque(maxlen=_LAST_LINES)
    try:
        with process.stdout:
            for raw in process.stdout:
                line = raw.decode(errors="replace").rstrip("\r\n")
                last.append(line)
                on_line(line)
        process.wait()
    except BaseException:
        stop(process)
        raise
    return _checked(argv, Result(process.returncode, "\n".join(last), ""), accept)


def attend(argv: Sequence[Word], env: Mapping[str, str], stdout: Stream = None) -> int:
    """Run a command on our terminal, so that it can ask the user, and return its exit code.

    It gets Ctrl-C from the terminal as we do, and is left the time to clean up.
    """
    debug.log.debug("starting %s", pasteable(argv))
    try:
        process = subprocess.Popen(argv, env=env, stdout=stdout)
    except OSError as error:
        raise _cannot_start(argv, error) from error
    try:
        return process.wait()
    except BaseException:
        process.wait()
        raise
    finally:
        _log_ending(argv, process.returncode)


def become(argv: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """Replace this process with a command. It then gets our signals and gives the exit code."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], list(argv), dict(env))
    except OSError as error:
        raise _cannot_start(argv, error) from error

"""Read the running kernel's messages."""

import re
from collections.abc import Mapping

from rdna1fix import debug, runner
from rdna1fix.errors import Rdna1fixError
from rdna1fix.faults import Boot
from rdna1fix.faults.crashes import crash_lines

_JOURNAL = ("journalctl", "-k", "--quiet", "--no-pager", "--lines=5000", "-o", "short-monotonic")
_COMMANDS: dict[Boot, list[tuple[str, ...]]] = {
    "this": [("dmesg",), (*_JOURNAL, "-b", "0")],
    "last": [(*_JOURNAL, "-b", "-1")],
}
_LINE = re.compile(r"^(?:\[ *(\d+\.\d+)\] (?:\S+ kernel: )?)?(.+)$", re.MULTILINE)
_DETAILS = re.compile(r" at \S+:\d+|\S*/drivers/\S+|\b(?:0x)?[0-9a-f]*[0-9][0-9a-f]*\b")
_ABOUT_GPU = re.compile(r"amdgpu|\bkfd\b|\[drm")


def read(boot: Boot = "this", env: Mapping[str, str] | None = None) -> str:
    """Return the kernel's messages of a boot, or "" if the user may not read them.

    Both `dmesg` and the journal are tried, because each is often closed to ordinary users.
    """
    timeout = 5 if env is None else None
    for argv in _COMMANDS[boot]:
        with debug.ignoring(Rdna1fixError):
            if said := runner.run(argv, env=env, timeout=timeout).stdout:
                return said
    return ""


def messages(env: Mapping[str, str] | None = None) -> list[str]:
    """Return the kernel's messages of this boot, without their time stamps."""
    return [text for _, text in _LINE.findall(read(env=env))]


def kernel_clock() -> float:
    """Return the time of the newest message. The kernel's stamps drift from our own clocks."""
    return max((float(stamp or 0) for stamp, _ in _LINE.findall(read())), default=0.0)


def gpu_messages_since(moment: float) -> tuple[str, ...]:
    """Return the GPU driver's messages after a moment that `kernel_clock` gave."""
    later = (text for stamp, text in _LINE.findall(read()) if float(stamp or 0) > moment)
    return tuple(filter(_ABOUT_GPU.search, later))


def gist(line: str) -> str:
    """Return a line without the numbers and paths that differ between boots and builds."""
    return _DETAILS.sub("", line).strip()


def minor_complaints(lines: list[str]) -> tuple[str, ...]:
    """Return the driver's warnings in these lines, in a form that two boots can compare."""
    return tuple(sorted(set(map(gist, crash_lines(lines, "driver-warning")))))

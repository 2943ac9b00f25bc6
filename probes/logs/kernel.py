"""The running kernel's own messages, where the user may read them."""

import re
import shutil

from rdna1fix import runner
from rdna1fix.errors import Rdna1fixError

_JOURNAL = ("journalctl", "-k", "--quiet", "--no-pager", "--lines=5000", "-o", "short-monotonic")
_TIMEOUT = 5
_STAMPED = re.compile(r"^\[ *(\d+\.\d+)\] (?:\S+ kernel: )?(.*)$", re.MULTILINE)
_ABOUT_GPU = re.compile(r"amdgpu|\bkfd\b|\[drm")


def _output(*argv: str) -> str:
    if shutil.which(argv[0]) is None:
        return ""
    try:
        return runner.run(argv, timeout=_TIMEOUT).stdout
    except Rdna1fixError:
        return ""


def this_boot() -> str:
    """This boot's messages. Many systems keep `dmesg` for root, and the journal for a group."""
    return _output("dmesg") or _output(*_JOURNAL, "-b", "0")


def last_boot() -> str:
    """The last messages of the boot before, which only the journal keeps."""
    return _output(*_JOURNAL, "-b", "-1")


def kernel_clock() -> float:
    """The time of the newest message. The kernel's stamps drift from our own clocks."""
    return max((float(stamp) for stamp, _ in _STAMPED.findall(this_boot())), default=0.0)


def gpu_messages_since(moment: float) -> tuple[str, ...]:
    """The GPU driver's messages after a moment that `kernel_clock` gave."""
    later = (text for stamp, text in _STAMPED.findall(this_boot()) if float(stamp) > moment)
    return tuple(filter(_ABOUT_GPU.search, later))

"""Find out from the journal how an earlier boot ended."""

import re

from rdna1fix import debug, runner
from rdna1fix.errors import Rdna1fixError
from rdna1fix.faults.crashes import GRAVE, crash_lines

_LAST_LINES = ("journalctl", "--quiet", "--no-pager", "--lines=2000", "-o", "cat", "-b")
#: The first kind counts only as the last line: the initramfs and each logout print it too.
_ORDERLY = re.compile(
    r"(?:Journal stopped|Shutting down\.|Reached target .{0,30}(?:Shutdown|Exit the Session)).*\s*$"
    r"|systemd-shutdown|System is (?:rebooting|powering down)"
    r"|Reached target .{0,30}(?:Reboot|Power[- ]Off)"
)


def went_down(boot_id: str) -> bool | None:
    """Return whether a boot ended in a crash or a freeze, or None if there is no journal.

    An end by the power button counts as a freeze, because that is how people end a frozen desktop.
    """
    try:
        said = runner.run([*_LAST_LINES, boot_id.replace("-", "")], timeout=10).stdout
    except Rdna1fixError:
        debug.swallowed()
        return None
    if not said.strip():
        return None
    trouble = "Power key pressed" in said or crash_lines(said.splitlines(), *GRAVE)
    return bool(trouble or not _ORDERLY.search(said))

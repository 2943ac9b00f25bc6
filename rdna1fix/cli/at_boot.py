"""Record the checks of a trial boot.

systemd runs this at each boot, as `/usr/lib/rdna1fix/verify --record-checks`.
"""

import sys

from rdna1fix.errors import Rdna1fixError
from rdna1fix.text import printable
from rdna1fix.trial.checks import check_at_boot


def main(command: str) -> int:
    """Run the checks, print one line for each, and return the exit code."""
    try:
        checks = check_at_boot()
    except (Rdna1fixError, OSError) as error:
        print(f"{command}: {printable(str(error))}", file=sys.stderr)
        return getattr(error, "exit_code", 1)
    for check in checks:
        print("ok" if check.ok else "no", printable(check.text))
    return 0 if all(check.ok for check in checks) else 1

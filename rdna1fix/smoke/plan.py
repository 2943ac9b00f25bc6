"""Define the plan of one smoke test. preparation.py makes it, and supervisor.py runs it."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Literal

from rdna1fix.frozen import frozen
from rdna1fix.probes.logs.past_tests import Freeze
from rdna1fix.probes.settings.variables import relevant
from rdna1fix.profiles.setups import LOGGING, Setup
from rdna1fix.runner import Account
from rdna1fix.smoke.workloads import DEFAULT_TIMEOUT


@frozen
class SmokeOptions:
    """The user's choices for a test. `device` is PyTorch's number of a GPU; None finds the card."""

    need: str = "training"
    device: int | Literal["cpu"] | None = None
    timeout: float = DEFAULT_TIMEOUT
    verdict_only: bool = False
    """Run only the needed cases, and stop at the first that fails."""
    retry: bool = False
    """Run a combination although it took the machine down before."""
    account: Account | None = None


@frozen
class SmokePlan:
    """One test, ready to run. `env` is the caller's, before the set-up is applied."""

    setup: Setup
    env: Mapping[str, str] = field(repr=False)
    options: SmokeOptions
    marks: Path
    combination: str = ""
    """A digest of what is tested. It shows whether the same test froze the machine before."""
    slot: str | None = None
    expected: tuple[int, ...] = ()
    """The card's number in PyTorch, and the number of GPUs that PyTorch should see."""
    freeze: Freeze | None = None

    @property
    def variables(self) -> dict[str, str]:
        """Return the variables that ROCm and MIOpen will read, except those for logging."""
        found = relevant(self.setup.environment(self.env))
        return {name: value for name, value in found.items() if not name.startswith(LOGGING)}

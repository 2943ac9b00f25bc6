"""Define what `fix` needs from the command line to show its work and to ask questions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.fix.attempts import Attempt
from rdna1fix.fix.edits import FileEdit
from rdna1fix.fix.plan import FixPlan
from rdna1fix.fix.steps import Step
from rdna1fix.progress import WatchingUser


class Guide(WatchingUser, Protocol):
    """The user's side of `fix`. The command line implements it."""

    def show_plan(self, diagnosis: Diagnosis, plan: FixPlan) -> None:
        """Show what is wrong, and what will be tried."""

    def agrees_to_edit(self, edit: FileEdit) -> bool:
        """Show an edit, and ask whether to make it."""

    def agrees_to_step(self, step: Step) -> bool:
        """Show a step, and ask whether to take it."""

    def agrees_to_link(self, file: Path) -> bool:
        """Say what a link is, and ask whether to add this one."""

    def tell(self, attempt: Attempt) -> None:
        """Say how a step went, now or in an earlier run."""

    def run_as_root(self, arguments: Sequence[str], env: Mapping[str, str]) -> int:
        """Run an rdna1fix command as root, where the user can answer it."""

"""Show the work of `rdna1fix fix` on the terminal, and ask its questions."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from rdna1fix import runner
from rdna1fix.cli import output
from rdna1fix.cli.sudo import as_root
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.errors import Refused
from rdna1fix.fix.attempts import Attempt
from rdna1fix.fix.edits import FileEdit
from rdna1fix.fix.plan import FixPlan
from rdna1fix.fix.steps import Step
from rdna1fix.frozen import frozen
from rdna1fix.report import fix as views
from rdna1fix.report.layout import offer

_QUESTIONS = {
    "rename": "Disable it? `rdna1fix rollback` restores it.",
    "block": "Add them? `rdna1fix rollback` removes them.",
    "setting": "Change it? `rdna1fix rollback` restores it.",
}


@frozen
class TerminalGuide(output.Terminal):
    """The `Guide` for a terminal.

    It writes to standard error, which leaves standard output for the result.
    """

    steps: Sequence[Step]

    def show_plan(self, diagnosis: Diagnosis, plan: FixPlan) -> None:
        """Show what is wrong, and list the steps."""
        view = [*views.opening_view(diagnosis, plan), *views.outline_view(plan.steps)]
        output.show(view, stderr=True)

    def agrees_to_edit(self, edit: FileEdit) -> bool:
        """Show the diff, and return whether the user agrees to it."""
        output.show(["", *views.edit_view(edit)], stderr=True)
        return self.ask(_QUESTIONS[edit.kind])

    def agrees_to_link(self, file: Path) -> bool:
        """Explain the link, and return whether the user agrees to it."""
        output.show(["", *views.link_view(file)], stderr=True)
        return self.ask("Add it? `rdna1fix rollback` removes it.")

    def agrees_to_step(self, step: Step) -> bool:
        """Show the step with its commands, and return whether the user agrees to it."""
        number = [one.id for one in self.steps].index(step.id) + 1
        output.show(["", *views.step_view(step, number)], stderr=True)
        return self.ask("Try it? Save your work first: a test can freeze the machine.")

    def tell(self, attempt: Attempt) -> None:
        """Show the outcome of a step."""
        output.show([views.attempt_view(attempt)], stderr=True)

    def run_as_root(self, arguments: Sequence[str], env: Mapping[str, str]) -> int:
        """Run an rdna1fix command as root on this terminal, and return its exit code."""
        if self.yes:
            arguments = [*arguments, "--yes"]
        with_sudo = as_root(*arguments)
        without_sudo = with_sudo.removeprefix("sudo ")
        argv = shlex.split(without_sudo if os.geteuid() == 0 else with_sudo)
        try:
            return runner.attend(argv, env, sys.stderr.fileno())
        except Refused as error:  # there is no sudo
            advice = f"{error.message} Run this as root, then `rdna1fix fix` again:"
            output.show(offer(advice, without_sudo), stderr=True)
            return error.exit_code

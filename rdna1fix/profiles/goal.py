"""What the owner wants running: a project, and perhaps the command that is the last judge."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from rdna1fix import runner
from rdna1fix.credentials import without_secrets
from rdna1fix.diagnosis.evidence import shell_path
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.probes.apps import Project
from rdna1fix.probes.project import read_project
from rdna1fix.profiles.program import Program


@frozen
class Goal:
    """Without a project, the result is the default profile."""

    project: Project | None = None
    program: Program | None = None
    python: str = ""
    """The one that failed."""

    @property
    def key(self) -> str:
        """By which an unfinished walk is known again."""
        words = self.program.argv if self.program else ()
        return (
            without_secrets(runner.pasteable([self.project.folder, *words])) if self.project else ""
        )

    def arguments(self, fp32: bool) -> tuple[str, ...]:
        """The command, or the app's own. It gets the app's flag only if it starts the app."""
        app = self.project.app if self.project else None
        argv = self.program.argv if self.program else app.start if app else ("python", "PROGRAM.py")
        wanted = app and fp32 and self._starts_app and app.fp32 not in argv
        return (*argv, app.fp32) if app and wanted else argv

    @property
    def _starts_app(self) -> bool:
        app = self.project.app if self.project else None
        if app is None or self.program is None:
            return app is not None
        own = os.path.basename(next(word for word in app.start if word != "python"))
        return own in map(os.path.basename, self.program.argv[:4])

    def launcher_line(self) -> str | None:
        """For an app whose own settings now hold the profile, if its launcher is what is run."""
        if not (self.project and self._starts_app):
            return None
        folder = self.program.cwd if self.program else self.project.folder
        return f"cd {shell_path(folder)} && {runner.pasteable(self.arguments(fp32=False))}"

    def own_line(self, python: str, env: Mapping[str, str]) -> str:
        """The line that starts the program in a linked environment: the owner's own."""
        assert self.project is not None
        folder = self.program.cwd if self.program else self.project.folder
        program, *arguments = self.arguments(fp32=False)
        own = Path(python).with_name(program) if "/" not in program else None
        if own and own.exists() and shutil.which(program, path=env.get("PATH")) != str(own):
            program = str(own.relative_to(folder) if own.is_relative_to(folder) else own)
        return f"cd {shell_path(folder)} && {runner.pasteable([program, *arguments])}"

    def start_line(self, fp32: bool) -> str:
        assert self.project is not None
        folder = self.program.cwd if self.program else self.project.folder
        is_inside = Path(folder).is_relative_to(self.project.folder)
        project = [] if is_inside else ["--project", self.project.folder]
        run = runner.pasteable(["rdna1fix", "run", *project, "--", *self.arguments(fp32)])
        return f"cd {shell_path(folder)} && {run}"


def read_goal(
    folder: str | None, command: Sequence[str], seconds: float | None, env: Mapping[str, str]
) -> Goal:
    """The command runs in the project, unless it names a file that is only where the caller is."""
    if not command:
        return Goal(None if folder is None else read_project(folder, env))
    if "=" in command[0]:
        raise BadInput(
            f"{command[0]} is a variable, not a program.", "Put it before `rdna1fix fix`."
        )
    if command[0].endswith(".ipynb"):
        line = runner.pasteable(["jupyter", "execute", command[0]])
        raise BadInput(
            f"{command[0]} is a notebook.", f"Give the command that runs it, after --:\n    {line}"
        )
    top, here = os.path.realpath(folder or "."), os.getcwd()
    names_a_file = any(
        os.path.exists(word) and not os.path.exists(f"{top}/{word}") and word[0] != "/"
        for word in command
    )
    cwd = here if Path(here).is_relative_to(top) or names_a_file else top
    program = os.path.join(cwd, command[0]) if "/" in command[0] else command[0]
    project = read_project(folder or ".", env, program)
    path = os.pathsep.join([env.get("PATH", os.defpath), os.path.dirname(project.python or "/")])
    if not shutil.which(program, path=path) and not (program == "python" and project.python):
        raise BadInput(
            f"{command[0]} is not a program that can be run here.",
            "Give the command as you type it, such as: rdna1fix fix -- python train.py",
        )
    return Goal(project, Program(tuple(command), cwd, seconds))

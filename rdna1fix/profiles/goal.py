"""Describe what the owner wants to run: a project, and perhaps a command that must work."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from rdna1fix import runner
from rdna1fix.credentials import without_secrets
from rdna1fix.diagnosis.evidence import shell_path
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.probes.software.apps import App, Project
from rdna1fix.probes.software.project import read_project
from rdna1fix.profiles.program import Program


@frozen
class Goal:
    """The project and the program to fix. Without a project, the result is the default profile."""

    project: Project | None = None
    program: Program | None = None
    python: str = ""
    """The Python that failed."""

    @property
    def key(self) -> str:
        """Return the text by which an unfinished `fix` of this goal is recognised."""
        if self.project is None:
            return ""
        words = self.program.argv if self.program else ()
        return without_secrets(runner.pasteable([self.project.folder, *words]))

    @property
    def _app(self) -> App | None:
        return self.project.app if self.project else None

    @property
    def _folder(self) -> str:
        """Return the folder in which the program starts."""
        assert self.project is not None
        if self.program:
            return self.program.cwd
        return self.project.folder

    def arguments(self, fp32: bool) -> tuple[str, ...]:
        """Return the owner's command, or else the app's own.

        With `fp32`, add the flag that keeps the app from fp16, if the command starts that app.
        """
        app = self._app
        if self.program:
            argv = self.program.argv
        elif app:
            argv = app.start
        else:
            argv = ("python", "PROGRAM.py")
        if app and fp32 and self._starts_app and app.fp32 not in argv:
            return (*argv, app.fp32)
        return argv

    @property
    def _starts_app(self) -> bool:
        app = self._app
        if app is None:
            return False
        if self.program is None:
            return True
        own = os.path.basename(next(word for word in app.start if word != "python"))
        return own in map(os.path.basename, self.program.argv[:4])

    def launcher_line(self) -> str | None:
        """Return the shell line that starts the app's launcher, or None if that is not what is run.

        It is for an app whose own settings now hold the profile.
        """
        if not (self.project and self._starts_app):
            return None
        return f"cd {shell_path(self._folder)} && {runner.pasteable(self.arguments(fp32=False))}"

    def own_line(self, python: str, env: Mapping[str, str]) -> str:
        """Return the shell line that starts the program in a linked environment, without `run`."""
        folder = self._folder
        program, *arguments = self.arguments(fp32=False)
        if "/" not in program:
            own = Path(python).with_name(program)
            if own.exists() and shutil.which(program, path=env.get("PATH")) != str(own):
                program = str(own.relative_to(folder) if own.is_relative_to(folder) else own)
        return f"cd {shell_path(folder)} && {runner.pasteable([program, *arguments])}"

    def start_line(self, fp32: bool) -> str:
        """Return the shell line that starts the program through `rdna1fix run`."""
        assert self.project is not None
        folder = self._folder
        is_inside = Path(folder).is_relative_to(self.project.folder)
        project = [] if is_inside else ["--project", self.project.folder]
        run = runner.pasteable(["rdna1fix", "run", *project, "--", *self.arguments(fp32)])
        return f"cd {shell_path(folder)} && {run}"


def read_goal(
    folder: str | None, command: Sequence[str], seconds: float | None, env: Mapping[str, str]
) -> Goal:
    """Make a goal from the project's folder and the command, either of which may be missing.

    The command runs in the project, unless it names a file that is only in the current folder.
    """
    if not command:
        if folder is None:
            return Goal()
        return Goal(read_project(folder, env))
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

"""Run pip, or uv in its place, and tell a package that is not on offer from a failed download."""

import functools
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rdna1fix import runner
from rdna1fix.credentials import without_secrets
from rdna1fix.errors import NoVerdict
from rdna1fix.probes.settings.variables import HOOK_VARIABLES
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress

RESUMES = "This route has not been tested yet. Repair that, and run this again to retry the step."

_UNATTENDED = {"PIP_USER": "0", "PIP_NO_INPUT": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
_ELSEWHERE = (
    "PYTHONPATH",
    "PYTHONHOME",
    "PIP_TARGET",
    "PIP_PREFIX",
    "PIP_ROOT",
    "PIP_PYTHON",
    *HOOK_VARIABLES,
)
_DOING = re.compile(
    r"(Downloading) (?:\S*/)?([\w.]+)\S* (\([\d.]+ ?[MG]i?B\))"
    r"|(Collecting [\w.-]+)|(Installing) coll"
)
#: A 403 is not among these, for that is how AMD's index answers for what it lacks.
_TROUBLE = re.compile(
    r"(No space left on device|Disk quota exceeded|MemoryError|Connection refused"
    r"|Network is unreachable|failure in name resolution|Name or service not known|\w+ timed out"
    r"|CERTIFICATE_VERIFY_FAILED|Cannot connect to proxy|too many 5\d\d error responses"
    r"|(?!40[34])[45]\d\d (?:Client|Server) Error: \w+|DO NOT MATCH THE HASHES)"
)


def environment(env: Mapping[str, str]) -> dict[str, str]:
    """Return variables under which pip asks nothing, and uses only its own venv."""
    return {name: value for name, value in env.items() if name not in _ELSEWHERE} | _UNATTENDED


def install(
    argv: Sequence[str], env: Mapping[str, str], venv: Path, progress: Progress, failing: str
) -> tuple[int, str]:
    """Run pip or uv, and return its exit code and its output.

    Raise NoVerdict if the cause is not the package, but the network or the disk, for example.
    """

    def on_line(line: str) -> None:
        if doing := _DOING.match(line.strip()):
            progress(" ".join(filter(None, doing.groups())), 0, None)

    # Wheels are gigabytes, and /tmp is often in memory.
    with tempfile.TemporaryDirectory(dir=venv) as scratch:
        log = f"{scratch}/pip.log"  # only this tells whether an index was reached
        env = {**env, "TMPDIR": scratch, "PIP_LOG": log}
        done = runner.stream(argv, on_line, env=env, accept=None)
        logged = b""
        if done.code:
            logged = Tree().data(log, limit=1 << 28) or b""
    said = without_secrets(logged.decode(errors="replace") + done.stdout).strip()
    if done.code and (trouble := _TROUBLE.search(said)):
        raise NoVerdict(f"{failing}: {trouble[1].strip().rstrip('.')}.", RESUMES)
    if done.code < 0:
        raise NoVerdict(f"{failing}: it {runner.ending(done.code)}.", RESUMES)
    return done.code, said


@dataclass
class Installer:
    """Installs packages from the owner's own indexes.

    It installs no dependencies, because the caller lists every package.
    """

    python: str
    env: Mapping[str, str]
    progress: Progress
    owner_uses_uv: bool

    @functools.cached_property
    def _command(self) -> list[str]:
        """Return the command that installs.

        uv is many times faster than pip, but it does not know of an index that was set for pip.
        """
        pip = [self.python, "-m", "pip"]
        uv = shutil.which("uv", path=self.env.get("PATH"))
        if uv is None:
            return [*pip, "install"]
        if not self.owner_uses_uv:
            settings = runner.run([*pip, "config", "list"], env=self.env, accept=None).stdout
            if re.search("index|find-links|cert|proxy", settings):
                return [*pip, "install"]
        return [uv, "pip", "install", f"--python={self.python}"]

    def install(self, requirements: Sequence[str]) -> str:
        """Install the requirements. Return the cause of a failure, or "" on success."""
        argv = [*self._command, "--no-deps", "--", *requirements]
        venv = Path(self.python).parents[1]
        code, said = install(argv, self.env, venv, self.progress, "Cannot fetch your packages")
        if code == 0:
            return ""
        last_line = " ".join(said.split("\n")[-1].split())
        return last_line or runner.ending(code)

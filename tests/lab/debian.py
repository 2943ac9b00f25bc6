"""Real packages of any Debian suite, fetched by apt with a private state. Nothing is installed."""

import shutil
import subprocess
from pathlib import Path

from tests.lab.parts import CACHE, locked, need_program

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror():
    """Debian's archive, as this machine's apt knows it."""
    listed = subprocess.run(
        [need_program("apt-get"), "indextargets", "--format", "$(REPO_URI)", "Label: Debian"],
        capture_output=True,
        text=True,
        check=True,
    ).stdout.split()
    return listed[0] if listed else "http://deb.debian.org/debian/"


def _apt(state, *arguments, cwd=None):
    settings = {
        "Dir::State": state,
        "Dir::State::status": "/dev/null",
        "Dir::Cache": state,
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": "/dev/null",
        "Acquire::Languages": "none",
        "Acquire::Retries": "3",
        "APT::Sandbox::User": "root",
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    subprocess.run([need_program("apt-get"), "-qq", *options, *arguments], cwd=cwd, check=True)


def download(suite, package) -> Path:
    """The .deb of a package, given as `name` or `name=version`."""
    with locked(CACHE / "debian" / suite) as state:
        folder = state / "debs" / package
        if not any(folder.glob("*.deb")):
            partial = state / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            for needed in (partial, folder.parent, state / "lists/partial"):
                needed.mkdir(parents=True, exist_ok=True)
            source = f"deb [signed-by={KEYRING}] {mirror()} {suite} main\n"
            (state / "sources.list").write_text(source)
            _apt(state, "update")
            _apt(state, "download", package, cwd=partial)
            partial.rename(folder)
        return next(folder.glob("*.deb"))


def unpack(suite, *packages) -> Path:
    """A folder that holds these packages' files, as `usr/...`. Treat it as read-only."""
    debs = [download(suite, package) for package in packages]
    with locked(CACHE / "debian" / suite) as state:
        folder = state / "files" / "+".join(packages)
        if not folder.exists():
            partial = state / "unpacking"
            shutil.rmtree(partial, ignore_errors=True)
            folder.parent.mkdir(exist_ok=True)
            for deb in debs:
                subprocess.run([need_program("dpkg-deb"), "-x", deb, partial], check=True)
            partial.rename(folder)
        return folder

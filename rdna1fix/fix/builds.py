"""Install the card's PyTorch once for each set of wheels and Python version. We call that a build.

A build is a venv that no owner works in. All projects share it, by a link or through `run`.
"""

import itertools
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from rdna1fix import debug, runner, storage, text
from rdna1fix.credentials import without_secrets
from rdna1fix.diagnosis.wheels import SOUND_PIP, Wheels
from rdna1fix.elf import Damaged, Elf
from rdna1fix.errors import BadInput, Failed, NoVerdict, Refused
from rdna1fix.fix import pip
from rdna1fix.fix.layout import write_layout
from rdna1fix.fix.packages import import_failures, installed_in
from rdna1fix.fix.pythons import WITHOUT_PIP, VenvMaker, find_maker
from rdna1fix.frozen import frozen
from rdna1fix.probes.gpucode.files import Files
from rdna1fix.probes.python.package_metadata import Distribution
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.store import all_profiles
from rdna1fix.progress import Progress

UNFINISHED, RECORD = ".rdna1fix-unfinished", "build.json"

# pip reads a blank as an empty list, and the environment outranks its files. So the route's index
# is the only source, while the user's proxy and certificates still count.
_ONE_INDEX = {
    "PIP_EXTRA_INDEX_URL": " ",
    "PIP_FIND_LINKS": " ",
    "PIP_CONSTRAINT": " ",
    "PIP_NO_INDEX": "0",
}
_NOT_ON_OFFER = re.compile(
    r"40[34] Client Error|from versions: \d|Skipping link|ResolutionImpossible"
)
_EXTRA = re.compile(r"extra *== *['\"]([^'\"]+)")


class NotOffered(Failed):
    """The index answered, but it does not have the wheels."""


@frozen
class BuildRecord:
    """What a finished build holds. `name` is that of its set of wheels."""

    name: str
    python: str
    torch: str
    torch_from: tuple[str, ...]
    """pip's arguments for the very versions that it has."""
    installed: str


BUILD = storage.Format("build", 1, BuildRecord, "Delete its folder, and run `rdna1fix fix` again.")


@frozen
class Build:
    """A shared PyTorch that is installed or planned.

    A planned build has no `maker` if no Python on this machine fits its wheels.
    """

    wheels: Wheels
    folder: Path
    python_version: str
    maker: VenvMaker | None = None

    @property
    def python(self) -> str:
        """Return the path of the build's interpreter."""
        return str(self.folder / "bin/python")

    @property
    def finished(self) -> bool:
        """Return whether the build is completely installed."""
        return (self.folder / RECORD).exists()

    @property
    def make(self) -> tuple[str, ...]:
        """Return the command that makes the empty venv. It is empty if there is no maker."""
        if not self.maker:
            return ()
        return (*self.maker.command, str(self.folder))

    @property
    def renew_pip(self) -> tuple[str, ...]:
        """Return the command that replaces an old or missing pip, from the user's usual index."""
        if WITHOUT_PIP in self.make:
            start: tuple[str, ...] = (sys.executable, "-m", "pip", "--python", self.python)
        else:
            start = (self.python, "-m", "pip")
        return (*start, "install", "--extra-index-url", self.wheels.index, SOUND_PIP)

    @property
    def install(self) -> tuple[str, ...]:
        """Return the command that installs the wheels."""
        wheels = self.wheels
        return (self.python, "-m", "pip", "install", "--index-url", wheels.index, *wheels.packages)


def builds_dir(env: Mapping[str, str]) -> Path:
    """Return the folder that holds all builds."""
    return storage.data_dir(env) / "torch"


def record_of(folder: Path | str) -> BuildRecord | None:
    """Return the record of the build in this folder, or None if it has no readable record."""
    if folder:
        with debug.ignoring(BadInput):
            return BUILD.load(Path(folder, RECORD))
    return None


def all_builds(env: Mapping[str, str]) -> dict[Path, BuildRecord]:
    """Return the record of each finished build, by its folder."""
    builds = {}
    for path in sorted(builds_dir(env).glob(f"*/{RECORD}")):
        if record := record_of(path.parent):
            builds[path.parent] = record
    return builds


def _best(wheels: Wheels, version: str | None, env: Mapping[str, str]) -> Build | None:
    """Choose among the installed builds: one that a project uses, or else the newest."""
    used = {profile.setup.build for profile in all_profiles(env).values()}
    fitting = [
        (str(folder) in used, Version(record.torch), str(folder), record.python)
        for folder, record in all_builds(env).items()
        if record.name == wheels.folder and wheels.fits(record.python)
        if version in (None, record.torch)
    ]
    if not fitting:
        return None
    _, _, best_folder, python_version = max(fitting)
    return Build(wheels, Path(best_folder), python_version)


def numbered_folders(parent: Path, name: str) -> Iterator[Path]:
    """Yield the folders NAME, NAME-2, NAME-3 and so on, without end."""
    yield parent / name
    for number in itertools.count(2):
        yield parent / f"{name}-{number}"


def _is_free(folder: Path) -> bool:
    """Return whether the folder is absent, is empty, or holds only an unfinished build."""
    is_empty = folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir())
    return not os.path.lexists(folder) or is_empty or (folder / UNFINISHED).exists()


def plan_build(
    wheels: Wheels, preferred: str | None, env: Mapping[str, str], version: str | None = None
) -> Build:
    """Return an installed build of these wheels, or else plan a new one.

    `preferred` is the Python to try first. With `version`, an installed build must have that
    version of PyTorch.
    """
    if there := _best(wheels, version, env):
        return there
    maker = find_maker(wheels, preferred, env)
    python = maker.version if maker else wheels.python_to_get
    candidates = numbered_folders(builds_dir(env), f"{wheels.folder}-python{python}")
    folder = next(filter(_is_free, candidates))
    return Build(wheels, folder, python, maker)


def clear_executable_stack(library: Path) -> None:
    """Withdraw a library's request for an executable stack, as `patchelf` would."""
    with debug.ignoring(Damaged), Files(Tree()).open(str(library)) as span:
        for place in Elf(span.read).executable_stack_flags():
            with library.open("r+b") as file:
                os.pwrite(file.fileno(), bytes([span.read(place, 1)[0] & ~1]), place)


def _last_line(done: runner.Result) -> str:
    return without_secrets((done.stderr or done.stdout).strip().rpartition("\n")[2])


def _make_empty(build: Build, env: Mapping[str, str]) -> None:
    if (made := runner.run(build.make, env=env, accept=None)).code:
        raise NoVerdict(f"Cannot make the venv {build.folder}: {_last_line(made)}", pip.RESUMES)
    renewed = runner.run(build.renew_pip, env=env, accept=None)
    if renewed.code and WITHOUT_PIP in build.make:  # otherwise the old pip may be enough
        raise NoVerdict(f"Cannot fetch pip for the venv: {_last_line(renewed)}", pip.RESUMES)


def _install(build: Build, env: Mapping[str, str], progress: Progress) -> None:
    progress("Asking the index for the wheels, which are several GB in size", 0, None)
    failing = f"pip could not install from {without_secrets(build.wheels.index)}"
    code, said = pip.install(build.install, {**env, **_ONE_INDEX}, build.folder, progress, failing)
    if code:
        cause = said.splitlines()[-1] if said else runner.ending(code)
        message = f"{failing}: {cause}"
        if "403 Client Error" in said:
            message += " (The index answered 403. AMD's index does that for a missing file.)"
        if _NOT_ON_OFFER.search(said):
            raise NotOffered(message)
        raise NoVerdict(message, pip.RESUMES)
    # This is done under an old glibc too, because the owner may upgrade it later.
    if build.wheels.exec_stack_refused_from_glibc:
        for library in build.folder.glob("lib/python*/site-packages/torch/lib/*.so*"):
            clear_executable_stack(library)


def _pinned(wheels: Wheels, versions: Mapping[str, str]) -> tuple[str, ...]:
    """Return pip's arguments for these wheels, with each open version set to the installed one."""
    packages = []
    for package in wheels.packages:
        version = versions.get(package.partition("[")[0])
        is_open = not re.search("[=<]", package)
        if version and is_open:
            packages.append(f"{package}=={version}")
        else:
            packages.append(package)
    return ("--index-url", without_secrets(wheels.index), *packages)


def _refuse_without_the_cards_code(wheels: Wheels, packages: Sequence[Distribution]) -> None:
    """Raise NotOffered if PyTorch lacks an extra such as `device-gfx1010`.

    That extra brings the card's code. pip only warns when it is missing.
    """
    requires = " ".join(line for one in packages if one.key == "torch" for line in one.requires)
    for extra in re.findall(r"\btorch\[(.+?)\]", " ".join(wheels.packages)):
        if canonicalize_name(extra) not in map(canonicalize_name, _EXTRA.findall(requires)):
            index = without_secrets(wheels.index)
            raise NotOffered(f"The PyTorch of {index} has no {extra}, which is the card's code.")


def _finish(build: Build, env: Mapping[str, str], progress: Progress) -> None:
    packages = installed_in(build.python, env)
    versions = {package.key: package.version for package in packages}
    _refuse_without_the_cards_code(build.wheels, packages)
    companions = [one for one in packages if one.key == "torchvision"]
    for failure in import_failures(build.python, companions, env, progress):
        raise Refused(f"In {build.folder}, {failure}")
    write_layout(build.folder, build.python_version, packages, build.wheels.packages)
    os.sync()
    record = BuildRecord(
        build.wheels.folder,
        build.python_version,
        versions["torch"],
        _pinned(build.wheels, versions),
        time.strftime("%Y-%m-%d"),
    )
    BUILD.save(build.folder / RECORD, record)
    storage.remove_synced(build.folder / UNFINISHED)


def make_build(build: Build, env: Mapping[str, str], progress: Progress) -> None:
    """Install the build completely, or leave nothing of it.

    It is synced to the disk before a test can freeze the machine.
    """
    if build.finished:
        return
    if build.folder.exists():  # an earlier run did not finish it
        shutil.rmtree(build.folder)
    storage.make_dirs(build.folder.parent)
    if (free := shutil.disk_usage(build.folder.parent).free) < build.wheels.disk_bytes:
        raise NoVerdict(
            f"Installing it needs {text.size(build.wheels.disk_bytes)} in {build.folder.parent}, "
            f"which has {text.size(free)} free. Free some, or set XDG_DATA_HOME to a larger disk."
        )
    build.folder.mkdir()
    env = pip.environment(env)
    try:
        storage.write_synced(build.folder / UNFINISHED, "")
        progress("Making a folder for PyTorch", 0, None)
        _make_empty(build, env)
        _install(build, env, progress)
        _finish(build, env, progress)
    except BaseException:
        shutil.rmtree(build.folder, ignore_errors=True)
        raise


def newest_on_offer(wheels: Wheels, python: str, env: Mapping[str, str], progress: Progress) -> str:
    """Return the newest version of PyTorch that the index has for this Python.

    No wheel is downloaded.
    """
    if (maker := find_maker(wheels, python, env)) is None:
        raise Refused(f"Asking the index needs {wheels.pythons} with venv, or uv.")
    env = pip.environment(env)
    with tempfile.TemporaryDirectory() as scratch:
        empty = Build(wheels, Path(scratch), maker.version, maker)
        progress("Asking the index for its newest PyTorch", 0, None)
        _make_empty(empty, env)
        pip_versions = [empty.python, "-m", "pip", "index", "versions"]
        argv = [*pip_versions, "--index-url", wheels.index, "torch"]
        failing = f"pip could not ask {without_secrets(wheels.index)}"
        said = pip.install(argv, {**env, **_ONE_INDEX}, empty.folder, progress, failing)[1]
    if found := re.search(r"(?m)^torch \((\S+)\)$", said):
        return found[1]
    raise NoVerdict(f"{failing}: it has no PyTorch for {wheels.pythons}.", "Nothing was changed.")

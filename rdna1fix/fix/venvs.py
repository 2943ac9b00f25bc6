"""Install a route's wheels into a venv of their own, and keep pip from replacing them."""

import importlib.util
import itertools
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from rdna1fix import debug, runner, storage, text
from rdna1fix.credentials import without_secrets
from rdna1fix.diagnosis.wheels import SOUND_PIP, Wheels
from rdna1fix.elf import Damaged, Elf
from rdna1fix.errors import Failed, NoVerdict, Rdna1fixError
from rdna1fix.fix import pip
from rdna1fix.fix.packages import OldEnvironment
from rdna1fix.frozen import frozen
from rdna1fix.probes.gpucode.files import Files
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress

_UNFINISHED, _FINISHED = ".rdna1fix-unfinished", ".rdna1fix-finished"
_NOTHING = OldEnvironment()
_ASK_VERSION = "import sys; print('%d.%d' % sys.version_info[:2]); import "
_WITHOUT_PIP = "--without-pip"
_OTHER_PYTHONS = (".pyenv/versions/3.*", ".local/share/uv/python/cpython-3.*", "*conda*/envs/*")
_PINNED = re.compile(r"(torch|torchvision|torchaudio|(amd|rocm)([-_].*)?|.*triton.*)==", re.I)

# pip reads a blank as an empty list, and the environment outranks its files. So the route's index
# is the only source, while the user's proxy and certificates still count.
_ONE_INDEX = {
    "PIP_EXTRA_INDEX_URL": " ",
    "PIP_FIND_LINKS": " ",
    "PIP_CONSTRAINT": " ",
    "PIP_NO_INDEX": "0",
}
_NOT_ON_OFFER = re.compile(r"404 Client Error|from versions: \d|Skipping link|ResolutionImpossible")


class NotOffered(Failed):
    """The index answered, and lacks the wheels."""


@frozen
class Venv:
    """A venv that is to be made, or that we made before. `make` is None if no Python fits."""

    wheels: Wheels
    folder: Path
    make: tuple[str, ...] | None
    old: OldEnvironment = _NOTHING
    """Whose packages it takes over."""

    @property
    def python(self) -> str:
        return str(self.folder / "bin/python")

    @property
    def finished(self) -> bool:
        return (self.folder / _FINISHED).exists()

    @property
    def renew_pip(self) -> tuple[str, ...]:
        """The command that replaces an old or missing pip, from wherever the user gets theirs."""
        ours = (sys.executable, "-m", "pip", "--python", self.python, "install")
        start = ours if _WITHOUT_PIP in (self.make or ()) else self._pip
        return (*start, "--extra-index-url", self.wheels.index, SOUND_PIP)

    @property
    def install(self) -> tuple[str, ...]:
        return (*self._pip, "--index-url", self.wheels.index, *self.wheels.packages)

    @property
    def _pip(self) -> tuple[str, ...]:
        return (self.python, "-m", "pip", "install")

    @property
    def torch_from(self) -> tuple[str, ...]:
        """pip's arguments for the very versions that it has."""
        pins = (Tree().text(str(self.folder / "constraints.txt")) or "").split()
        versions = dict(pin.partition("==")[::2] for pin in pins)
        packages = []
        for package in self.wheels.packages:
            version = versions.get(package.partition("[")[0])
            is_open = not re.search("[=<]", package)
            packages.append(f"{package}=={version}" if version and is_open else package)
        return ("--index-url", self.wheels.index, *packages)


def _pythons(preferred: str | None, env: Mapping[str, str]) -> Iterator[str]:
    names = ["python3", *(f"python3.{minor}" for minor in range(20, 7, -1))]
    yield from filter(None, (preferred, *(shutil.which(n, path=env.get("PATH")) for n in names)))
    yield sys.executable
    for pattern in _OTHER_PYTHONS:
        yield from map(str, sorted(storage.home(env).glob(f"{pattern}/bin/python3")))


def _version(python: str, module: str) -> str | None:
    """Its version, if it has that module."""
    argv = [python, "-I", "-S", "-c", _ASK_VERSION + module]
    try:
        said = runner.run(argv, timeout=30).stdout.strip()
    except Rdna1fixError:
        debug.swallowed()
        return None
    return said if re.fullmatch(r"3\.\d+", said) else None


def _maker(wheels: Wheels, preferred: str | None, env: Mapping[str, str]) -> tuple[str, ...] | None:
    """Debian's Python has no ensurepip until root installs it. Then our own pip lends a hand."""

    def fitting(module: str) -> str | None:
        pythons = _pythons(preferred, env)
        return next((one for one in pythons if wheels.fits(_version(one, module))), None)

    if python := fitting("ensurepip, venv"):
        return (python, "-m", "venv")
    if uv := shutil.which("uv", path=env.get("PATH")):
        return (uv, "venv", "--allow-existing", "--seed", "--python", wheels.python_to_get)
    if importlib.util.find_spec("pip") and (python := fitting("venv")):
        return (python, "-m", "venv", _WITHOUT_PIP)
    return None


def _is_free(folder: Path, old: OldEnvironment) -> bool:
    """Nothing is there but what we left half-made, or made for this very environment."""
    if (folder / _FINISHED).exists() and (folder / "bin/python").exists():
        made_for = os.fsdecode((folder / _FINISHED).read_bytes())
        return made_for == _source(old) or os.path.realpath(folder) == old.prefix
    is_empty = folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir())
    return not os.path.lexists(folder) or is_empty or (folder / _UNFINISHED).exists()


def _source(old: OldEnvironment) -> str:
    return old.prefix if old.carry else ""


def plan_venv(
    wheels: Wheels, preferred: str | None, env: Mapping[str, str], old: OldEnvironment = _NOTHING
) -> Venv:
    """Choose a folder that holds nobody's work, and a Python that the wheels are built for."""
    base = storage.data_dir(env) / "venvs"
    names = (wheels.folder + (f"-{n}" if n > 1 else "") for n in itertools.count(1))
    folder = next(base / name for name in names if _is_free(base / name, old))
    maker = _maker(wheels, preferred, env)
    return Venv(wheels, folder, maker and (*maker, str(folder)), old)


def clear_executable_stack(library: Path) -> None:
    """Withdraw a library's request for an executable stack, as `patchelf` would."""
    with debug.ignoring(Damaged), Files(Tree()).open(str(library)) as span:
        for place in Elf(span.read).executable_stack_flags():
            with library.open("r+b") as file:
                os.pwrite(file.fileno(), bytes([span.read(place, 1)[0] & ~1]), place)


def _pin(venv: Venv, env: Mapping[str, str]) -> None:
    """pip splits its setting at spaces, so the file is named by its URL."""
    listed = runner.run([venv.python, "-m", "pip", "list", "--format=freeze"], env=env).stdout
    ranges = [package for package in venv.wheels.packages if "<" in package]
    constraints = venv.folder / "constraints.txt"
    pins = [*filter(_PINNED.match, listed.splitlines()), *ranges]
    storage.write_synced(constraints, "".join(f"{pin}\n" for pin in pins))
    storage.write_synced(
        venv.folder / "pip.conf", f"[install]\nconstraint = {constraints.as_uri()}\n"
    )


def _last_words(done: runner.Result) -> str:
    return without_secrets((done.stderr or done.stdout).strip().rpartition("\n")[2])


def _fill(venv: Venv, env: Mapping[str, str], progress: Progress) -> None:
    assert venv.make is not None
    env = pip.environment(env)
    progress("Making the venv", 0, None)
    if (made := runner.run(venv.make, env=env, accept=None)).code:
        raise NoVerdict(f"Cannot make the venv {venv.folder}: {_last_words(made)}", pip.RESUMES)
    progress("Asking the index; its wheels are some GB, each shown with its size", 0, None)
    renewed = runner.run(venv.renew_pip, env=env, accept=None)
    if renewed.code and _WITHOUT_PIP in venv.make:  # an old one may do for this index
        raise NoVerdict(f"Cannot fetch pip for the venv: {_last_words(renewed)}", pip.RESUMES)
    env |= _ONE_INDEX
    failing = f"pip could not install from {without_secrets(venv.wheels.index)}"
    code, said = pip.install(venv.install, env, venv.folder, progress, failing)
    if code:
        message = f"{failing}: {said.splitlines()[-1] if said else runner.ending(code)}"
        raise NotOffered(message) if _NOT_ON_OFFER.search(said) else NoVerdict(message, pip.RESUMES)
    _pin(venv, env)
    if venv.wheels.exec_stack_refused_from_glibc:  # whatever the glibc is now, it will be upgraded
        for library in venv.folder.glob("lib/python*/site-packages/torch/lib/*.so*"):
            clear_executable_stack(library)


def make_venv(venv: Venv, env: Mapping[str, str], progress: Progress) -> None:
    """Make it whole, or leave nothing of it. It is on disk before a test can freeze the machine."""
    if venv.finished:
        return
    if venv.folder.exists():  # half-made
        shutil.rmtree(venv.folder)
    storage.make_dirs(venv.folder.parent)
    if (free := shutil.disk_usage(venv.folder.parent).free) < venv.wheels.disk_bytes:
        raise NoVerdict(
            f"Installing it needs {text.size(venv.wheels.disk_bytes)} in {venv.folder.parent}, "
            f"which has {text.size(free)} free. Free some, or point XDG_DATA_HOME at a larger disk."
        )
    venv.folder.mkdir()
    try:
        storage.write_synced(venv.folder / _UNFINISHED, _source(venv.old))
        _fill(venv, env, progress)
        os.sync()
        (venv.folder / _UNFINISHED).rename(venv.folder / _FINISHED)
        storage.sync_dir(venv.folder)
    except BaseException:
        shutil.rmtree(venv.folder, ignore_errors=True)
        raise

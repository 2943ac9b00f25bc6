"""Apply a profile inside a program's own Python, where no variable can do it.

rdna1fix copies this file into a folder of its own. Python gets to it in one of two ways:

- `rdna1fix run` and `env` put that folder on PYTHONPATH, and its sitecustomize.py calls us.
  Variables say what to do. In the folder named no-miopen, we also turn MIOpen off.
- A link in the environment calls us at each start. A file of settings says what to do, unless those
  variables are meant for this very environment.

It runs on Python 3.8. It imports little, because every start of a linked Python waits for it.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

HOOK_FOLDER = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_STEERING_MIOPEN = ("MIOPEN_DEBUG_", "MIOPEN_FIND_", "MIOPEN_DEVICE_")


def _module(name: str) -> Any:
    """Import another of the files that rdna1fix has copied."""
    return __import__(f"rdna1fix_inside.{name}", fromlist=[name])


def _say(message: str) -> None:
    os.write(2, f"rdna1fix: {message}\n".encode(errors="backslashreplace"))


def leave_the_old_environment() -> None:
    """If a launcher has started the Python that failed, replace it with the one that passed."""
    python = os.environ.get("RDNA1FIX_NEW_PYTHON")
    is_old = os.path.realpath(sys.prefix) == os.environ.get("RDNA1FIX_OLD_PREFIX")
    if python and is_old and python != sys.executable:
        with open("/proc/self/cmdline", "rb") as file:
            arguments = os.fsdecode(file.read()).split("\0")[1:-1]
        if "rdna1fix" not in map(os.path.basename, arguments[:2]):
            try:
                os.execv(python, [python, *arguments])
            except OSError as error:
                _say(f"cannot start {python}: {error.strerror}")
                os._exit(3)


def keep_the_override_out() -> None:
    """Remove the override, and keep the program from setting it again.

    If the program sets it later, `os.environ` shows the value, but ROCm does not see it.
    """
    os.unsetenv(OVERRIDE)  # also if `os.putenv` has set it
    for name in [name for name in os.environ if name.startswith(OVERRIDE)]:
        del os.environ[name]
    real = os.putenv

    def putenv(name: Any, value: Any, /) -> None:
        if not os.fsdecode(name).startswith(OVERRIDE):
            real(name, value)

    os.putenv = putenv


def lay_over(build: str) -> None:
    """Put a shared PyTorch before this environment's packages, and its dependencies after them."""
    import site

    overlay = _module("overlay")
    own = [one for one in sys.path if one.endswith("-packages")]
    rows, newly_hidden = overlay.arrangement(build, own)
    if overlay.values_of(rows, "python") != ["{}.{}".format(*sys.version_info)]:
        raise ValueError(f"{build} is for another version of Python")
    before = list(sys.path)
    for folder in overlay.values_of(rows, "first"):
        site.addsitedir(folder)
    first = sys.path[len(before) :]
    last = overlay.values_of(rows, "last")
    place = before.index(own[0]) if own else len(before)
    # The list is changed in place, because other code may hold a reference to it.
    sys.path[:] = before[:place] + first + before[place:] + last
    for modules in overlay.hidden_in(rows).values():
        sys.modules.update(dict.fromkeys(modules))
    for name in newly_hidden:
        _say(f"{name} is hidden, because it was compiled for another PyTorch.")


def add_argument(flag: str, script: str, mark: str, *words: str) -> None:
    """Give an app the argument that keeps it from fp16. `mark` is a file beside its script."""
    if not getattr(sys, "argv", None) or os.path.basename(sys.argv[0]) != script:
        return
    is_the_app = os.path.exists(os.path.join(os.path.dirname(sys.argv[0]), mark))
    has_chosen = any(
        "fp16" in one or one.startswith(flag.partition("=")[0]) for one in sys.argv[1:]
    )
    if is_the_app and set(words) <= set(sys.argv) and not has_chosen:
        sys.argv.append(flag)


class Hook:
    """An import finder that applies the profile when PyTorch is imported."""

    def __init__(self) -> None:
        #: The link's folder of settings, and the folder that the link itself is in.
        self.link = ""
        self.site = ""
        self._has_begun = False
        self._is_asking = False
        self._detours = ""
        self._miopen = True
        #: A link's variables. They are applied when PyTorch is imported.
        self._to_set: dict[str, str] | None = None
        self._to_unset: list[str] = []

    def begin(self) -> None:
        """Read the settings, and put any shared PyTorch on the path.

        This runs once, after Python has found all the folders of its packages.
        """
        if self._has_begun:
            return
        self._has_begun = True
        try:
            meant_for = os.environ.get("RDNA1FIX_SITE")
            is_meant = meant_for and os.path.realpath(meant_for) in map(os.path.realpath, sys.path)
            if self.link and not is_meant:
                build = self._read_link()
            else:
                self._read_variables()
                build = ""
                if is_meant:
                    build = os.environ.get("RDNA1FIX_TORCH", "")
            if build:
                lay_over(build)
        except (OSError, ValueError, LookupError) as error:
            self._to_set = None
            _say(f"the fix is not applied: {error}. Run `rdna1fix fix` again.")
        if "RDNA1FIX_CHECK" in os.environ:
            _module("threads").follow_threads()

    def _read_variables(self) -> None:
        self._detours = os.environ.get("RDNA1FIX_DETOURS", "")
        is_off = os.path.basename(HOOK_FOLDER) == "no-miopen" or "RDNA1FIX_NO_MIOPEN" in os.environ
        self._miopen = not is_off
        if "RDNA1FIX_NO_OVERRIDE" in os.environ:
            keep_the_override_out()

    def _read_link(self) -> str:
        """Read the link's settings, and return the folder of the shared PyTorch or ""."""
        overlay = _module("overlay")
        rows = overlay.read_rows("link", os.path.join(self.link, "settings"))
        if not rows:  # no route has passed yet
            return ""
        variables = {row[1]: row[2] for row in rows if row[0] == "set"}
        self._detours = variables.get("RDNA1FIX_DETOURS", "")
        self._miopen = ["no-miopen"] not in rows
        self._to_set = {n: v for n, v in variables.items() if not n.startswith("RDNA1FIX_")}
        strays = [name for name in os.environ if name.startswith((*_STEERING_MIOPEN, OVERRIDE))]
        self._to_unset = [*overlay.values_of(rows, "unset"), *strays]
        for row in rows:
            if row[0] == "argument":
                add_argument(*row[1:])
        if os.path.realpath(self.site) != variables["RDNA1FIX_SITE"]:
            self._record_new_place()
        return str(variables.get("RDNA1FIX_TORCH", ""))

    def _record_new_place(self) -> None:
        """Record where a moved or copied environment is, so that `rollback` finds its link."""
        place = os.path.realpath(self.site)
        note = os.path.join(self.link, f"place-{os.stat(place).st_ino}")
        try:
            if not os.path.islink(note) or os.readlink(note) != place:
                os.symlink(place, f"{note}.{os.getpid()}")
                os.replace(f"{note}.{os.getpid()}", note)
        except OSError:  # another user's program may not write there
            pass

    def before_torch(self) -> None:
        """Apply a link's variables, just before PyTorch is imported."""
        if self._to_set is not None:
            for name in self._to_unset:
                os.environ.pop(name, None)
            os.environ.update(self._to_set)
            if OVERRIDE not in self._to_set:
                keep_the_override_out()

    def after_torch(self, torch: Any) -> None:
        """Turn MIOpen off, install the detours and start `check`, as the settings ask."""
        if not self._miopen:
            torch.backends.cudnn.enabled = False
        if self._detours:
            _module("detours").apply(self._detours)
        if "RDNA1FIX_CHECK" in os.environ:
            _module("watch").start()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Wrap PyTorch's loader, and leave all other imports alone.

        The finder stays installed, because a library may look PyTorch up long before importing it.
        """
        if name in ("sitecustomize", "torch"):
            self.begin()
        if name != "torch" or self._is_asking:
            return None
        import importlib.util

        self._is_asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec and spec.loader:
            spec.loader = Loader(spec.loader, self)
        return spec


class Loader:
    """PyTorch's own loader, with one more step before it and one after."""

    def __init__(self, real: Any, hook: Hook) -> None:
        self._real, self._hook = real, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        """Import PyTorch, with the hook's steps before and after."""
        module.__loader__ = module.__spec__.loader = self._real
        self._hook.before_torch()
        self._real.exec_module(module)
        self._hook.after_torch(module)


def _installed() -> Hook:
    """Return the hook, and install it first if that has not been done."""
    for finder in sys.meta_path:
        if isinstance(finder, Hook):
            return finder
    hook = Hook()
    sys.meta_path.insert(0, hook)
    return hook


def start_from_link(folder: str, site: str) -> None:
    """Install the hook for a link. Links that are already installed call this by its name.

    A venv that sees its base's packages may have two links. Its own comes first, and is used.
    """
    hook = _installed()
    if not hook.link:
        hook.link, hook.site = folder, site


def _run_hidden_sitecustomize() -> None:
    """Run the user's own sitecustomize, if any. Python loads only the first that it finds."""
    import importlib.machinery
    import importlib.util

    ours = [os.path.join(os.path.dirname(HOOK_FOLDER), name) for name in ("hook", "no-miopen")]
    others = [folder for folder in sys.path if os.path.realpath(folder) not in ours]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        module = importlib.util.module_from_spec(spec)
        sys.modules["sitecustomize"] = module
        spec.loader.exec_module(module)


def start_as_sitecustomize() -> None:
    """Install the hook for `rdna1fix run` or `env`, from our sitecustomize.py."""
    leave_the_old_environment()
    hook = _installed()
    hook.begin()
    if "torch" in sys.modules:  # a .pth file has imported it
        hook.after_torch(sys.modules["torch"])
    _run_hidden_sitecustomize()

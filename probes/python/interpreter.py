"""Find the folders that a Python imports from, without starting it.

Starting a Python would run the code in its `.pth` files, so `sys.path` is worked out from files:

1. Find the real executable. A pyenv shim is followed by reading pyenv's version files. Only another
   wrapper script is run, with `-S`, to ask which Python it starts.
2. Read `pyvenv.cfg` for the base Python, the version, and whether the system's packages are used.
3. List the folders of packages: the venv's, then the user's, then the base Python's.
4. Put PYTHONPATH first. Then add each of those folders, with the folders that its `.pth` files and
   editable installs name.
5. If the Python uses a shared PyTorch, add that build's folders before and after its own.
"""

import ast
import os
import re
from collections.abc import Iterator, Mapping
from os.path import basename, dirname, join
from pathlib import Path

from rdna1fix import debug, runner
from rdna1fix.errors import Rdna1fixError
from rdna1fix.frozen import frozen
from rdna1fix.probes.python import overlay
from rdna1fix.probes.python.links import EnvironmentLink, link_in
from rdna1fix.probes.settings.variables import SITE, TORCH
from rdna1fix.probes.tree import Tree

_VERSIONED = re.compile(r"python(\d\.\d+)t?")
_ASK = "import os,sys;print('\\0'.join(['',sys.executable,os.environ.get('PYTHONPATH',''),'']))"


@frozen
class Interpreter:
    """A Python, and where it looks for packages, in its own order."""

    executable: str
    version: str | None = None
    """Such as `3.10`."""
    search_path: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    """Those of its folders that packages are installed into."""
    link: EnvironmentLink | None = None
    link_in_effect: EnvironmentLink | None = None
    """Its link, unless that has no settings yet or a profile's variables take its place."""
    build: str = ""
    """The folder of the shared PyTorch that is laid over its packages."""
    own_site: str = ""
    """The one of its sites that belongs to the environment itself."""


def read_interpreter(tree: Tree, executable: str, env: Mapping[str, str]) -> Interpreter:
    """Work out a Python's `sys.path`, in the steps that this module's docstring lists."""
    pythonpath = env.get("PYTHONPATH", "")
    executable = _pyenvs_choice(tree, executable, env) or executable
    if tree.live and _is_wrapper(tree, executable):
        executable, pythonpath = _unwrap(tree, executable, env) or (executable, pythonpath)
    version, sites, own_site = _version_and_sites(tree, executable, env)

    link = link_in(sites) if tree.live else None
    link_in_effect = None
    build = ""
    if env.get(SITE) and tree.resolve(env[SITE]) in map(tree.resolve, sites):
        build = env.get(TORCH, "")  # A profile's variables take the place of the link.
    elif link and link.variables:
        link_in_effect = link
        build = link.build
    first, last = _laid_over(build, sites, version)
    if not first:
        build = ""

    path = [os.path.abspath(folder) for folder in pythonpath.split(":") if folder]
    for site in (*first, *sites):
        path += [site, *_added_by(tree, site)]
    search_path = tuple(dict.fromkeys(filter(tree.exists, path + last)))
    return Interpreter(
        executable, version, search_path, tuple(sites), link, link_in_effect, build, own_site
    )


def _version_and_sites(
    tree: Tree, executable: str, env: Mapping[str, str]
) -> tuple[str | None, list[str], str]:
    """Return a Python's version, its folders of packages, and the one of them that is its own."""
    prefix = dirname(dirname(executable))
    venv = _venv_settings(tree, prefix)
    real = tree.resolve(executable)
    base = dirname(dirname(real))
    if venv and "home" in venv:
        base = dirname(venv["home"])
    if outer := _venv_settings(tree, base):  # Up to 3.10, a venv's home may be another venv.
        base = dirname(outer.get("home", real))

    if venv is None:
        version = _version(tree, venv, real, base)
        sites = _user_site(env, version) + _sites(tree, base, version)
        return version, sites, sites[-1] if sites else ""
    version = _version(tree, venv, real, prefix)
    sites = _sites(tree, prefix, version)
    if venv.get("include-system-site-packages", "").lower() == "true":
        sites += _user_site(env, version) + _sites(tree, base, version)
    return version, sites, sites[0] if sites else ""


def _laid_over(build: str, sites: list[str], version: str | None) -> tuple[list[str], list[str]]:
    """Return the folders of a shared PyTorch that come before these sites, and those after."""
    if build:
        with debug.ignoring(OSError, ValueError):
            layout = overlay.read_rows("layout", join(build, "layout"))
            if overlay.values_of(layout, "python") == [version]:
                first = overlay.folders_first(build, layout, sites)
                return first, overlay.values_of(layout, "last")
    return [], []


def _pyenvs_choice(tree: Tree, shim: str, env: Mapping[str, str]) -> str | None:
    """Return the Python that a pyenv shim would start, by pyenv's files. Asking it is slow."""
    root = dirname(dirname(shim))
    if basename(dirname(shim)) != "shims":
        return None
    here = Path(os.path.abspath(env.get("PYENV_DIR", ".")))
    files = (*(f"{folder}/.python-version" for folder in (here, *here.parents)), f"{root}/version")
    stated = env.get("PYENV_VERSION") or next(filter(None, map(tree.word, files)), "")
    chosen = join(root, "versions", re.split(r"[:\s\0]", stated)[0], "bin", basename(shim))
    return chosen if tree.exists(chosen) else None


def _is_wrapper(tree: Tree, executable: str) -> bool:
    if tree.exists(join(dirname(dirname(executable)), "pyvenv.cfg")):
        return False
    if not basename(tree.resolve(executable)).startswith("python"):
        return True
    try:
        with open(executable, "rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        debug.swallowed()
        return False


def _unwrap(tree: Tree, wrapper: str, env: Mapping[str, str]) -> tuple[str, str] | None:
    """Ask a wrapper for its real executable and its PYTHONPATH.

    The option `-S` keeps any installed package from running.
    """
    try:
        said = runner.run([wrapper, "-S", "-c", _ASK], env=env, timeout=10).stdout.split("\0")
    except Rdna1fixError as error:
        tree.note(wrapper, "unparsable", error.message.replace(_ASK, "..."))
        return None
    if len(said) != 4:
        tree.note(wrapper, "unparsable", "it does not answer as a Python")
        return None
    return said[1], said[2]


def _venv_settings(tree: Tree, prefix: str) -> dict[str, str] | None:
    content = tree.text(join(prefix, "pyvenv.cfg"))
    if content is None:
        return None
    pairs = (line.partition("=") for line in content.replace("\0", "").splitlines())
    return {name.strip().lower(): value.strip() for name, _, value in pairs}


def _version(tree: Tree, venv: Mapping[str, str] | None, real: str, prefix: str) -> str | None:
    stated = (venv or {}).get("version") or (venv or {}).get("version_info", "")
    match = _VERSIONED.fullmatch(basename(real)) or re.match(r"(\d\.\d+)", stated)
    version = match[1] if match else None
    if version and (venv is None or _sites(tree, prefix, version)):
        return version
    folders = map(_VERSIONED.fullmatch, tree.names(join(prefix, "lib")))
    found = [folder[1] for folder in folders if folder]
    return max(found, key=lambda one: int(one.partition(".")[2]), default=version)


def _sites(tree: Tree, prefix: str, version: str | None) -> list[str]:
    """Return the folders of packages below a prefix, also those that Debian and Fedora use."""
    places = [
        f"{local}{lib}/python{name}/{leaf}"
        for local in ("local/", "")
        for lib in ("lib", "lib64")
        for name in (version, f"{version}t", "3")
        for leaf in ("site-packages", "dist-packages")
    ]
    distinct: dict[str, str] = {}
    for site in filter(tree.exists, (join(prefix, place) for place in places)):
        distinct.setdefault(tree.resolve(site), site)
    return list(distinct.values())


def _user_site(env: Mapping[str, str], version: str | None) -> list[str]:
    base = env.get("PYTHONUSERBASE")
    if not base and env.get("HOME"):
        base = join(env["HOME"], ".local")
    if not base or env.get("PYTHONNOUSERSITE"):
        return []
    return [join(base, f"lib/python{version}/site-packages")]


def _added_by(tree: Tree, site: str) -> Iterator[str]:
    """Yield the folders that `.pth` files and editable installs add, without running them."""
    for name in tree.names(site):
        if name.endswith(".pth") and not name.startswith("."):
            for line in (tree.text(join(site, name)) or "").replace("\0", "").splitlines():
                if line.strip() and not line.startswith(("#", "import ", "import\t")):
                    yield os.path.normpath(join(site, line.rstrip()))
        elif name.startswith("__editable__") and name.endswith("_finder.py"):
            mapping = constants(tree.data(join(site, name))).get("MAPPING")
            if isinstance(mapping, dict):
                yield from (dirname(str(folder)) for folder in mapping.values())


def constants(source: bytes | None) -> dict[str, object]:
    """Return the literals that a module assigns to names at its top level."""
    try:
        statements = ast.parse(source or b"").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        debug.swallowed()
        return {}
    found: dict[str, object] = {}
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            names = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            try:
                value = ast.literal_eval(statement.value)
            except (ValueError, TypeError, RecursionError):
                debug.swallowed()
                continue
            found |= {name.id: value for name in names if isinstance(name, ast.Name)}
    return found

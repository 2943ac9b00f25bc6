"""List the packages of a Python environment from their metadata, without importing them."""

import csv
import json
from collections.abc import Iterator, Sequence
from importlib.metadata import PathDistribution
from os.path import join
from pathlib import Path

from packaging.utils import canonicalize_name

from rdna1fix import debug
from rdna1fix.frozen import frozen
from rdna1fix.probes.python.links import LINK_FILE
from rdna1fix.probes.tree import Tree


@frozen
class Distribution:
    """An installed Python package.

    One without a `version` is a file or folder that no installer has recorded. `files` are relative
    to the folder `site`.
    """

    name: str
    version: str
    site: str = ""
    files: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    pythons: str = ""
    is_pure: bool = False
    installer: str = ""
    editable: bool = False
    address: str = ""
    """Where it came from, as pip takes it, if not from an index."""
    record: str = ""
    """The folder of its metadata. A loose file or folder has none."""

    @property
    def key(self) -> str:
        """The name in the form in which pip compares names."""
        return canonicalize_name(self.name)


def _json(text: str | None) -> dict[str, object]:
    with debug.ignoring(ValueError):
        if isinstance(document := json.loads(text or ""), dict):
            return document
    return {}


def _read(site: str, name: str) -> Distribution | None:
    record = PathDistribution(Path(site, name))
    if not (record.read_text("METADATA") or record.read_text("PKG-INFO") or record.read_text("")):
        return None
    about = record.metadata
    installer = (record.read_text("INSTALLER") or "").strip()
    origin: dict[str, object] = {}
    if installer != "conda":
        origin = _json(record.read_text("direct_url.json"))
    address = str(origin.get("url", ""))
    vcs = origin.get("vcs_info")
    folder = origin.get("dir_info")
    if isinstance(vcs, dict):
        address = f"{vcs.get('vcs')}+{address}@{vcs.get('commit_id')}"
    if "subdirectory" in origin:
        address += f"#subdirectory={origin['subdirectory']}"
    rows = csv.reader((record.read_text("RECORD") or "").splitlines())
    listed = [row[0] for row in rows if row and "__pycache__" not in row[0]]
    if listed:
        listed.append(f"{name}/RECORD")
    files = tuple(dict.fromkeys(listed))
    first = {key: (about.get_all(key) or [""])[0] for key in ("Name", "Version", "Requires-Python")}
    return Distribution(
        first["Name"] or name.partition("-")[0],
        first["Version"] or "0",
        site,
        files,
        tuple(record.requires or ()),
        first["Requires-Python"],
        is_pure="-none-any" in (record.read_text("WHEEL") or ""),
        installer=installer,
        editable=isinstance(folder, dict) and bool(folder.get("editable")),
        address=address,
        record=join(site, name),
    )


def _in_site(tree: Tree, site: str) -> Iterator[Distribution]:
    names = tree.names(site)
    owned: set[str] = set()
    for name in names:
        if not name.endswith((".dist-info", ".egg-info")):
            continue
        try:
            found = _read(site, name)
        except (ValueError, OSError, csv.Error):
            debug.swallowed()
            package, _, version = name.rpartition(".")[0].partition("-")
            found = Distribution(package, version)
        if found:
            owned.update(found.files or [found.name.replace("-", "_"), f"{found.name}.py"])
            yield found
    owned_names = {file.partition("/")[0] for file in owned}
    for name in names:
        if name not in owned_names and _is_loose(tree, site, name):
            files = (name,) if _is_portable(tree, join(site, name)) else ()
            yield Distribution(name, "", site, files, is_pure=True)


def _is_portable(tree: Tree, path: str) -> bool:
    """Return whether a loose file would mean the same in a venv of another Python."""
    if not path.endswith(".pth"):
        return not path.endswith(".so")
    lines = filter(None, map(str.strip, (tree.text(path) or "").split("\n")))
    return all(
        one.startswith(("/", "#", "./")) and not tree.exists(f"{one}/torch") for one in lines
    )


def _is_loose(tree: Tree, site: str, name: str) -> bool:
    """Return whether Python would use this file or folder, though no installer has recorded it."""
    if name == LINK_FILE or site.startswith("/usr/lib"):
        return False
    is_package = name != "torch" and tree.exists(join(site, name, "__init__.py"))
    return is_package or name.endswith((".py", ".so", ".pth", ".egg", ".egg-link"))


def read_distributions(sites: Sequence[str]) -> tuple[Distribution, ...]:
    """Return the packages in these folders.

    Of two with one name, return the one that Python would import.
    """
    found: dict[str, Distribution] = {}
    for site in sites:
        for distribution in _in_site(Tree(), site):
            found.setdefault(distribution.key, distribution)
    return tuple(found.values())


def condas_own(prefix: str) -> Iterator[Distribution]:
    """Yield the programs and libraries that the owner asked conda for, except Python packages."""
    for path in sorted(Path(prefix, "conda-meta").glob("*.json")):
        text = Tree().text(str(path)) or ""
        if "site-packages/" in text:
            continue
        about = _json(text)
        asked = about.get("requested_spec") or about.get("requested_specs")
        if asked not in (None, "None") and about.get("name") != "python":
            yield Distribution(str(about.get("name")), str(about.get("version")))

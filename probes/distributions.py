"""What is installed in a Python environment, by its metadata. Nothing of it is imported."""

import csv
import json
from collections.abc import Iterator, Sequence
from importlib.metadata import PathDistribution
from os.path import join
from pathlib import Path

from packaging.utils import canonicalize_name

from rdna1fix import debug
from rdna1fix.frozen import frozen
from rdna1fix.probes.links import LINK_FILE
from rdna1fix.probes.tree import Tree


@frozen
class Distribution:
    """`files` are relative to `site`. Without a `version` it is a loose file or folder."""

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
    about, installer = record.metadata, (record.read_text("INSTALLER") or "").strip()
    origin = {} if installer == "conda" else _json(record.read_text("direct_url.json"))
    address, vcs, folder = (
        str(origin.get("url", "")),
        origin.get("vcs_info"),
        origin.get("dir_info"),
    )
    if isinstance(vcs, dict):
        address = f"{vcs.get('vcs')}+{address}@{vcs.get('commit_id')}"
    if "subdirectory" in origin:
        address += f"#subdirectory={origin['subdirectory']}"
    rows = csv.reader((record.read_text("RECORD") or "").splitlines())
    listed = [row[0] for row in rows if row and "__pycache__" not in row[0]]
    files = tuple(dict.fromkeys([*listed, f"{name}/RECORD"] if listed else []))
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
    names, owned = tree.names(site), set[str]()
    for name in (name for name in names if name.endswith((".dist-info", ".egg-info"))):
        try:
            found = _read(site, name)
        except (ValueError, OSError, csv.Error):
            debug.swallowed()
            found = Distribution(name.partition("-")[0], name[:-9].strip(".").partition("-")[2])
        if found:
            owned.update(found.files or [found.name.replace("-", "_"), f"{found.name}.py"])
            yield found
    tops = {file.partition("/")[0] for file in owned}
    for name in (one for one in names if one not in tops and _is_loose(tree, site, one)):
        files = (name,) if _is_portable(tree, join(site, name)) else ()
        yield Distribution(name, "", site, files, is_pure=True)


def _is_portable(tree: Tree, path: str) -> bool:
    """Whether a loose file would mean the same in a venv of another Python."""
    if not path.endswith(".pth"):
        return not path.endswith(".so")
    lines = filter(None, map(str.strip, (tree.text(path) or "").split("\n")))
    return all(
        one.startswith(("/", "#", "./")) and not tree.exists(f"{one}/torch") for one in lines
    )


def _is_loose(tree: Tree, site: str, name: str) -> bool:
    """Whether Python would use it, though no installer has recorded it."""
    if name == LINK_FILE or site.startswith("/usr/lib"):
        return False
    is_package = name != "torch" and tree.exists(join(site, name, "__init__.py"))
    return is_package or name.endswith((".py", ".so", ".pth", ".egg", ".egg-link"))


def read_distributions(sites: Sequence[str]) -> tuple[Distribution, ...]:
    """Of two of one name, that which Python would import."""
    found: dict[str, Distribution] = {}
    for site in sites:
        for distribution in _in_site(Tree(), site):
            found.setdefault(distribution.key, distribution)
    return tuple(found.values())


def condas_own(prefix: str) -> Iterator[Distribution]:
    """The programs and libraries that were asked of conda, and that are no Python packages."""
    for path in sorted(Path(prefix, "conda-meta").glob("*.json")):
        text = Tree().text(str(path)) or ""
        about = {} if "site-packages/" in text else _json(text)
        asked = about.get("requested_spec") or about.get("requested_specs")
        if asked not in (None, "None") and about.get("name") != "python":
            yield Distribution(str(about.get("name")), str(about.get("version")))

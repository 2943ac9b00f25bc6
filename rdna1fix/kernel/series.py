"""Load the patch series: our patches from the manifest in kpatches/, and then the user's."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from rdna1fix import codec, text
from rdna1fix.builder import diffs
from rdna1fix.builder.recipe import Edit, Feature, Patch
from rdna1fix.errors import BadInput
from rdna1fix.frozen import frozen
from rdna1fix.identity import MODULE_VERSION_MARK, PATCH_PARAMETERS, VERSION
from rdna1fix.kernel import templates

#: The top 16 bits of a hive id that the patch gave: "RD".
HIVE_TAG = 0x5244

_MAX_PATCH_BYTES = 8 << 20
_REMEDY = (
    "Give the output of `git format-patch` or `diff -u`, made at the top of the kernel's tree, "
    "that changes only the driver."
)


@frozen
class ManifestEntry:
    """A patch of the manifest. Its edits get their text from the template."""

    name: str
    order: int
    title: str
    purpose: str
    files: tuple[str, ...]
    needs: tuple[str, ...]
    uses: tuple[str, ...]
    benefit: Literal["shown", "reported", "unproven"]
    evidence: str
    template: str
    marker: str
    edits: tuple[Edit, ...]
    only_with: Feature | None = None


@functools.cache
def _tables() -> dict[str, Any]:
    from rdna1fix.resources import read_toml

    return read_toml("kpatches/series.toml")


def manifest() -> tuple[ManifestEntry, ...]:
    """Return our patches in the order in which they apply."""
    entries = (codec.from_json(ManifestEntry, table) for table in _tables()["patch"])
    return tuple(sorted(entries, key=lambda entry: entry.order))


def load(
    device_ids: Sequence[int], files: Sequence[Path], only: Sequence[str] = ()
) -> tuple[Patch, ...]:
    """Return the series for these cards: our patches, and then the user's patch `files`.

    If `only` names some of our patches, the others are left out.
    """
    if unknown := [name for name in only if name not in PATCH_PARAMETERS]:
        raise BadInput(
            f"The series has no patch {unknown[0]!r}.", f"It has {', '.join(PATCH_PARAMETERS)}."
        )
    patches = [_ours(one, device_ids) for one in manifest() if not only or one.name in only]
    for path in files:
        patch = _read_user_patch(path)
        taken = {*PATCH_PARAMETERS, *(other.name for other in patches)}
        patches.append(replace(patch, name=_unused_name(patch.name, taken)))
    return tuple(patches)


def _unused_name(wanted: str, taken: set[str]) -> str:
    name = wanted
    number = 2
    while name in taken:
        name = f"{wanted}-{number}"
        number += 1
    return name


def _filled(edits: Sequence[Edit], template: str, values: templates.Values) -> list[Edit]:
    """Give each edit its text, which is the template's block of the same name."""
    blocks = templates.render_blocks(f"kpatches/{template}", values)
    return [replace(edit, text=blocks[edit.name.replace(" ", "_")]) for edit in edits]


def _version_mark(definitions: Edit) -> list[Edit]:
    """Return the edits that put our mark in the module's version.

    The first extends a version that the driver has. If it has none, the second adds one at the
    place of the edit `definitions`.
    """
    table = _tables()["version_mark"]
    suffix = replace(codec.from_json(Edit, table["suffix"]), shared=True)
    own = replace(definitions, name="version", instead_of=suffix.name, shared=True)
    values = {"module_version": f"{VERSION}-{MODULE_VERSION_MARK}"}
    return _filled([suffix, own], table["template"], values)


def _ours(entry: ManifestEntry, device_ids: Sequence[int]) -> Patch:
    values: templates.Values = {
        "parameter": PATCH_PARAMETERS[entry.name],
        "hive_tag": f"{HIVE_TAG:#x}",
        "device_ids": [f"0x{device_id:04X}" for device_id in device_ids],
    }
    edits = (*_version_mark(entry.edits[0]), *_filled(entry.edits, entry.template, values))
    return Patch(
        name=entry.name,
        title=entry.title,
        edits=edits,
        marker=entry.marker,
        needs=entry.needs,
        uses=entry.uses,
        only_with=entry.only_with,
    )


def _read_user_patch(path: Path) -> Patch:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_PATCH_BYTES + 1)
        if len(data) > _MAX_PATCH_BYTES:
            raise diffs.Unusable(f"it is larger than {text.size(_MAX_PATCH_BYTES)}")
        diff = data.decode(text.encoding_of(data), errors="surrogateescape")
        diffs.parse(diff)
    except (OSError, UnicodeError, diffs.Unusable) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise BadInput(f"Refusing the patch {path}: {cause}.", _REMEDY) from error
    words = re.findall(r"[A-Za-z0-9_]+", re.sub(r"^\d+-", "", path.stem))
    name = "-".join(words)[:52] or "patch"
    subject = re.search(r"^Subject: (?:\[[^]\n]*\] *)?([^\r\n]+)", diff, re.M)
    return Patch(name, text.printable(subject[1]) if subject else name, diff=diff)

"""The patch series: ours, from the manifest in kpatches/, and then the user's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from rdna1fix import codec, text
from rdna1fix.dkms_templates.builder import diffs
from rdna1fix.dkms_templates.builder.recipe import Edit, Patch
from rdna1fix.errors import BadInput
from rdna1fix.identity import MODULE_PARAMETER, MODULE_VERSION_MARK, VERSION
from rdna1fix.kernel import templates

#: The top 16 bits of a hive id that the patch gave: "RD".
HIVE_TAG = 0x5244

_MAX_PATCH_BYTES = 8 << 20
_REMEDY = (
    "Give the output of `git format-patch` or `diff -u`, made at the top of the kernel's tree, "
    "that changes only the driver."
)


@dataclass(frozen=True)
class Entry:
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


def hive_id(domain: int, location_id: int) -> int:
    """The id that the patch gives the KFD node with these properties."""
    return HIVE_TAG << 48 | domain << 16 | location_id & 0xFFFF


def manifest() -> tuple[Entry, ...]:
    """Our patches, in the order in which they apply."""
    from rdna1fix.resources import read_toml

    entries = (
        codec.from_json(Entry, table) for table in read_toml("kpatches/series.toml")["patch"]
    )
    return tuple(sorted(entries, key=lambda entry: entry.order))


def load(device_ids: Sequence[int], files: Sequence[Path]) -> tuple[Patch, ...]:
    """The whole series, for these cards."""
    patches = [_ours(entry, device_ids) for entry in manifest()]
    for path in files:
        patch = _users(path)
        taken = {other.name for other in patches}
        names = (patch.name, *(f"{patch.name}-{n}" for n in range(2, len(taken) + 2)))
        patches.append(replace(patch, name=next(name for name in names if name not in taken)))
    return tuple(patches)


def _ours(entry: Entry, device_ids: Sequence[int]) -> Patch:
    values: templates.Values = {
        "parameter": MODULE_PARAMETER,
        "module_version": f"{VERSION}-{MODULE_VERSION_MARK}",
        "hive_tag": f"{HIVE_TAG:#x}",
        "device_ids": [f"0x{device_id:04X}" for device_id in device_ids],
    }
    blocks = templates.render_blocks(f"kpatches/{entry.template}", values)
    edits = (replace(edit, text=blocks[edit.name.replace(" ", "_")]) for edit in entry.edits)
    return Patch(
        entry.name, entry.title, tuple(edits), entry.marker, needs=entry.needs, uses=entry.uses
    )


def _users(path: Path) -> Patch:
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

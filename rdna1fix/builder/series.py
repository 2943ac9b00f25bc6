"""Fit a series of patches to a source, in memory. The source itself is only read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Literal

from rdna1fix import debug
from rdna1fix.builder import ctext, diffs, shapes
from rdna1fix.builder.diffs import Conflict, FileDiff
from rdna1fix.builder.recipe import Feature, Patch
from rdna1fix.builder.source import Source
from rdna1fix.errors import Failed
from rdna1fix.frozen import frozen
from rdna1fix.identity import PATCH_PARAMETERS

#: The new text of each changed file, by its path below the driver. None: deleted.
Files = Mapping[str, str | None]
Reader = Callable[[str], str | None]

State = Literal["applies", "present", "conflicts", "undefined", "not-needed"]


@frozen
class Fit:
    patch: Patch
    state: State
    detail: str = ""
    diff: str = ""
    before: Files = field(default_factory=dict)
    after: Files = field(default_factory=dict)
    undefined: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.patch.name


def fit(patches: Sequence[Patch], source: Source) -> tuple[Fit, ...]:
    """Each patch on top of those before it. One that does not apply is left out.

    Ours are placed by shape, so they can give way to a diff whose context they would disturb. One
    that only some kernels need gives way even if it then conflicts: the diff may repair the same.
    """
    as_given = _in_order(patches, source)
    if any(one.state == "conflicts" and one.patch.diff for one in as_given):
        ours_last = _in_order(sorted(patches, key=lambda patch: not patch.diff), source)
        if all(one.state != "conflicts" or one.patch.only_with for one in ours_last):
            return ours_last
    return as_given


def changed(fits: Sequence[Fit]) -> Files:
    return {path: text for one in fits for path, text in one.after.items()}


def ours(fits: Sequence[Fit]) -> tuple[str, ...]:
    """Which of our own patches the module will have."""
    return tuple(one.name for one in fits if one.diff and one.patch.edits)


def parameters(fits: Sequence[Fit]) -> tuple[str, ...]:
    return tuple(PATCH_PARAMETERS[name] for name in ours(fits))


def problem(fits: Sequence[Fit], source: Source) -> Failed | None:
    """Why the series cannot be built. A user's patch that the kernel has gained is no reason."""
    for one in fits:
        if one.state == "present" and one.patch.edits:
            return Failed(
                f"{source.origin} is already patched: it has {one.name}.",
                "Give the unpatched source. rdna1fix never writes to it.",
            )
        if one.state == "conflicts":
            return Failed(
                f"The patch {one.name} does not fit {source.origin}: {one.detail}.",
                "Rebase it on this source, or leave it out."
                if one.patch.diff
                else "rdna1fix does not know this source's shape and will not guess. "
                "A newer rdna1fix may know it.",
            )
        if one.state == "undefined":
            return Failed(
                f"The patch {one.name} uses names that {source.origin} does not define: "
                f"{one.detail}.",
                "It cannot compile on this kernel. Repair it, or leave it out.",
            )
    needless = [one for one in fits if one.state == "not-needed"]
    if needless and not ours(fits):
        return Failed(
            f"{source.origin} does not need the patch {needless[0].name}: {needless[0].detail}.",
            "There is nothing to build for this kernel.",
        )
    return None


def _in_order(patches: Sequence[Patch], source: Source) -> tuple[Fit, ...]:
    fits: list[Fit] = []
    for patch in patches:
        read = _over(changed(fits), source.read)
        if patch.only_with and not _has(patch.only_with, read):
            fits.append(Fit(patch, "not-needed", f"it has no {patch.only_with.what}"))
            continue
        try:
            after = _by_diff(patch, read) if patch.diff else _by_shape(patch, read, not ours(fits))
        except Conflict as conflict:
            fits.append(Fit(patch, "conflicts", str(conflict)))
            continue
        before = {path: read(path) for path in after}
        parts = (diffs.unified(f"{source.prefix}/{p}", before[p], after[p]) for p in sorted(after))
        diff = "".join(parts)
        fits.append(
            Fit(patch, "applies", "", diff, before, after) if diff else Fit(patch, "present")
        )
    return tuple(fits)


def _over(files: Files, read: Reader) -> Reader:
    return lambda path: files[path] if path in files else read(path)


def _has(feature: Feature, read: Reader) -> bool:
    return any(feature.name in ctext.code(read(file) or "") for file in feature.files)


def _by_shape(patch: Patch, read: Reader, is_first: bool) -> Files:
    """The edited files; none if the source has the edits already."""
    if any(patch.marker in (read(edit.file) or "") for edit in patch.edits):
        return {}
    files: dict[str, str | None] = {}
    made = set()
    for edit in patch.edits:
        if edit.instead_of in made or (edit.shared and not is_first):
            continue
        text = _over(files, read)(edit.file)
        with debug.ignoring(*([shapes.NoAnchor] if edit.optional else [])):
            if text is None:
                raise shapes.NoAnchor(f"{edit.file} does not exist")
            files[edit.file] = shapes.place(edit, text)
            made.add(edit.name)
    return files


def _by_diff(patch: Patch, read: Reader) -> Files:
    """The changed files; none if the diff fits better backwards, as it does once applied."""
    changes = diffs.parse(patch.diff)
    try:
        _, moved_back = _apply([change.undone() for change in reversed(changes)], read)
    except Conflict:
        debug.swallowed()
        return _apply(changes, read)[0]
    with debug.ignoring(Conflict):
        files, moved = _apply(changes, read)
        growth = sum(len(h.new) - len(h.old) for change in changes for h in change.hunks)
        has_context = all(h.old or change.creates for change in changes for h in change.hunks)
        if moved < moved_back or (moved == moved_back and growth <= 0 and has_context):
            return files
    return {}


def _apply(changes: Sequence[FileDiff], read: Reader) -> tuple[Files, int]:
    files: dict[str, str | None] = {}
    total = 0
    for change in changes:
        files[change.path], moved = diffs.apply(change, _over(files, read)(change.path))
        total += moved
    return files, total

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
    """How one patch fits a source. If it applies, `before` and `after` have the changed files."""

    patch: Patch
    state: State
    detail: str = ""
    diff: str = ""
    before: Files = field(default_factory=dict)
    after: Files = field(default_factory=dict)
    undefined: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """Return the name of the patch."""
        return self.patch.name


def fit(patches: Sequence[Patch], source: Source) -> tuple[Fit, ...]:
    """Apply each patch on top of those before it, and return how each one fits.

    A patch that does not apply is left out of the later steps.

    Our edits can change the context lines that a user's diff needs. So if a diff conflicts, the
    series is tried again with our patches last. That order is kept if all patches then fit. It is
    also kept if the only conflicts are in patches that only some kernels need, because the user's
    diff may repair the same fault.
    """
    as_given = _in_order(patches, source)
    if any(one.state == "conflicts" and one.patch.diff for one in as_given):
        ours_last = _in_order(sorted(patches, key=lambda patch: not patch.diff), source)
        if all(one.state != "conflicts" or one.patch.only_with for one in ours_last):
            return ours_last
    return as_given


def changed(fits: Sequence[Fit]) -> Files:
    """Return the final text of each file that the series changes."""
    return {path: text for one in fits for path, text in one.after.items()}


def ours(fits: Sequence[Fit]) -> tuple[str, ...]:
    """Return the names of our own patches that the module will have."""
    return tuple(one.name for one in fits if one.diff and one.patch.edits)


def parameters(fits: Sequence[Fit]) -> tuple[str, ...]:
    """Return the module parameters that our patches add."""
    return tuple(PATCH_PARAMETERS[name] for name in ours(fits))


def problem(fits: Sequence[Fit], source: Source) -> Failed | None:
    """Return why the series cannot be built, or None if it can.

    It is not a problem if the kernel already has one of the user's patches.
    """
    for one in fits:
        if one.state == "present" and one.patch.edits:
            return Failed(
                f"{source.origin} is already patched: it has {one.name}.",
                "Give the unpatched source. rdna1fix never writes to it.",
            )
        if one.state == "conflicts":
            if one.patch.diff:
                hint = "Rebase it on this source, or leave it out."
            else:
                hint = (
                    "rdna1fix does not recognise the code in this source, and will not guess "
                    "where the patch goes. A newer rdna1fix may recognise it."
                )
            return Failed(f"The patch {one.name} does not fit {source.origin}: {one.detail}.", hint)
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
            if patch.diff:
                after = _by_diff(patch, read)
            else:
                after = _by_shape(patch, read, is_first=not ours(fits))
        except Conflict as conflict:
            fits.append(Fit(patch, "conflicts", str(conflict)))
            continue
        before = {path: read(path) for path in after}
        parts = (diffs.unified(f"{source.prefix}/{p}", before[p], after[p]) for p in sorted(after))
        diff = "".join(parts)
        if diff:
            fits.append(Fit(patch, "applies", diff=diff, before=before, after=after))
        else:
            fits.append(Fit(patch, "present"))
    return tuple(fits)


def _over(files: Files, read: Reader) -> Reader:
    """Return a reader that takes a file from `files` if it is there, and else from `read`."""

    def read_newest(path: str) -> str | None:
        if path in files:
            return files[path]
        return read(path)

    return read_newest


def _has(feature: Feature, read: Reader) -> bool:
    return any(feature.name in ctext.code(read(file) or "") for file in feature.files)


def _by_shape(patch: Patch, read: Reader, is_first: bool) -> Files:
    """Make a patch's edits, and return the edited files.

    They are empty if it is applied already.
    """
    if any(patch.marker in (read(edit.file) or "") for edit in patch.edits):
        return {}
    files: dict[str, str | None] = {}
    made = set()
    for edit in patch.edits:
        if edit.instead_of in made or (edit.shared and not is_first):
            continue
        text = _over(files, read)(edit.file)
        try:
            if text is None:
                raise shapes.NoAnchor(f"{edit.file} does not exist")
            files[edit.file] = shapes.place(edit, text)
            made.add(edit.name)
        except shapes.NoAnchor:
            if not edit.optional:
                raise
            debug.swallowed()
    return files


def _by_diff(patch: Patch, read: Reader) -> Files:
    """Apply a diff, and return the changed files.

    The result is empty if the diff fits better in reverse, which means that it is applied already.
    """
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

"""Define the two stored records of a build: its recipe and its result."""

from typing import Literal

from rdna1fix.frozen import frozen
from rdna1fix.storage import Format

Strategy = Literal["auto", "full", "relink"]

RECIPE_FILE = "recipe.json"
OUTCOME_FILE = "outcome.json"
MODULE = "amdgpu.ko"


@frozen
class Edit:
    """Lines to put at the one place in a file that has a given shape."""

    name: str
    file: str
    """The file's path below the driver's folder."""
    anchor: str
    """A regular expression for whole lines."""
    place: Literal["before", "after", "replace"]
    text: str = ""
    r"""With `replace`, `\g<name>` in it stands for a group of the anchor."""
    inside: str | None = None
    """A function of which the anchor must be an unconditional statement."""
    never_later: str | None = None
    """A regular expression that the rest of that function must not match."""
    optional: bool = False
    instead_of: str | None = None
    """The name of an optional edit. This edit is made only if that one found no place."""
    shared: bool = False
    """Several patches have this edit, and only the first that applies makes it."""


@frozen
class Feature:
    """A feature of the driver. A source has it if the code in one of `files` contains `name`."""

    what: str
    name: str
    files: tuple[str, ...]


@frozen
class Patch:
    """A patch of the series. Ours have `edits`, and a patch from the user has a `diff`."""

    name: str
    title: str
    edits: tuple[Edit, ...] = ()
    marker: str = ""
    """Text that only a source with these edits contains."""
    diff: str = ""
    needs: tuple[str, ...] = ()
    """Options that the kernel must be configured with."""
    uses: tuple[str, ...] = ()
    """The C names that the edits need from the driver. A diff's names are read from its text."""
    only_with: Feature | None = None
    """What the patch repairs. A source without it does not need the patch."""


@frozen
class Recipe:
    """What to build. It does not depend on any one kernel."""

    patches: tuple[Patch, ...]
    strategy: Strategy = "auto"
    debug_info: bool = False
    source_hint: str | None = None
    """The source that the patches were first fitted to. Later builds also look there."""


@frozen
class BuildResult:
    """How a build ended. If `error` is set, there is no module."""

    strategy: Literal["full", "relink"] | None = None
    declined: str | None = None
    """Why `auto` did not relink."""
    proven: tuple[str, ...] = ()
    error: str | None = None
    hint: str = ""


RECIPE = Format("recipe", 1, Recipe, "Write it again with `rdna1fix build-module` or `install`.")
OUTCOME = Format("build-outcome", 1, BuildResult, "Read the build's log.")

"""Write the DKMS package: its config, the series, and all that builds it without us."""

from collections.abc import Mapping
from pathlib import Path

from rdna1fix import storage
from rdna1fix.dkms_templates.builder import ctext, locate, source
from rdna1fix.dkms_templates.builder.recipe import MODULE, RECIPE, RECIPE_FILE, Recipe
from rdna1fix.errors import BadInput
from rdna1fix.identity import DKMS_PACKAGE, MODULE_FILE, VERSION
from rdna1fix.kernel import templates
from rdna1fix.kernel.plan import Plan

#: `install`'s private copies of sources, each in a folder named for its kernel.
KEPT_SOURCES = Path("/", locate.KEPT_SOURCES)

_OURS = Path(__file__).parents[1]
#: What build.sh runs: the builder, and the foundation modules that it imports.
_LIBRARY = (
    *(f"{name}.py" for name in ("__init__", "codec", "errors", "identity", "runner", "storage")),
    *("text.py", "dkms_templates/__init__.py", "dkms_templates/amd-build.sh"),
    "dkms_templates/builder/*.py",
)
_PATCHES = "patches/[0-9][0-9][0-9][0-9]-*.patch"


def _rendered(template: str, recipe: Recipe) -> str:
    values = {
        "package": DKMS_PACKAGE,
        "version": VERSION,
        "built": MODULE.removesuffix(".ko"),
        "installed": MODULE_FILE,
        "strip": "no" if recipe.debug_info else "yes",
    }
    return templates.render(f"dkms_templates/{template}.j2", values)


def dkms_conf(plan: Plan) -> str:
    """The text of dkms.conf."""
    return _rendered("dkms.conf", plan.recipe)


def patch_files(plan: Plan) -> Mapping[str, str]:
    """Each patch that applies, as placed in this source, by its path in the package."""
    applying = [fit for fit in plan.fits if fit.diff]
    return {
        f"patches/{number:04}-{fit.name}.patch": f"Subject: {fit.patch.title}\n\n{fit.diff}"
        for number, fit in enumerate(applying, 1)
    }


def package_files(plan: Plan) -> Mapping[str, bytes]:
    """Every file of the package, by its path in it."""
    texts = {
        RECIPE_FILE: RECIPE.dumps(plan.recipe),
        **patch_files(plan),
        "build.sh": _rendered("build.sh", plan.recipe),
        "Makefile": "# DKMS before 3.1.8 runs `make clean`.\nclean:\n",
        "dkms.conf": dkms_conf(plan),
    }
    library = (path for pattern in _LIBRARY for path in sorted(_OURS.glob(pattern)))
    return {name: ctext.encode(text) for name, text in texts.items()} | {
        f"lib/rdna1fix/{path.relative_to(_OURS)}": path.read_bytes() for path in library
    }


def require_free(plan: Plan, folder: Path) -> None:
    """Refuse a folder where the package would overwrite what is not ours."""
    if (folder / RECIPE_FILE).is_file() and (folder / "lib/rdna1fix").is_dir():
        return
    for name in (*package_files(plan), MODULE):
        if (folder / name).exists():
            raise BadInput(
                f"{folder / name} exists, and rdna1fix did not write it.",
                "Give --output an empty folder.",
            )


def write_package(plan: Plan, folder: Path) -> None:
    """Write the package durably. Patches of the package that was there before go."""
    files = package_files(plan)
    if (folder / RECIPE_FILE).is_file():
        for path in folder.glob(_PATCHES):
            if f"patches/{path.name}" not in files and path.read_bytes().startswith(b"Subject: "):
                path.unlink()
    for name, content in files.items():
        storage.write_synced(folder / name, content, 0o755 if name == "build.sh" else 0o644)


def keep_source(plan: Plan, folder: Path) -> None:
    """Copy the plan's source to a new folder that only the caller can write."""
    assert plan.source is not None
    storage.make_dirs(folder)
    source.copy(plan.source, folder)

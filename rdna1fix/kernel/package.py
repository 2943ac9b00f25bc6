"""Write the DKMS package. It has dkms.conf, the patches, and the code that builds the module."""

from collections.abc import Mapping
from pathlib import Path

from rdna1fix import root_code, storage
from rdna1fix.builder import ctext, source
from rdna1fix.builder.recipe import MODULE, RECIPE, RECIPE_FILE, Recipe
from rdna1fix.errors import BadInput
from rdna1fix.identity import DKMS_PACKAGE, MODULE_FILE, VERSION
from rdna1fix.kernel import templates
from rdna1fix.kernel.plan import BuildPlan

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


def dkms_conf(plan: BuildPlan) -> str:
    """Return the text of dkms.conf."""
    return _rendered("dkms.conf", plan.recipe)


def patch_files(plan: BuildPlan) -> Mapping[str, str]:
    """Return the text of each patch as it applies to this source, by its path in the package."""
    applying = [fit for fit in plan.fits if fit.diff]
    return {
        f"patches/{number:04}-{fit.name}.patch": f"Subject: {fit.patch.title}\n\n{fit.diff}"
        for number, fit in enumerate(applying, 1)
    }


def package_files(plan: BuildPlan) -> Mapping[str, bytes]:
    """Return the content of each generated file, by its path in the package."""
    texts = {
        RECIPE_FILE: RECIPE.dumps(plan.recipe),
        **patch_files(plan),
        "build.sh": _rendered("build.sh", plan.recipe),
        "Makefile": "# DKMS before 3.1.8 runs `make clean`.\nclean:\n",
        "dkms.conf": dkms_conf(plan),
    }
    return {name: ctext.encode(text) for name, text in texts.items()}


def require_free(plan: BuildPlan, folder: Path) -> None:
    """Raise `BadInput` if the package would overwrite a file that rdna1fix did not write."""
    if (folder / RECIPE_FILE).is_file() and (folder / "lib/rdna1fix").is_dir():
        return
    for name in (*package_files(plan), MODULE, "lib/rdna1fix"):
        if (folder / name).exists():
            raise BadInput(
                f"{folder / name} exists, and rdna1fix did not write it.",
                "Give --output an empty folder.",
            )


def write_package(plan: BuildPlan, folder: Path) -> None:
    """Write the package and sync it to disk. Patches of an earlier package are removed."""
    files = package_files(plan)
    if (folder / RECIPE_FILE).is_file():
        for path in folder.glob(_PATCHES):
            if f"patches/{path.name}" not in files and path.read_bytes().startswith(b"Subject: "):
                path.unlink()
    root_code.copy(root_code.BUILDER, folder / "lib")
    for name, content in files.items():
        storage.write_synced(folder / name, content, 0o755 if name == "build.sh" else 0o644)


def keep_source(plan: BuildPlan, folder: Path) -> None:
    """Copy the plan's source to a private folder, for later builds."""
    assert plan.source is not None
    storage.make_dirs(folder)
    source.copy(plan.source, folder)

"""Define the commands `rdna1fix patches list` and `rdna1fix patches check`."""

from pathlib import Path

import click

from rdna1fix.cli import output
from rdna1fix.cli.options import json_option
from rdna1fix.cli.request import patch_option
from rdna1fix.kernel.fitting import fit_to_each
from rdna1fix.kernel.series import manifest
from rdna1fix.report.patches import fitting_json, fitting_view, manifest_json, manifest_view

_SOURCE = click.Path(path_type=Path, readable=False)


@click.group()
def patches() -> None:
    """Show the patch series, and whether it fits a kernel source.

    \b
    Examples:
      rdna1fix patches list
      rdna1fix patches check --source /usr/src/linux-source-*.tar.xz
    """


@patches.command("list")
@json_option
def list_patches(as_json: bool) -> None:
    """Show each patch's purpose, files, needs and evidence.

    \b
    Examples:
      rdna1fix patches list
    """
    output.report(as_json, manifest_json(manifest()), manifest_view(manifest()))


@patches.command()
@click.option(
    "--source",
    "sources",
    multiple=True,
    required=True,
    type=_SOURCE,
    metavar="PATH...",
    help="Kernel trees, tarballs of them, or amdgpu-dkms trees.",
)
@click.argument("more", nargs=-1, type=_SOURCE, metavar="")
@patch_option
@json_option
def check(
    sources: tuple[Path, ...], more: tuple[Path, ...], patches: tuple[Path, ...], as_json: bool
) -> int:
    """Show whether each patch fits each source. Nothing is compiled.

    \b
    Examples:
      rdna1fix patches check --source /usr/src/linux-source-*.tar.xz
      rdna1fix patches check --source ~/linux --patch mine.patch
    """
    with output.progress() as update:
        columns = fit_to_each([*sources, *more], patches, update)
    output.report(as_json, fitting_json(columns), fitting_view(columns))
    return 0 if all(column.ok for column in columns) else 1

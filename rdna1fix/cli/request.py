"""Define the options that say what to build. `build-module` and `install` share them."""

import os
from collections.abc import Callable
from pathlib import Path

import click

from rdna1fix.builder.recipe import Strategy
from rdna1fix.diagnosis.hardware import RDNA1_IDS
from rdna1fix.identity import PATCH_PARAMETERS
from rdna1fix.kernel.request import Request, device_ids
from rdna1fix.probes.collect import collect_hardware
from rdna1fix.probes.machine import Machine


def _hexadecimal(ctx: click.Context, param: click.Parameter, words: tuple[str, ...]) -> list[int]:
    try:
        return [int(word.removeprefix("1002:"), 16) for word in words]
    except ValueError:
        raise click.BadParameter("a PCI id is hexadecimal, such as 0x7340.") from None


patch_option = click.option(
    "--patch",
    "patches",
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Add your own amdgpu patch to the series. May be repeated.",
)


_REQUEST_OPTIONS = (
    click.option("--kernel", metavar="K", help="The kernel to build for (default: this one)."),
    click.option(
        "--source",
        type=click.Path(path_type=Path, readable=False),
        metavar="PATH",
        help="A kernel tree, a tarball of one, or an amdgpu-dkms tree (default: look for it).",
    ),
    click.option(
        "--fetch-source", is_flag=True, help="If the source is missing, download it to the cache."
    ),
    click.option(
        "--only",
        multiple=True,
        type=click.Choice(list(PATCH_PARAMETERS)),
        metavar="NAME",
        help=f"Only this patch of the series: {' or '.join(PATCH_PARAMETERS)}. May be repeated.",
    ),
    patch_option,
    click.option(
        "--strategy",
        type=click.Choice(["auto", "full", "relink"]),
        help="auto, the default, relinks the stock module where that is proven safe.",
    ),
    click.option(
        "--device-id",
        "more_ids",
        multiple=True,
        callback=_hexadecimal,
        metavar="ID",
        help="An RDNA1 PCI id to patch for, beside 0x731F and this machine's. May be repeated.",
    ),
    click.option("--debug-info", is_flag=True, help="Keep debug information (a full build)."),
    click.option(
        "--stock",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE",
        help="The distribution's amdgpu.ko to relink, if that kernel's is not installed.",
    ),
)


def request_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add these options to a command. This is a decorator."""
    for option in reversed(_REQUEST_OPTIONS):
        command = option(command)
    return command


def make_request(
    kernel: str | None,
    source: Path | None,
    fetch_source: bool,
    patches: tuple[Path, ...],
    strategy: Strategy,
    more_ids: list[int],
    debug_info: bool,
    stock: Path | None,
    machine: Machine | None = None,
    only: tuple[str, ...] = (),
) -> Request:
    """Turn the options into a request for a build, with this machine's RDNA1 ids added."""
    if source and fetch_source:
        raise click.UsageError("Give only one of --source and --fetch-source.")
    machine = machine or collect_hardware()
    seen = {device.device_id for device in machine.pci}
    seen |= {node.properties.get("device_id", 0) for node in machine.nodes}
    ids = device_ids([*more_ids, *(seen & RDNA1_IDS)])
    if kernel is None:
        kernel = machine.system.kernel or os.uname().release
    only = tuple(name for name in PATCH_PARAMETERS if name in only)
    return Request(
        kernel, source, fetch_source, patches, strategy, ids, debug_info, stock, only=only
    )

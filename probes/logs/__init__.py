"""Recognise the errors of ROCm, ollama, the kernel and DKMS in logs."""

from collections.abc import Sequence

from rdna1fix.probes.logs.events import Boot, LogEvent
from rdna1fix.probes.tree import Tree

__all__ = ["LogEvent", "read_files", "read_logs"]

_PCI = "/sys/bus/pci/devices"


def read_logs(tree: Tree, files: Sequence[str]) -> tuple[LogEvent, ...]:
    """What these logs show; and the kernel's messages, on a live machine with an AMD GPU."""
    return (*read_files(files), *(_of_kernel(tree) if tree.live and _has_amd_gpu(tree) else ()))


def read_files(files: Sequence[str]) -> tuple[LogEvent, ...]:
    """What these logs show. `-` is standard input, and one that cannot be used is `BadInput`."""
    return tuple(event for name in dict.fromkeys(files) for event in _of_file(name))


def _of_file(name: str) -> list[LogEvent]:
    from rdna1fix.probes.logs.scan import scan
    from rdna1fix.probes.logs.source import STDIN, read_log

    return scan(read_log(name), STDIN if name == "-" else name)


def _has_amd_gpu(tree: Tree) -> bool:
    return any(
        tree.word(f"{_PCI}/{slot}/vendor") == "0x1002"
        and (tree.word(f"{_PCI}/{slot}/class") or "").startswith(("0x03", "0x12"))
        for slot in tree.names(_PCI)
    )


def _of_kernel(tree: Tree) -> list[LogEvent]:
    from rdna1fix.probes.logs import kernel
    from rdna1fix.probes.logs.scan import scan

    boots: dict[Boot, str] = {"this": kernel.this_boot(), "last": kernel.last_boot()}
    if not boots["this"]:
        tree.note("the kernel's messages", "not-permitted")
    return [
        event
        for boot, text in boots.items()
        for event in scan([text.encode()], f"kernel messages, {boot} boot", boot)
    ]

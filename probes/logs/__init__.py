"""Recognise the errors of ROCm, ollama, the kernel and DKMS in logs."""

from collections.abc import Sequence

from rdna1fix.probes.logs.events import LogEvent
from rdna1fix.probes.tree import Tree

__all__ = ["LogEvent", "read_logs"]


def read_logs(tree: Tree, files: Sequence[str]) -> tuple[LogEvent, ...]:
    """What these logs show."""
    return ()

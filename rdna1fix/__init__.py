"""Get a PyTorch program or an LLM running on an AMD RDNA1 card.

The public interface is `collect`, `diagnose`, `Rdna1fixError` and what they return, as
docs/reference.md describes it. Every submodule is private.

    report = rdna1fix.diagnose(rdna1fix.collect())
"""

import importlib
from typing import TYPE_CHECKING

from rdna1fix.errors import Rdna1fixError
from rdna1fix.identity import VERSION as __version__

if TYPE_CHECKING:
    from rdna1fix.diagnosis.engine import diagnose
    from rdna1fix.probes.collect import collect

__all__ = ["Rdna1fixError", "__version__", "collect", "diagnose"]

_HOMES = {"collect": "rdna1fix.probes.collect", "diagnose": "rdna1fix.diagnosis.engine"}


def __getattr__(name: str) -> object:
    """Import on first use, so that each command pays only for what it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module 'rdna1fix' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)

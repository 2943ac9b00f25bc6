"""Read the data files that ship with the package."""

import sys
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PACKAGE = Path(__file__).parent


def read_toml(relative: str) -> dict[str, Any]:
    """Read a TOML file, given its path below the package."""
    return tomllib.loads((PACKAGE / relative).read_text(encoding="utf-8"))

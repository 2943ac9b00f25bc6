"""Render the templates. Their output is C and shell, so every value is allow-listed."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rdna1fix.errors import BadInput
from rdna1fix.resources import PACKAGE

if TYPE_CHECKING:
    import jinja2

Values = Mapping[str, str | Sequence[str]]

# Quoting would not do: DKMS 3.0 writes values back between double quotes and sources them again.
_HARMLESS = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}")


def _load(path: str, values: Values, /, **constants: object) -> "jinja2.Template":
    import jinja2

    for name, value in values.items():
        for word in [value] if isinstance(value, str) else value:
            if not _HARMLESS.fullmatch(word):
                raise BadInput(
                    f"{word!r} cannot be the {name} in {path}.",
                    "Use letters, digits and _ . + - only.",
                )
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    return environment.from_string((PACKAGE / path).read_text(encoding="utf-8"), constants)


def render(path: str, values: Values, /, **constants: object) -> str:
    """Render a whole template, given its path below the package.

    `values` are checked. `constants` come from our own code and are not checked.
    """
    return _load(path, values, **constants).render(values)


def render_blocks(path: str, values: Values) -> dict[str, str]:
    """Render each block of a template on its own, and return the texts by block name."""
    template = _load(path, values)
    context = template.new_context(dict(values))
    return {name: "".join(block(context)) for name, block in template.blocks.items()}

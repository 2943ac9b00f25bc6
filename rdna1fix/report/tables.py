"""Lay a table out for a terminal, with rich."""

import io

import rich.table
from rich.console import Console
from rich.text import Text

from rdna1fix.report.layout import STRONG, Table
from rdna1fix.report.terminal import harmless


def render_table(table: Table, width: int, colour: bool) -> list[str]:
    """Return the table's lines for a terminal of this width."""
    grid = rich.table.Table(box=None, pad_edge=False, header_style=STRONG)
    for header in table.headers:
        grid.add_column(Text.assemble(*harmless(header)), overflow="fold")
    for row in table.rows:
        grid.add_row(*(Text.assemble(*harmless(cell)) for cell in row))
    file = io.StringIO()
    Console(file=file, width=width, color_system="standard" if colour else None).print(grid)
    return file.getvalue().splitlines()

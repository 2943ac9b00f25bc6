"""The terminal view of the routes."""

from collections.abc import Sequence
from dataclasses import replace

from rdna1fix.diagnosis.routes import Route
from rdna1fix.report.layout import QUIET, STRONG, Block, Paragraph, commands, words


def record_view(route: Route) -> Block:
    """What a route costs, and what speaks for it."""
    return [
        Paragraph(route.cost, 3, words("Cost: ", QUIET)),
        Paragraph(route.evidence, 3, words("Evidence: ", QUIET)),
    ]


def _in_full(route: Route) -> Block:
    block = [*record_view(route), *commands(route.commands, 5)]
    for variant in route.variants:
        block += [Paragraph(f"{variant.title}. {variant.evidence}", 3, words("Or: ", QUIET))]
        block += commands(variant.commands, 5)
    return block


def routes_view(routes: Sequence[Route], verbose: bool, needed: bool) -> Block:
    """A line for each route. The best is spelt out if one is `needed`, and all with `verbose`."""
    block: Block = [Paragraph(words("Ways out, best record first", STRONG))]
    for number, route in enumerate(routes, 1):
        name = words(f"{route.id}: ", STRONG) + words(route.title)
        heading = Paragraph(name, label=words(f"{number}. "))
        block += ["", heading, *_in_full(route)] if verbose else [heading]
        if needed and number == 1 and not verbose:
            block += _in_full(replace(route, variants=()))
    return block

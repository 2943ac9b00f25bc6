"""What the comparison needs of a program that runs models."""

from collections.abc import Callable
from typing import Protocol

from rdna1fix.errors import BadInput
from rdna1fix.llm.prompts import PROMPTS
from rdna1fix.llm.results import Reply, ServerTurn
from rdna1fix.progress import User


class NoModel(BadInput):
    """There is no model on this machine that the program could be checked with."""


class Engine(Protocol):
    """A program with one of its models, ready to be run on the card or on the CPU."""

    program: str
    model: str
    model_bytes: int
    """How much RAM the model needs, as far as that is known by now."""

    def make_room(self) -> None:
        """Free the memory that the program holds from earlier work."""

    def take_turn(self, on_card: bool) -> ServerTurn:
        """Load the model and ask all prompts. Ask none if it is to be on the card and is not."""


def ask_all(ask: Callable[[str], Reply], on_card: bool, user: User) -> tuple[Reply, ...]:
    """Ask each prompt in turn, and show the progress."""
    what = "Asking on the card" if on_card else "Asking on the CPU"
    replies: list[Reply] = []
    with user.progress() as update:
        for prompt in PROMPTS:
            update(what, len(replies), len(PROMPTS))
            replies.append(ask(prompt))
    return tuple(replies)

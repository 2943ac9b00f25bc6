"""What a server answered on the card and on the CPU, and what follows from it."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal

from rdna1fix.frozen import frozen

Agreement = Literal["pass", "inconclusive", "wrong"]
LlmStatus = Literal["pass", "inconclusive", "wrong", "error", "program-failed", "not-on-card"]


@frozen
class Prediction:
    """One place in a text: the token that was chosen, and the probabilities of the likeliest."""

    chosen: str
    probabilities: Mapping[str, float]


def prediction(chosen: str, logprobs: Iterable[tuple[str, float | None]]) -> Prediction:
    """Make a `Prediction` from logarithms. A server writes NaN as null, which is left out."""
    probabilities: dict[str, float] = {}
    for token, logprob in logprobs:
        if logprob is not None and not math.isnan(logprob):
            probabilities[token] = probabilities.get(token, 0.0) + math.exp(min(logprob, 0.0))
    return Prediction(chosen, probabilities)


@frozen
class Reply:
    """The answer to one prompt. The speeds are in tokens a second, by the server's own clock."""

    predictions: tuple[Prediction, ...]
    prompt_speed: float | None = None
    writing_speed: float | None = None


@frozen
class ModelPlacement:
    """Where a server has put the model. `gpus` names the GPUs that hold a part of it."""

    bytes_on_card: int = 0
    bytes_in_all: int = 0
    gpus: tuple[str, ...] = ()
    layers: tuple[int, int] | None = None
    """How many are on a GPU, and how many there are. ollama does not say."""

    @property
    def share(self) -> float:
        """The part of the model's bytes that is on the card, from 0 to 1."""
        return self.bytes_on_card / max(self.bytes_in_all, 1)


@frozen
class ServerTurn:
    """One server's work, on the card or on the CPU. `failure` says why it ended early."""

    placement: ModelPlacement = ModelPlacement()
    replies: tuple[Reply, ...] = ()
    failure: str = ""


@frozen
class ComparedPart:
    """One kind of work. A difference is the share of the probability that went to other tokens."""

    name: str
    status: Agreement
    places: int
    mean_difference: float | None
    largest_difference: float | None


@frozen
class TokenSpeeds:
    """Tokens a second, in reading a long prompt and in writing."""

    prompt: float | None = None
    writing: float | None = None


@frozen
class LlmComparison:
    """The whole result. `reason` says why there is no pass, if the parts do not."""

    program: str
    model: str
    status: LlmStatus
    placement: ModelPlacement
    reason: str = ""
    parts: tuple[ComparedPart, ...] = ()
    card_speeds: TokenSpeeds = TokenSpeeds()
    cpu_speeds: TokenSpeeds = TokenSpeeds()
    notes: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        gpus = " and ".join(self.placement.gpus) or "the card"
        return _VERDICTS[self.status].format(program=self.program, model=self.model, gpus=gpus)


_VERDICTS = {
    "pass": "{model} is right on {gpus}: it agrees with the CPU.",
    "inconclusive": "The comparison of {model} on {gpus} with the CPU is inconclusive.",
    "wrong": "{model} is wrong on {gpus}: it does not agree with the CPU.",
    "error": "{program} fails with {model} on {gpus}, and works on the CPU.",
    "program-failed": "{program} fails with {model} on the CPU too, so the card was not judged.",
    "not-on-card": "{program} put no layer of {model} on the card, so nothing was compared.",
}

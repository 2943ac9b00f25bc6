"""Predict what ollama's service will do under the variables of its unit."""

from collections.abc import Iterator
from dataclasses import replace

from rdna1fix.diagnosis.finding import Finding
from rdna1fix.diagnosis.meanings import FIX_OLLAMA
from rdna1fix.diagnosis.rules import cards, override
from rdna1fix.diagnosis.situation import Situation, assess
from rdna1fix.probes.facts import Environment
from rdna1fix.probes.software.stack import Stack


def under_its_unit(situation: Situation) -> Iterator[Finding]:
    """Report the overrides and visibility variables in ollama's unit that harm the card."""
    if not (service := situation.machine.ollama) or not situation.rdna1:
        return
    environment = Environment(service.variables, service.settings)
    then = assess(replace(situation.machine, environment=environment, stack=Stack(), devices=()))
    for rule in (
        override.isa_mismatch,
        override.override_invalid,
        override.override_unknown_target,
        cards.gpu_hidden,
    ):
        for finding in rule(then):
            yield replace(
                finding,
                summary=f"In ollama's service: {finding.summary}",
                advice="ollama can use the card by Vulkan, without ROCm.",
                commands=(FIX_OLLAMA,),
            )

"""Find the cheapest detour for each bad operator, by running the program until it is clean."""

from collections.abc import Mapping
from dataclasses import replace

from rdna1fix.check.checking import Checked, Subject, check_once
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import DETOURS
from rdna1fix.progress import Audience
from rdna1fix.smoke.profiles import Profile

#: The cheapest first.
WAYS = {
    "vendor-off": "PyTorch's own kernel, without MIOpen",
    "other-attention": "another attention back end",
    "decomposition": "simpler operators",
    "fp32": "fp32",
    "cpu": "the CPU",
    "float64": "float64",
}


@frozen
class Repair:
    """`first` has the first bad call of each operator, and `stuck` those that no detour helps."""

    profile: Profile
    last: Checked
    first: Checked
    stuck: tuple[str, ...] = ()


def detours_of(profile: Profile) -> dict[str, str]:
    words = profile.setup.variables.get(DETOURS, "").split()[1:]
    return dict(word.partition("=")[::2] for word in words)


def with_detours(subject: Subject, detours: Mapping[str, str]) -> Subject:
    setup = subject.profile.setup
    variables = {name: value for name, value in setup.variables.items() if name != DETOURS}
    if detours:
        variables[DETOURS] = " ".join([subject.kind, *(f"{n}={by}" for n, by in detours.items())])
    setup = replace(setup, variables=variables, unset=tuple(n for n in setup.unset if n != DETOURS))
    torch = subject.torch if detours else ""
    return replace(subject, profile=replace(subject.profile, setup=setup, detours_for=torch))


def _next(now: str | None, choices: tuple[str, ...]) -> str | None:
    ways = list(WAYS)
    later = ways[ways.index(now) + 1 :] if now in ways else ways
    return next((way for way in later if way in choices), None)


def repair(subject: Subject, user: Audience, first: Checked | None = None) -> Repair:
    """Detours that were found for another PyTorch are found anew. Nothing is saved."""
    is_stale = subject.profile.detours_for != subject.torch
    detours = {} if is_stale else detours_of(subject.profile)
    subject = with_detours(subject, detours)
    last = first or check_once(subject, user, until_bad=True)
    found = dict(last.bad)
    while last.bad and not last.card_lost and not (last.run and last.run.stopped == "ctrl-c"):
        steps = {
            name: _next(detours.get(name), calls[0].choices) for name, calls in last.bad.items()
        }
        if not any(steps.values()):
            break
        for name, way in steps.items():
            if way:
                detours[name] = way
                user.note(f"starting it again, with {name} by {WAYS[way]}", "rdna1fix: ")
        subject = with_detours(subject, detours)
        last = check_once(subject, user, until_bad=True)
        found = last.bad | found
    history = Checked(tuple(call for calls in found.values() for call in calls), None)
    return Repair(subject.profile, last, history, tuple(last.bad))

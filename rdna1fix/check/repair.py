"""Find the cheapest detour for each bad operator, by running the program until it is clean."""

from collections.abc import Mapping
from dataclasses import replace

from rdna1fix.check.calls import Call
from rdna1fix.check.checking import Subject, check_once
from rdna1fix.check.result import Checked
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import DETOURS
from rdna1fix.profiles.saved import Profile
from rdna1fix.progress import Audience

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
    """`first` has the calls that needed a detour, and `stuck` the operators that none helps."""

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


def _in_need(checked: Checked) -> dict[str, list[Call]]:
    return checked.overflowing("inside") | checked.bad


def _next(now: str | None, call: Call) -> str | None:
    """The cheapest detour that has not been tried. Against an overflow, only fp32 helps."""
    ways = list(WAYS)
    later = ways[ways.index(now) + 1 :] if now in ways else ways
    useful = call.choices if call.is_bad else {"fp32"} & set(call.choices)
    return next((way for way in later if way in useful), None)


def repair(subject: Subject, user: Audience, first: Checked | None = None) -> Repair:
    """Detours that were found for another PyTorch are found anew. Nothing is saved."""
    is_stale = subject.profile.detours_for != subject.torch
    detours = {} if is_stale else detours_of(subject.profile)
    subject = with_detours(subject, detours)
    last = first or check_once(subject, user, until_bad=True)
    found = _in_need(last)
    while not last.card_lost and not (last.run and last.run.stopped == "ctrl-c"):
        ways = {name: _next(detours.get(name), calls[0]) for name, calls in _in_need(last).items()}
        if not any(ways.values()):
            break
        for name, way in ways.items():
            if way:
                detours[name] = way
                user.note(f"starting it again, with {name} by {WAYS[way]}", "rdna1fix: ")
        subject = with_detours(subject, detours)
        last = check_once(subject, user, until_bad=True)
        found = _in_need(last) | found
    history = Checked(tuple(call for calls in found.values() for call in calls), None)
    return Repair(subject.profile, last, history, tuple(_in_need(last)))

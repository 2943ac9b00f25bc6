"""Find the cheapest detour for each bad operator, by running the program until it is clean."""

from collections.abc import Mapping
from dataclasses import replace

from rdna1fix.check.calls import Call
from rdna1fix.check.checking import ProgramUnderTest, check_once
from rdna1fix.check.result import CheckResult
from rdna1fix.frozen import frozen
from rdna1fix.probes.settings.variables import DETOURS
from rdna1fix.profiles.saved import Profile
from rdna1fix.progress import WatchingUser

#: The words for each detour in a message. The cheapest detour comes first.
DETOUR_WORDS = {
    "vendor-off": "PyTorch's own kernel, without MIOpen",
    "other-attention": "another attention back end",
    "decomposition": "simpler operators",
    "fp32": "fp32",
    "cpu": "the CPU",
    "float64": "float64",
}


@frozen
class Repair:
    """The result of a search for detours.

    `last` is the last run. `first` has the calls that needed a detour. `stuck` names the operators
    that no detour helps.
    """

    profile: Profile
    last: CheckResult
    first: CheckResult
    stuck: tuple[str, ...] = ()


def detours_of(profile: Profile) -> dict[str, str]:
    """Return a profile's detours, by the name of the operator."""
    detours = {}
    for word in profile.setup.variables.get(DETOURS, "").split()[1:]:  # the first is the device
        name, _, detour = word.partition("=")
        detours[name] = detour
    return detours


def with_detours(tested: ProgramUnderTest, detours: Mapping[str, str]) -> ProgramUnderTest:
    """Return the same program, with these detours in place of those in its profile."""
    setup = tested.profile.setup
    variables = {name: value for name, value in setup.variables.items() if name != DETOURS}
    torch = ""
    if detours:
        words = [f"{name}={detour}" for name, detour in detours.items()]
        variables[DETOURS] = " ".join([tested.kind, *words])
        torch = tested.torch
    unset = tuple(name for name in setup.unset if name != DETOURS)
    setup = replace(setup, variables=variables, unset=unset)
    return replace(tested, profile=replace(tested.profile, setup=setup, detours_for=torch))


def _calls_to_repair(checked: CheckResult) -> dict[str, list[Call]]:
    return checked.overflowing("inside") | checked.bad


def _next_detour(current: str | None, call: Call) -> str | None:
    """Return the cheapest detour that has not been tried. Only fp32 helps against an overflow."""
    untried = list(DETOUR_WORDS)
    if current in untried:
        untried = untried[untried.index(current) + 1 :]
    for detour in untried:
        if detour in call.choices and (call.is_bad or detour == "fp32"):
            return detour
    return None


def repair(
    tested: ProgramUnderTest, user: WatchingUser, first: CheckResult | None = None
) -> Repair:
    """Run the program again and again, each time with the next detour for each bad operator.

    `first` is a run that has been made already. Detours that were found for another PyTorch are
    searched for again. The caller saves the result.
    """
    is_stale = tested.profile.detours_for != tested.torch
    detours = {} if is_stale else detours_of(tested.profile)
    tested = with_detours(tested, detours)
    last = first or check_once(tested, user, until_bad=True)
    found = _calls_to_repair(last)
    while not last.card_lost and not (last.run and last.run.stopped == "ctrl-c"):
        new_detours = {}
        for name, calls in _calls_to_repair(last).items():
            if detour := _next_detour(detours.get(name), calls[0]):
                new_detours[name] = detour
                user.note(f"starting it again, with {name} by {DETOUR_WORDS[detour]}", "rdna1fix: ")
        if not new_detours:
            break
        detours.update(new_detours)
        tested = with_detours(tested, detours)
        last = check_once(tested, user, until_bad=True)
        found = _calls_to_repair(last) | found
    history = CheckResult(tuple(call for calls in found.values() for call in calls), None)
    return Repair(tested.profile, last, history, tuple(_calls_to_repair(last)))

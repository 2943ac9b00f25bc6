"""Show the search for MIOpen settings that work."""

from rdna1fix.checks import Check
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import MIOPEN_CACHE, MIOPEN_DB
from rdna1fix.report.layout import (
    BAD,
    GOOD,
    QUIET,
    STRONG,
    WARN,
    Block,
    Paragraph,
    Table,
    Verbatim,
    Words,
    commands,
    offer,
    styled,
    words,
)
from rdna1fix.report.profile import profile_json, usage_view
from rdna1fix.report.smoke import failure_view, milliseconds, smoke_json
from rdna1fix.smoke.rocm_advice import fallback_command
from rdna1fix.smoke.search import Search, SettingsTest


def _status(test: SettingsTest) -> str:
    if test.barred:
        return "froze"
    if test.report is None:
        return "skipped"
    if test.report.failure:
        return test.report.failure.status
    return "pass"


def _result(test: SettingsTest) -> Words:
    if test.barred and test.plan.freeze:
        return words(f"the machine went down in {test.plan.freeze.mark.case}", BAD)
    if test.report is None:
        return words("not tried", QUIET)
    earlier = ""
    if test.recalled:
        earlier = " (earlier run)"
    if failure := test.report.failure:
        return words(failure.outcome + earlier, BAD)
    return words("right" + earlier, GOOD)


def _speed(test: SettingsTest) -> float | None:
    if test.report and test.passed:
        return test.report.miopen_ms
    return None


def _row(test: SettingsTest) -> list[str | Words]:
    speed = _speed(test)
    return [test.miopen.name, _result(test), "" if speed is None else milliseconds(speed)]


def _obstacle_view(obstacle: Check, style: str) -> Block:
    return [
        styled(obstacle.text, style),
        *offer(obstacle.remedies[0].text, *obstacle.remedies[0].commands),
    ]


def _dead_end(search: Search) -> Block:
    """Offer a lower --need if some settings met it, and offer the other routes."""
    reports = [test.report for test in search.tests if test.report]
    met = {one.name for report in reports for one in report.capabilities if one.works}
    rocm = search.tests[0].plan.setup.rocm
    block: Block = []
    if lesser := next((need for need in ("training", "inference") if need in met), None):
        again = fallback_command(rocm, lesser) if rocm else f"rdna1fix fallback --need {lesser}"
        block += offer(f"If fp32 {lesser} is enough for you:", again)
    if rocm:
        return [*block, "Another release of ROCm may do better. Name its folder with --rocm."]
    return [*block, "To try the other routes:", *commands(["rdna1fix fix"])]


def search_view(search: Search, profile: Profile | None) -> Block:
    """Show the result of each set of settings, and what was saved."""
    reports = [test.report for test in search.tests if test.report]
    if search.obstacle and not reports:
        return _obstacle_view(search.obstacle, BAD)
    if profile:
        about = ""
        if search.best:
            about = search.best.miopen.about
        saved = f"the profile {profile.setup.name} ({about}): {profile.summary}."
        verdict = words("Saved ", GOOD) + words(saved, STRONG)
    else:
        verdict = words("No profile passed. ", BAD) + words("Nothing was saved.", STRONG)
    grid = Table(("Profile", "Result", "Time, ms"), list(map(_row, search.tests)))
    block: Block = [Paragraph(verdict), "", grid, ""]
    failure = None
    if reports:
        failure = reports[-1].failure
    if failure and (search.obstacle or not profile):
        block += [*failure_view(failure), ""]
    if any(test.barred for test in search.tests):
        block += ["--retry also runs those that took the machine down.", ""]
    if search.obstacle:
        block += _obstacle_view(search.obstacle, WARN if profile else BAD)
    if profile:
        return block + usage_view(profile)
    if search.obstacle:
        return block
    return block + _dead_end(search)


def _planned(number: int, test: SettingsTest) -> Block:
    miopen, setup = test.miopen, test.plan.setup
    title = words(miopen.name, STRONG) + words(f": {miopen.about}")
    block: Block = [Paragraph(title, label=words(f"{number}. "))]
    for name, value in setup.variables.items():
        if name not in (MIOPEN_DB, MIOPEN_CACHE):
            block.append(Verbatim(f"{name}={value}", indent=5))
    if not setup.miopen:
        block.append(Verbatim("torch.backends.cudnn.enabled = False, set at import", indent=5))
    if test.barred or test.recalled:
        block.append(Paragraph(_result(test), 5, words("Not run again: ")))
    return block


def plan_view(search: Search) -> Block:
    """Show the settings that a search would try."""
    setup = search.tests[0].plan.setup
    block: Block = [
        styled("Dry run. These profiles would be tried in turn:"),
        "",
        *(part for number, one in enumerate(search.tests, 1) for part in _planned(number, one)),
        "",
        f"Each runs in a fresh {setup.python} with its own MIOpen caches, and without:",
        *(Verbatim(name, indent=4) for name in setup.unset),
    ]
    if search.obstacle:
        return [*block, "", *_obstacle_view(search.obstacle, BAD)]
    return block


def _test_json(test: SettingsTest) -> dict[str, object]:
    setup = test.plan.setup
    return {
        "name": setup.name,
        "about": test.miopen.about,
        "set": dict(setup.variables),
        "unset": list(setup.unset),
        "miopen": setup.miopen,
        "status": _status(test),
        "passed": test.passed,
        "milliseconds": _speed(test),
        "recalled": test.recalled,
        "report": smoke_json(test.report) if test.report else None,
    }


def search_json(search: Search, profile: Profile | None) -> dict[str, object]:
    """Return the JSON of `fallback`."""
    obstacle = None
    if found := search.obstacle:
        obstacle = {"id": found.id, "message": found.text, "hint": found.hint}
    return {
        "passed": profile is not None,
        "saved": profile_json(profile) if profile else None,
        "obstacle": obstacle,
        "profiles": list(map(_test_json, search.tests)),
    }

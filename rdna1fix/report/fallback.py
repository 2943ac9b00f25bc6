"""Views of the search for a MIOpen profile."""

from rich.text import Text

from rdna1fix import codec
from rdna1fix.report.layout import (
    BAD,
    COMMAND,
    GOOD,
    QUIET,
    STRONG,
    WARN,
    Block,
    Paragraph,
    Verbatim,
    commands,
    table,
    words,
)
from rdna1fix.report.profile import profile_json, usage_view
from rdna1fix.report.smoke import failure_view, milliseconds, smoke_json
from rdna1fix.smoke.profiles import Profile
from rdna1fix.smoke.search import Obstacle, Search, Trial
from rdna1fix.smoke.setups import MIOPEN_CACHE, MIOPEN_DB


def _status(trial: Trial) -> str:
    if trial.barred:
        return "froze"
    if trial.report is None:
        return "skipped"
    return trial.report.failure.status if trial.report.failure else "pass"


def _result(trial: Trial) -> Text:
    if trial.barred and trial.plan.freeze:
        return words(f"the machine went down in {trial.plan.freeze.mark.case}", BAD)
    if trial.report is None:
        return words("not tried", QUIET)
    earlier = " (earlier run)" if trial.recalled else ""
    if failure := trial.report.failure:
        return words(failure.outcome + earlier, BAD)
    return words("right" + earlier, GOOD)


def _speed(trial: Trial) -> float | None:
    return trial.report.miopen_ms if trial.report and trial.passed else None


def _row(trial: Trial) -> list[str | Text]:
    speed = _speed(trial)
    return [trial.candidate.name, _result(trial), "" if speed is None else milliseconds(speed)]


def _obstacle_view(obstacle: Obstacle, style: str) -> Block:
    advice, *lines = obstacle.hint.splitlines()
    return [
        Paragraph(words(obstacle.message, style)),
        Paragraph(advice),
        *(Verbatim(line, COMMAND) for line in lines),
    ]


def _dead_end(search: Search) -> Block:
    """A lesser need, if some profile got through all of its cases; else the other routes."""
    reports = [trial.report for trial in search.trials if trial.report]
    met = {one.name for report in reports for one in report.capabilities if one.works}
    block: Block = []
    if lesser := next((need for need in ("training", "inference") if need in met), None):
        block += [
            Paragraph(f"If fp32 {lesser} is enough for you:"),
            *commands([f"rdna1fix fallback --need {lesser}"]),
        ]
    return [*block, Paragraph("To try the other routes:"), *commands(["rdna1fix fix"])]


def search_view(search: Search, profile: Profile | None) -> Block:
    """The verdict, each profile's result and speed, and the next step."""
    reports = [trial.report for trial in search.trials if trial.report]
    if search.obstacle and not reports:
        return _obstacle_view(search.obstacle, BAD)
    if profile:
        about = search.best.candidate.about if search.best else ""
        saved = f"the profile {profile.setup.name} ({about}): {profile.summary}."
        verdict = words("Saved ", GOOD) + words(saved, STRONG)
    else:
        verdict = words("No profile passed. ", BAD) + words("Nothing was saved.", STRONG)
    grid = table("Profile", "Result", "Time, ms", rows=map(_row, search.trials))
    block: Block = [Paragraph(verdict), "", grid, ""]
    if reports and (failure := reports[-1].failure) and (search.obstacle or not profile):
        block += [*failure_view(failure), ""]
    if any(trial.barred for trial in search.trials):
        block += [Paragraph("--retry also runs those that took the machine down."), ""]
    if search.obstacle:
        block += _obstacle_view(search.obstacle, WARN if profile else BAD)
    if profile:
        return block + usage_view(profile)
    return block if search.obstacle else block + _dead_end(search)


def _planned(number: int, trial: Trial) -> Block:
    candidate, setup = trial.candidate, trial.plan.setup
    title = words(candidate.name, STRONG) + words(f": {candidate.about}")
    block: Block = [Paragraph(title, label=words(f"{number}. "))]
    for name, value in setup.variables.items():
        if name not in (MIOPEN_DB, MIOPEN_CACHE):
            block.append(Verbatim(f"{name}={value}", indent=5))
    if not setup.miopen:
        block.append(Verbatim("torch.backends.cudnn.enabled = False, set at import", indent=5))
    if trial.barred or trial.recalled:
        block.append(Paragraph(_result(trial), 5, words("Not run again: ")))
    return block


def plan_view(search: Search) -> Block:
    """What a search would try."""
    setup = search.trials[0].plan.setup
    block: Block = [
        Paragraph(words("Dry run. These profiles would be tried in turn:", STRONG)),
        "",
        *(part for number, one in enumerate(search.trials, 1) for part in _planned(number, one)),
        "",
        Paragraph(f"Each runs in a fresh {setup.python} with its own MIOpen caches, and without:"),
        *(Verbatim(name, indent=4) for name in setup.unset),
    ]
    return [*block, "", *_obstacle_view(search.obstacle, BAD)] if search.obstacle else block


def _trial_json(trial: Trial) -> dict[str, object]:
    setup = trial.plan.setup
    return {
        "name": setup.name,
        "about": trial.candidate.about,
        "set": dict(setup.variables),
        "unset": list(setup.unset),
        "miopen": setup.miopen,
        "status": _status(trial),
        "passed": trial.passed,
        "milliseconds": _speed(trial),
        "recalled": trial.recalled,
        "report": smoke_json(trial.report) if trial.report else None,
    }


def search_json(search: Search, profile: Profile | None) -> dict[str, object]:
    """What `fallback --json` prints, for a dry run too."""
    return {
        "passed": profile is not None,
        "saved": profile_json(profile) if profile else None,
        "obstacle": codec.to_json(search.obstacle),
        "profiles": list(map(_trial_json, search.trials)),
    }

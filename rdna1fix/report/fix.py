"""Show the plan of `fix`, each step, and the result."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rdna1fix import codec, runner
from rdna1fix.diagnosis import evidence, queues
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.routes import QUEUE_PATCH, VULKAN
from rdna1fix.fix.attempts import Attempt, FixResult
from rdna1fix.fix.edits import FileEdit
from rdna1fix.fix.packages import OldEnvironment
from rdna1fix.fix.plan import FixPlan
from rdna1fix.fix.projects import runs_in_its_own_environment
from rdna1fix.fix.steps import Step
from rdna1fix.probes.facts import Origin
from rdna1fix.probes.python.package_metadata import Distribution
from rdna1fix.probes.software.apps import Project
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.saved import Profile
from rdna1fix.report import markdown
from rdna1fix.report.diagnosis import record_view, verdict_view
from rdna1fix.report.layout import (
    BAD,
    GOOD,
    QUIET,
    STRONG,
    WARN,
    Block,
    Paragraph,
    Verbatim,
    commands,
    error_view,
    offer,
    styled,
    words,
)
from rdna1fix.report.profile import profile_json, usage_view
from rdna1fix.report.project import project_view, start_view

_STYLES = {"passed": GOOD, "failed": BAD, "froze": BAD, "waiting": WARN}
_PLAN_LEAD = "These are tried in turn, each with your consent, until the test passes:"
_WHY_EDITED = {
    "rename": "sets an override that harms the card",
    "block": "needs these lines, for the app to start fixed",
    "setting": "needs this setting, because fp16 is not proven right",
}
#: The command that does by hand what each method of a step does.
_COMMANDS = {
    "test": "smoke",
    "repair": "check --repair",
    "search": "fallback",
    "patch": "install --only {patch} --fetch-source",
}


def _actions(step: Step) -> list[str]:
    """Return the shell lines that would do this step by hand."""
    setup, build, venv = step.setup, step.build_to_make, step.own_venv
    making = []
    if build:
        making += [argv for argv in (build.make, build.renew_pip, build.install) if argv]
    if venv and step.installs and not venv.finished:
        making.append(venv.make)
    settings = [f"{name}={shlex.quote(value)}" for name, value in setup.variables.items()]
    test = " ".join([*settings, "rdna1fix", _COMMANDS[step.method].format(patch=step.patch)])
    test += f" --python {shlex.quote(setup.python)}"
    if step.method == "repair":
        test += " -- YOUR PROGRAM"
    if step.method == "patch":
        test = f"sudo {test}"
    return [*map(runner.pasteable, making), test]


def _heading(step: Step, number: int) -> Paragraph:
    when = ""
    if step.if_refused:
        when = ", only if a test shows that the kernel refuses the queue"
    title = words(step.title, STRONG) + words(f" ({step.route.id}){when}")
    return Paragraph(title, label=words(f"{number}. "))


def step_view(step: Step, number: int) -> Block:
    """Show one step, with its cost, its evidence and its commands."""
    block: Block = [_heading(step, number)]
    build = step.build_to_make
    if build or step.method != "test":
        block += record_view(step.route)
    if build and build.maker is None:
        needs = f"No {build.wheels.pythons} is here. If you install uv, it fetches one."
        block.append(Paragraph(words(needs, WARN), 3))
    return block + commands(_actions(step), 5, is_recipe=True)


def _package_name(package: Distribution) -> str:
    name = f"{package.name} {package.version}".strip()
    if package.editable:
        return f"{name} (editable)"
    return name


def packages_view(old: OldEnvironment) -> Block:
    """Show which of the owner's packages the program will still have, and which not."""
    if not (old.carry or old.left_behind):
        return []
    if old.is_copied:
        names = map(_package_name, old.carry)
        lead = f"A new venv gets copies of your packages from {old.prefix}, which is only read:"
        block: Block = [lead, Paragraph(words(", ".join(names) or "None.", QUIET), 2)]
    else:
        block = [f"The new PyTorch will use your packages in {old.prefix}. They stay in place."]
    by_reason: dict[str, list[str]] = {}
    for one in old.left_behind:
        by_reason.setdefault(one.reason, []).append(one.name)
    what = "Left behind" if old.is_copied else "Not used"
    block += [
        Paragraph(f"{what}, as {why}: {', '.join(which)}", 2) for why, which in by_reason.items()
    ]
    return [*block, ""]


def link_view(file: Path) -> Block:
    """Explain the link that would be added as this file."""
    return [
        "One small file in your environment lets you start your program as you always did:",
        Verbatim(str(file), indent=4),
        "It applies the fix whenever this Python imports PyTorch. Without it, use `rdna1fix run`.",
    ]


def outline_view(steps: Sequence[Step]) -> Block:
    """List the steps by their titles."""
    return [_PLAN_LEAD, *(_heading(step, number) for number, step in enumerate(steps, 1))]


def edit_view(edit: FileEdit) -> Block:
    """Show why a file is to be edited, and the diff."""
    styles = {"+": GOOD, "-": BAD}
    lines = (Verbatim(line, styles.get(line[:1], QUIET), 2) for line in edit.diff)
    return [f"{edit.path} {_WHY_EDITED[edit.kind]}:", *lines]


def locked_view(origins: Sequence[Origin]) -> Block:
    """Ask the owner to remove the overrides in files that `fix` cannot write."""
    block: Block = []
    for line in (origin.line for origin in origins):
        said = f"Line {line.number} of {line.path} sets an override that harms the card. Remove it:"
        block += [said, *commands([evidence.edit_command(line)]), ""]
    return block


def plan_view(plan: FixPlan, goal: Goal) -> Block:
    """Show all edits and steps in full, for a dry run."""
    block = [line for edit in plan.edits for line in (*edit_view(edit), "")]
    block.append(_PLAN_LEAD)
    for number, step in enumerate(plan.steps, 1):
        block += ["", *step_view(step, number)]
    if goal.program:
        block += ["", "A route has passed once this has run too:"]
        block += commands([runner.pasteable(goal.program.argv)])
    app = None
    if goal.project:
        app = goal.project.app
    if app and app.settings:
        block += ["", f"Then you are shown the lines that {app.name}'s {app.settings} needs."]
    return block


def attempt_view(attempt: Attempt) -> Paragraph:
    """Show the outcome of one step."""
    label = words(attempt.outcome.ljust(12), _STYLES.get(attempt.outcome, QUIET))
    return Paragraph(f"{attempt.title}. {attempt.detail}", 3, label)


def _dead_end(walk: FixResult, diagnosis: Diagnosis, report: Path | None) -> Block:
    untried = any(attempt.outcome in ("declined", "unavailable") for attempt in walk.attempts)
    verdict = "Nothing that was tried passed the test." if untried else "No route passed the test."
    block: Block = [styled(verdict, f"{STRONG} {BAD}")]
    block += [attempt_view(attempt) for attempt in walk.attempts]
    if any(attempt.queue_refused for attempt in walk.attempts):
        block += ["", *offer(queues.WAYS_LEFT, f"rdna1fix fix --route {QUEUE_PATCH}")]
    for route in (route for route in diagnosis.routes if route.id == VULKAN):
        block += ["", f"{route.title}:", *commands(route.commands)]
    said = "A bug report without personal details is ready to paste:"
    return [*block, "", said, Verbatim(str(report), indent=4)]


def _verdict(profile: Profile, project: Project | None, is_upgrade: bool) -> Block:
    """Say what has passed. The word "Fixed" is used only if the owner's program has run."""
    what = "Fixed" if profile.compared else "Conv2d is right on your card"
    if is_upgrade:
        what = f"Upgraded to PyTorch {profile.ground.torch}"
    block: Block = [styled(f"{what}: {profile.summary}.", f"{STRONG} {GOOD}")]
    if profile.compared:
        return [*block, profile.compared]
    if project and project.app:
        said = f"Only the smoke test ran: {project.app.name} was not started. To check it too:"
        command = runner.pasteable(["rdna1fix", "check", "--", *project.app.start])
        return [*block, *offer(said, f"cd {evidence.shell_path(project.folder)} && {command}")]
    if project or is_upgrade:
        said = "Only the smoke test ran. To check your program too:"
        return [*block, *offer(said, "rdna1fix check -- python your_program.py")]
    return block


def _fixed(walk: FixResult, profile: Profile, project: Project | None, is_upgrade: bool) -> Block:
    block = _verdict(profile, project, is_upgrade)
    for note in walk.notes:
        block += ["", note.text, *commands(note.commands)]
    if project:
        return [*block, *project_view(project, profile), *start_view(walk.start)]
    if runs_in_its_own_environment(profile):
        return [*block, "", f"Start your programs as you always did, with {profile.setup.python}."]
    if walk.notes:
        block.append("")
    return block + usage_view(profile)


def ending_view(
    walk: FixResult,
    diagnosis: Diagnosis,
    report: Path | None,
    command: str,
    is_upgrade: bool = False,
) -> Block:
    """Show how `fix` ended, and what to do next.

    `report` is the saved bug report, if any. `command` is the line that runs this `fix` again.
    """
    again, project = commands([command]), diagnosis.situation.machine.project
    if walk.stop:
        return error_view(walk.stop)
    if walk.profile:
        return _fixed(walk, walk.profile, project, is_upgrade)
    if is_upgrade and walk.ending in ("nothing-works", "declined"):
        said = "The newest PyTorch has not passed, so you keep the one that you have."
        return [styled(said, f"{STRONG} {BAD}"), *map(attempt_view, walk.attempts)]
    if walk.ending == "reboot" and all(one.outcome != "waiting" for one in walk.attempts):
        said = "The queue patch that runs now is not kept. Reboot, then run this to go on:"
        return [said, *again]
    if walk.ending == "reboot":
        said = (
            "The patch is not verified yet. Reboot if you have not, then run this again as "
            "yourself. If the machine hangs, switch it off and on to get the stock driver."
        )
        return [said, *again]
    if walk.ending == "card-lost":
        return [
            "The card no longer answers. Reboot, then run this to go on:",
            *again,
        ]
    if walk.ending == "declined":
        said = "No route was tried. To take one by hand:"
        return offer(said, "rdna1fix diagnose --verbose")
    return _dead_end(walk, diagnosis, report)


def bug_report(shareable: Diagnosis, tried: Sequence[str], log: Sequence[str]) -> str:
    """Return a bug report in Markdown. The caller must have removed personal details."""
    attempts = "\n".join(f"- {markdown.prose(line)}" for line in tried)
    indented = "\n".join(f"    {line}" for line in log)
    return (
        f"{markdown.diagnosis_markdown(shareable)}\n## What `rdna1fix fix` tried\n\n{attempts}\n"
        f"\n## The debug log\n\n{indented}\n"
    )


def attempt_line(attempt: Attempt) -> str:
    """Describe an attempt in one line, for a bug report."""
    return f"{attempt.title} ({attempt.route}): {attempt.outcome}. {attempt.detail}".strip()


def opening_view(diagnosis: Diagnosis, plan: FixPlan) -> Block:
    """Show what is wrong, and what a new PyTorch would mean for the owner's packages."""
    block: Block = [*verdict_view(diagnosis), "", *locked_view(plan.locked)]
    is_new = plan.saved is None or plan.is_upgrade
    if is_new:
        return block + packages_view(plan.old)
    return block


def plan_json(plan: FixPlan) -> dict[str, object]:
    """Return the JSON of `fix --dry-run`."""
    return {
        "steps": [
            {"id": step.id, "route": step.route.id, "title": step.title, "commands": _actions(step)}
            | {"only_if_queue_refused": step.if_refused}
            for step in plan.steps
        ],
        "edits": [{"path": str(edit.path), "diff": edit.diff} for edit in plan.edits],
        "carry": [{"name": one.name, "version": one.version} for one in plan.old.carry],
        "left_behind": codec.to_json(plan.old.left_behind),
    }


def result_json(walk: FixResult, report: Path | None) -> dict[str, object]:
    """Return the JSON of a finished `fix`."""
    route = stopped_by = None
    if walk.ending == "fixed" and walk.attempts:
        route = walk.attempts[-1].route
    if walk.stop:
        stopped_by = {"message": walk.stop.message, "hint": walk.stop.hint}
    return {
        "edited": list(map(str, walk.edited)),
        "passed": walk.ending == "fixed",
        "ending": walk.ending,
        "route": route,
        "start": walk.start or None,
        "notes": codec.to_json(walk.notes),
        "attempts": codec.to_json(walk.attempts),
        "profile": profile_json(walk.profile) if walk.profile else None,
        "stopped_by": stopped_by,
        "bug_report": str(report) if report else None,
    }

"""Show the result of building the kernel module, or of a dry run."""

from collections.abc import Iterable
from pathlib import Path

from rdna1fix import codec, runner
from rdna1fix.checks import Check
from rdna1fix.identity import FINE_GRAINED_VRAM, PATCH_PARAMETERS, QUEUE_SIZES
from rdna1fix.kernel import package
from rdna1fix.kernel.building import Built, DryRun
from rdna1fix.kernel.plan import BuildPlan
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
    check,
    checks_view,
    commands,
    styled,
)
from rdna1fix.report.patches import fit_json

_DIFF_STYLES = {"+++": STRONG, "---": STRONG, "@@": COMMAND, "+": GOOD, "-": BAD}
_CLAIMS = {
    FINE_GRAINED_VRAM: f"The patch {FINE_GRAINED_VRAM} is experimental, and off until "
    f"{PATCH_PARAMETERS[FINE_GRAINED_VRAM]}=1. It exposes a fine-grained VRAM pool; "
    "nothing shows that this stops a crash.",
    QUEUE_SIZES: f"The patch {QUEUE_SIZES} lets ROCm 7.14 and later make a queue on RDNA1. It is "
    "proven against the runtime's and the kernel's code, not on a card.",
}


def _claims(plan: BuildPlan) -> str:
    claims = [_CLAIMS[name] for name in plan.patch_names]
    return " ".join([*claims, "`rdna1fix diagnose` ranks the routes."])


def _diff_style(line: str) -> str:
    for mark, style in _DIFF_STYLES.items():
        if line.startswith(mark):
            return style
    return ""


def _diff_lines(diff: str) -> Block:
    return [Verbatim(line, _diff_style(line)) for line in diff.removesuffix("\n").split("\n")]


def patch_view(plan: BuildPlan) -> Block:
    """Show each patch as a diff. If a patch has no place in a source, show the lines it adds."""
    block: Block = []
    for name, text in package.patch_files(plan).items():
        block += [styled(name), *_diff_lines(text), ""]
    placed = {fit.name for fit in plan.fits if fit.state != "conflicts"}
    for patch in plan.recipe.patches:
        if patch.name in placed:
            continue
        block.append(styled(f"{patch.name}, not placed in a source"))
        if patch.diff:
            block += _diff_lines(patch.diff.replace("\r\n", "\n"))
        for edit in patch.edits:
            if not edit.shared:
                where = f"{edit.file}, in {edit.inside}()" if edit.inside else edit.file
                added = "".join(f"+{line}\n" for line in edit.text.splitlines())
                block += _diff_lines(f"@@ {where} @@\n{added}")
        block.append("")
    return block


def _verdict(plan: BuildPlan, dry: DryRun) -> Paragraph:
    text, style = {
        0: ("the patch fits", GOOD),
        1: ("this cannot be built", BAD),
        3: ("there is no matching source to fit the patch to", WARN),
    }[dry.exit_code]
    subject = "a made-up machine with kernel" if plan.is_example else "kernel"
    return styled(f"Dry run for {subject} {plan.kernel.release}: {text}.", style)


def dry_run_view(plan: BuildPlan, dry: DryRun, folder: Path | None) -> Block:
    """Show the verdict, the patches, dkms.conf, the commands and the next step."""
    checks = plan.conditions + dry.results
    block: Block = [_verdict(plan, dry), *checks_view(one for one in checks if not one.ok), ""]
    block += [styled(_claims(plan), QUIET), ""]
    block += [*patch_view(plan), styled("dkms.conf")]
    block += [Verbatim(line) for line in package.dkms_conf(plan).splitlines()]
    block += ["", styled(f"Commands ({dry.strategy}; WORK is a scratch folder)")]
    block += commands((runner.pasteable(command) for command in dry.commands), 2)
    if dry.strategy == "relink":
        block.append(Paragraph("The first make is patched; the others are for the proof.", 2))
    block += ["", styled("Preconditions that are met"), *checks_view(c for c in checks if c.ok)]
    written = f"The DKMS package is in {folder}. Nothing else" if folder else "Nothing"
    block += ["", f"{written} was changed."]
    if plan.is_example:
        return [*block, "Next, for this machine:", *commands(["rdna1fix build-module --dry-run"])]
    if dry.exit_code or plan.problem:
        return [*block, 'Next: repair what is marked "no" at the top, and run this again.']
    again = runner.pasteable(["rdna1fix", "build-module", *plan.request.arguments()])
    return [*block, "Next, build it:", *commands([again])]


def built_view(built: Built, plan: BuildPlan, install: str) -> Block:
    """Show what was built and how. `install` is the command that would install it."""
    outcome = built.outcome
    how = "by relinking the stock module" if outcome.strategy == "relink" else "in full"
    block: Block = [styled(f"Built amdgpu for {plan.kernel.release}, {how}.", GOOD)]
    block.append(check(True, f"Patches: {', '.join(fit.name for fit in plan.fits if fit.diff)}."))
    needless = (fit for fit in plan.fits if fit.state == "not-needed")
    block += [check(None, f"The source does not need {f.name}: {f.detail}.") for f in needless]
    if outcome.declined:
        block.append(check(None, f"Not relinked, because {outcome.declined}."))
    block += [check(True, f"{line[0].upper()}{line[1:]}.") for line in outcome.proven]
    return [
        *block,
        "",
        Verbatim(f"Module: {built.module}"),
        Verbatim(f"Log:    {built.log}"),
        "",
        f"Nothing was installed. {_claims(plan)} To try it for one guarded boot:",
        *commands([install]),
    ]


def _checks_json(checks: Iterable[Check]) -> list[dict[str, object]]:
    return [codec.to_json(one) | {"remedy": one.hint} for one in checks]


def _plan_json(plan: BuildPlan) -> dict[str, object]:
    source = None
    if plan.source:
        source = {"path": str(plan.source.origin), "kind": plan.source.kind}
    return {
        "kernel": plan.kernel.release,
        "source": source,
        "device_ids": [f"{device_id:#06x}" for device_id in plan.request.device_ids],
        "patches": [fit_json(fit) | {"diff": fit.diff} for fit in plan.fits],
        "dkms_conf": package.dkms_conf(plan),
        "preconditions": _checks_json(plan.conditions),
    }


def dry_run_json(plan: BuildPlan, dry: DryRun, folder: Path | None) -> dict[str, object]:
    """Return the JSON of a dry run. `strategy` is the one that a build would start with."""
    return {
        "dry_run": True,
        "example": plan.is_example,
        "strategy": dry.strategy,
        **_plan_json(plan),
        "checks": _checks_json(dry.results),
        "commands": dry.commands,
        "output": str(folder) if folder else None,
    }


def built_json(plan: BuildPlan, built: Built) -> dict[str, object]:
    """Return the JSON of a finished build."""
    return {
        "dry_run": False,
        "strategy": built.outcome.strategy,
        "relink_declined": built.outcome.declined,
        "proven": built.outcome.proven,
        "module": str(built.module),
        "log": str(built.log),
        **_plan_json(plan),
    }

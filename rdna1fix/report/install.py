"""Show the plans and the results of `install` and `rollback`."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from rdna1fix import codec
from rdna1fix.checks import Check, Remedy
from rdna1fix.identity import FINE_GRAINED_VRAM, QUEUE_SIZES
from rdna1fix.install import apply, paths
from rdna1fix.install.plan import InstallPlan
from rdna1fix.install.records import Baseline, Tester
from rdna1fix.probes.settings.variables import FINE_GRAIN, relevant
from rdna1fix.report.layout import (
    BAD,
    GOOD,
    Block,
    Paragraph,
    Verbatim,
    checks_view,
    offer,
    styled,
    words,
)

_CAUTIONS = {
    FINE_GRAINED_VRAM: (
        f"The patch {FINE_GRAINED_VRAM} is experimental. It gives the card a fine-grained VRAM "
        "pool; no report shows that this stops a crash.",
        f"{FINE_GRAIN}=1 tries such a pool for one program, with no reboot.",
        "A PyTorch built for your card, with no override, has a better record. `rdna1fix fix` "
        "tries that first.",
    ),
    QUEUE_SIZES: (
        f"The patch {QUEUE_SIZES} is proven against the runtime's and the kernel's code, not on a "
        "card.",
        "A PyTorch on ROCm 7.13 or older does not need it. `rdna1fix fix` tries that first.",
    ),
}
_WAY_BACK = (
    "If anything goes wrong, hold the power button and start again: the stock driver is back."
)


def _numbered(lines: Iterable[str]) -> Block:
    return [Paragraph(line, 2, words(f"{n}. ")) for n, line in enumerate(lines, 1)]


def _cautions(plan: InstallPlan) -> list[str]:
    return [*(line for name in plan.build.patch_names for line in _CAUTIONS[name]), _WAY_BACK]


def step_texts(plan: InstallPlan) -> list[str]:
    """Return a sentence for each step of the install."""
    texts = [step.text for step in apply.steps(plan)]
    if not plan.replaces:
        return texts
    removal = "Remove the earlier install, for every kernel"
    if plan.previous and plan.installation:
        for name in plan.previous.series:
            if name not in plan.installation.series:
                removal += f", and {name} with it"
    return [removal, *texts]


def _test(tester: Tester, baseline: Baseline | None) -> Block:
    settings = [
        shlex.quote(f"{name}={value}") for name, value in relevant(tester.variables).items()
    ]
    before = baseline.detail if baseline else "Not known yet."
    software = f"the ROCm libraries in {tester.rocm}" if tester.rocm else tester.python
    return [
        styled("The test after the reboot"),
        Paragraph(f"As {tester.user}, with {software}, for {tester.need}.", 2),
        Paragraph(" ".join(settings) or "None for ROCm.", 2, words("Variables: ")),
        Paragraph(before, 2, words("On the stock driver: ")),
    ]


def plan_view(plan: InstallPlan) -> Block:
    """Show the guards, the steps, the test after the reboot, and the cautions."""
    unmet = sum(guard.ok is False for guard in plan.guards)
    if unmet:
        verb = "say" if unmet > 1 else "says"
        verdict = styled(f"Cannot install: {unmet} of {len(plan.guards)} guards {verb} no.", BAD)
    else:
        verdict = styled(f"Ready to install for {plan.request.kernel}.")
    worst_first = sorted(plan.guards, key=lambda guard: (False, None, True).index(guard.ok))
    block: Block = [
        verdict,
        *checks_view(worst_first),
        "",
        f"Patches: {', '.join(plan.build.patch_names)}.",
        "",
        styled("The plan"),
        *_numbered(step_texts(plan)),
    ]
    if plan.installation:
        block += ["", *_test(plan.installation.tester, plan.baseline)]
    block += ["", styled("Before you decide")]
    block += [Paragraph(caution, 2, words("- ")) for caution in _cautions(plan)]
    if unmet:
        block += [
            "",
            'Nothing was changed. Repair what is marked "no" at the top, and run it again.',
        ]
    return block


def _guard_json(guard: Check) -> dict[str, object]:
    first, *others = guard.remedies or [Remedy("")]
    remedies = {"remedy": first.text, "commands": first.commands}
    return {
        **codec.to_json(guard),
        **remedies,
        "otherwise": [(one.text, one.commands) for one in others],
    }


def install_json(plan: InstallPlan, outcome: str, baseline: Baseline | None) -> dict[str, object]:
    """Return the JSON of `install`."""
    return {
        "outcome": outcome,
        "kernel": plan.request.kernel,
        "guards": list(map(_guard_json, plan.guards)),
        "steps": step_texts(plan),
        "patches": plan.build.patch_names,
        "cautions": _cautions(plan),
        "test": codec.to_json(plan.installation.tester) if plan.installation else None,
        "baseline": baseline.result if baseline else None,
        "recovered": plan.recovered,
    }


def ending_view(ending: str, kernel: str, verify_command: str) -> Block:
    """Say how the install ended, and what to do next."""
    endings: dict[str, Block] = {
        "refused": [],
        "already-installed": [f"This very patch is installed for {kernel}; see `rdna1fix status`."],
        "updated": [
            "",
            "The scripts are now this release's. The module and its trial are unchanged.",
        ],
        "installed": [
            "",
            styled("Installed. The running driver is untouched until you reboot.", GOOD),
            *offer(
                f"The next boot of {kernel} is the one trial. In that boot, run:", verify_command
            ),
            f"or `sudo {paths.VERIFY_SCRIPT}`. Without a pass, the boot after it is stock.",
        ],
    }
    return endings.get(ending, ["", "Nothing was changed."])


def rollback_plan_view(paths: Sequence[Path], edits: Sequence[str]) -> Block:
    """Show the files that a rollback removes, and the edits that it undoes."""
    block: Block = []
    if paths:
        block += [styled("A rollback removes these, and restores the initramfs:")]
        block += [Verbatim(str(path), indent=2) for path in paths]
    if edits:
        block += [
            styled("A rollback undoes these edits of `fix`:"),
            *(Paragraph(e, 2) for e in edits),
        ]
    return block


def rolled_back_view(kernel_part: bool, edits: Sequence[str], ours_running: bool) -> Block:
    """Say what a rollback has done."""
    if not kernel_part and not edits:
        return [styled("Nothing to roll back: this system is in its stock state.")]
    block: Block = [styled("Rolled back.", GOOD), *(Paragraph(edit, 2) for edit in edits)]
    if kernel_part and ours_running:
        block.append("The patched module runs until you reboot.")
    return block

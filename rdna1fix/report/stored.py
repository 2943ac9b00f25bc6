"""Show the fixed projects, and what a rollback deletes."""

from collections.abc import Sequence

from rdna1fix import codec, text
from rdna1fix.fix.removal import MissingAfterwards, Removal
from rdna1fix.fix.stored import FixedProject, StoredThing
from rdna1fix.report.layout import QUIET, STRONG, WARN, Block, Paragraph, Verbatim, commands, styled

_LINKS = {
    "yes": "It is linked: start it as you always did.",
    "no": "It has no link: start it with `rdna1fix run`.",
    "lost": "Its link is lost. `rdna1fix fix --link` makes it again.",
}


def _lines(things: Sequence[StoredThing]) -> Block:
    """Show the size and purpose of each thing, with its path below."""
    block: Block = []
    for thing in things:
        block.append(Verbatim(f"{text.size(thing.size):>9}  {thing.what}", indent=2))
        block.append(Verbatim(str(thing.path), QUIET, indent=13))
    return block


def _project_view(project: FixedProject) -> Block:
    profile = project.profile
    lines = [
        f"PyTorch {project.torch}, by the route {profile.route}. {_LINKS[project.link]}",
        f"Proven on {profile.proven}: {profile.summary}.",
        profile.compared or "Only the smoke test ran.",
    ]
    if project.torch != profile.ground.torch:
        lines.append(f"That was with PyTorch {profile.ground.torch}. Run `rdna1fix fix` again.")
    if project.hidden:
        hidden = ", ".join(project.hidden)
        lines.append(f"These are hidden, because they were made for another PyTorch: {hidden}.")
    name = Verbatim(profile.project or "The default profile", STRONG)
    return [name, *(Paragraph(line, 2) for line in lines), *_lines(project.uses), ""]


def _total(projects: Sequence[FixedProject], unused: Sequence[StoredThing]) -> int:
    return sum(thing.size for thing in {*unused, *(one for p in projects for one in p.uses)})


def projects_view(projects: Sequence[FixedProject], unused: Sequence[StoredThing]) -> Block:
    """Show each fixed project, what no project uses, and the total size."""
    block = [line for project in projects for line in _project_view(project)]
    if unused:
        block += ["No project uses these:", *_lines(unused), ""]
    if total := _total(projects, unused):
        block += [f"In all, {text.size(total)}. Shared files count once.", ""]
    return block


def projects_json(
    projects: Sequence[FixedProject], unused: Sequence[StoredThing]
) -> dict[str, object]:
    """Return the keys of `status` that describe the projects."""
    return {
        "projects": codec.to_json(tuple(projects)),
        "unused": codec.to_json(tuple(unused)),
        "disk_bytes": _total(projects, unused),
    }


def _missing_view(missing: MissingAfterwards) -> Block:
    block: Block = []
    if not missing.has_torch:
        block.append(styled(f"Without its link, {missing.python} has no PyTorch.", WARN))
    if missing.packages:
        said = f"{missing.python} gets {', '.join(missing.packages)} through its link."
        block += [styled(f"{said} To keep them, run this afterwards:", WARN)]
        block += commands([missing.command])
    return block


def removal_view(plan: Removal) -> Block:
    """Show what a rollback will delete, what stays, and what the owner will then lack."""
    block = [line for missing in plan.missing for line in _missing_view(missing)]
    if plan.profile:
        block.append(f"It forgets the profile of {plan.profile.project}.")
    if plan.deleted:
        total = text.size(sum(thing.size for thing in plan.deleted))
        block += [f"These will be deleted, which frees {total}:", *_lines(plan.deleted)]
    return [*block, *plan.kept]


def deleted_lines(plan: Removal, kept: Sequence[StoredThing]) -> list[str]:
    """Return sentences on what a rollback has deleted and kept."""
    freed = sum(thing.size for thing in plan.deleted if thing not in kept)
    lines = []
    if plan.profile:
        lines.append(f"{plan.profile.project} has no profile any more.")
    if freed:
        lines.append(f"{text.size(freed)} are free again.")
    return lines + [f"{thing.path} is kept, for the packages that you added." for thing in kept]


def removal_json(plan: Removal, kept: Sequence[StoredThing]) -> dict[str, object]:
    """Return the keys of `rollback` that describe what is deleted and kept."""
    return {
        "deleted": codec.to_json(tuple(thing for thing in plan.deleted if thing not in kept)),
        "kept": codec.to_json(tuple(kept)),
        "missing_afterwards": codec.to_json(plan.missing),
    }

"""Define the command `rdna1fix rollback`."""

import os

import click

from rdna1fix.cli import debug_log, output
from rdna1fix.cli.options import dry_run_option, json_option, yes_option
from rdna1fix.cli.sudo import as_root, need_root
from rdna1fix.errors import BadInput, Refused
from rdna1fix.fix import removal
from rdna1fix.fix.removal import Removal
from rdna1fix.fix.restore import restore_all
from rdna1fix.fix.service import remove_drop_ins
from rdna1fix.install import undo
from rdna1fix.report import stored as views
from rdna1fix.report.install import rollback_plan_view, rolled_back_view
from rdna1fix.trial import verify


def _restore_edits(plan: Removal, dry_run: bool, has_patch: bool) -> tuple[str, ...]:
    """Undo the edits, links and drop-ins of `fix`, and return a sentence on each.

    A damaged journal is only a warning if there is a kernel patch or a drop-in to remove. It must
    not keep the user from the stock driver.
    """
    try:
        restored = restore_all(dry_run, chooses=plan.chooses)
    except BadInput as error:
        if plan.deletes or not (has_patch or remove_drop_ins(dry_run=True)):
            raise
        output.warn(f"{error.message} {error.hint}")
        restored = ()
    if plan.profile:  # a drop-in belongs to no project
        return restored
    return (*restored, *remove_drop_ins(dry_run))


def _plan(project: str | None, purge: bool) -> Removal:
    if project is not None and purge:
        raise click.UsageError("Give only one of --project and --purge.")
    is_sudo = os.geteuid() == 0 and os.environ.get("SUDO_USER", "root") != "root"
    if is_sudo and (purge or project is not None):
        raise Refused("Under sudo this would look in root's folders.", "Run it as yourself.")
    if purge and undo.traces() and os.geteuid() != 0:
        raise Refused(
            "The kernel patch is installed, and removing it needs root.",
            f"Run this first:\n    {as_root('rollback')}",
        )
    if project is not None:
        return removal.plan_for_project(project, os.environ)
    if purge:
        return removal.plan_purge(os.environ)
    return removal.plan_edits_only(os.environ)


@click.command()
@click.option("--project", metavar="DIR", help="Undo only this project's fix, and forget it.")
@click.option("--purge", is_flag=True, help="Also delete all that rdna1fix has stored for you.")
@dry_run_option
@yes_option
@json_option
def rollback(project: str | None, purge: bool, dry_run: bool, yes: bool, as_json: bool) -> int:
    """Restore the stock driver and the files that `fix` edited, and remove its links.

    You can run it at any time, and more than once. It needs root only if a kernel patch is
    installed. For ollama's service, it calls sudo itself.

    \b
    Examples:
      rdna1fix rollback --dry-run
      rdna1fix rollback --project ~/ComfyUI
      rdna1fix rollback --purge
      sudo "$(command -v rdna1fix)" rollback
      sudo /usr/lib/rdna1fix/rollback      the kernel part, without this package
    """
    plan, user = _plan(project, purge), output.Terminal(yes)
    if purge:
        debug_log.keep_no_file()
    paths = () if plan.profile else undo.traces()
    edits = _restore_edits(plan, dry_run=True, has_patch=bool(paths))
    kept = []
    has_work = bool(paths or edits or plan.deletes)
    if has_work and not (as_json and dry_run):
        output.show([*rollback_plan_view(paths, edits), *views.removal_view(plan)], stderr=as_json)
    if paths:
        need_root("Removing the kernel patch")
    if has_work and not dry_run:
        if not user.ask("Roll back?"):
            raise Refused("Nothing was changed.")
        if paths:
            with output.progress() as update:
                undo.roll_back(progress=update)
        if edits:
            edits = _restore_edits(plan, dry_run=False, has_patch=bool(paths))
        if plan.deletes:
            kept = removal.delete(plan, os.environ, user)
    running = verify.status().ours_running
    if as_json:
        changes = {"removed": list(map(str, paths)), "restored": list(edits)}
        more = views.removal_json(plan, kept)
        output.show_json({"dry_run": dry_run, **changes, "reboot_needed": running, **more})
    elif not (dry_run and has_work):
        done = (*edits, *views.deleted_lines(plan, kept))
        output.show(rolled_back_view(bool(paths), done, running))
    return 0

"""`rdna1fix rollback`."""

import click

from rdna1fix.cli import output
from rdna1fix.cli.options import dry_run_option, json_option, yes_option
from rdna1fix.cli.sudo import need_root
from rdna1fix.errors import BadInput, Refused
from rdna1fix.fix.journal import restore_all
from rdna1fix.fix.service import remove_drop_ins
from rdna1fix.install import undo
from rdna1fix.report.install import rollback_plan_view, rolled_back_view
from rdna1fix.trial import verify


def _restore_edits(dry_run: bool, alone: bool) -> tuple[str, ...]:
    """A damaged record of `fix`'s edits must not stand between the user and the stock driver."""
    try:
        restored = restore_all(dry_run)
    except BadInput as error:
        if alone and not remove_drop_ins(dry_run=True):
            raise
        output.warn(f"{error.message} {error.hint}")
        restored = ()
    return (*restored, *remove_drop_ins(dry_run))


@click.command()
@dry_run_option
@yes_option
@json_option
def rollback(dry_run: bool, yes: bool, as_json: bool) -> int:
    """Restore the stock driver, and the files that `fix` edited.

    It works from any point, and twice in a row. It needs root only if the kernel patch is there,
    and calls sudo for ollama's service.

    \b
    Examples:
      rdna1fix rollback --dry-run
      sudo "$(command -v rdna1fix)" rollback
      sudo /usr/lib/rdna1fix/rollback      the kernel part, without this package
    """
    paths = undo.traces()
    edits = _restore_edits(dry_run=True, alone=not paths)
    if (paths or edits) and not (as_json and dry_run):
        output.show(rollback_plan_view(paths, edits), stderr=as_json)
    if paths:
        need_root("Removing the kernel patch")
    if (paths or edits) and not dry_run:
        if not output.Terminal(yes).ask("Roll back?"):
            raise Refused("Nothing was changed.")
        if paths:
            with output.progress() as update:
                undo.roll_back(progress=update)
        edits = edits and _restore_edits(dry_run=False, alone=not paths)
    running = verify.status().ours_running
    if as_json:
        changes = {"removed": list(map(str, paths)), "restored": list(edits)}
        output.show_json({"dry_run": dry_run, **changes, "reboot_needed": running})
    elif not dry_run or not (paths or edits):
        output.show(rolled_back_view(bool(paths), edits, running))
    return 0

"""`rdna1fix fallback`."""

import os
from collections.abc import Mapping

import click

from rdna1fix.cli import output
from rdna1fix.cli.options import dry_run_option, json_option, python_option, yes_option
from rdna1fix.cli.smoke import consents, need_option, retry_option, timeout_option, users_python
from rdna1fix.errors import Refused


def _reset(env: Mapping[str, str], dry_run: bool, as_json: bool) -> int:
    from rdna1fix.report.layout import Paragraph
    from rdna1fix.smoke.profiles import forget_profile, profile_path
    from rdna1fix.smoke.search import forget_search

    path = profile_path(env)
    if dry_run:
        existed = os.path.lexists(path)
    else:
        existed = forget_profile(env)
        forget_search(env)
    if as_json:
        output.show_json({"dry_run": dry_run, "existed": existed, "path": str(path)})
    else:
        done = f"{'Would forget' if dry_run else 'Forgot'} the profile in {path}."
        output.show([Paragraph(done if existed else "No profile is saved.")])
    return 0


@click.command()
@python_option
@click.option(
    "--device",
    type=click.IntRange(min=0),
    metavar="N",
    help="PyTorch's GPU number N in place of the RDNA1 card.",
)
@need_option
@timeout_option
@retry_option
@click.option("--reset", is_flag=True, help="Forget the saved profile, and stop.")
@dry_run_option
@yes_option
@json_option
def fallback(
    python: str | None,
    device: int | None,
    need: str,
    timeout: float,
    retry: bool,
    reset: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Find MIOpen settings that work, with no override or kernel change.

    Runs the smoke test under each profile, and saves the fastest that is right for `rdna1fix run`
    and `rdna1fix env`. After a freeze, run it again: it goes on past the profile that froze.

    \b
    Examples:
      rdna1fix fallback --dry-run            list what would be tried
      rdna1fix fallback                      search, and save the best
      rdna1fix fallback --need inference     if you do not train
      rdna1fix fallback --reset              forget the saved profile
    """
    from rdna1fix.report.fallback import plan_view, search_json, search_view
    from rdna1fix.smoke.plan import Options
    from rdna1fix.smoke.profiles import save_profile
    from rdna1fix.smoke.search import foresee, plan_search, run_search

    env = dict(os.environ)
    if reset:
        return _reset(env, dry_run, as_json)
    search = plan_search(users_python(python), env, Options(need, device, timeout, retry=retry))
    if dry_run:
        search = foresee(search)
    profile = None
    if search.obstacle:
        code = Refused.exit_code
    elif dry_run:
        code = 0
    else:
        if not consents(search.trials[0].plan, yes):
            raise Refused("The search was not run.", "`rdna1fix diagnose` shows the other routes.")
        with output.progress() as update:
            search = run_search(search, update)
        if (best := search.best) and best.report:
            profile = save_profile(best.plan, best.report, "miopen-only", env)
        code = 0 if profile else 1
    if as_json:
        output.show_json({"dry_run": dry_run, **search_json(search, profile)})
    else:
        output.show(plan_view(search) if dry_run else search_view(search, profile))
    return code

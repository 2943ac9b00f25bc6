"""Diagnose a machine that `fix` has fixed, with the PyTorch that is really in effect."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from rdna1fix import debug
from rdna1fix.diagnosis import queues
from rdna1fix.diagnosis.engine import FIXED, Diagnosis, diagnose
from rdna1fix.diagnosis.evidence import shell_path
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.meanings import APP_INCOMPLETE, LINK_LOST, is_of_ollama
from rdna1fix.errors import BadInput
from rdna1fix.fix import projects
from rdna1fix.probes.collect import collect
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.python.links import LINK_FILE
from rdna1fix.probes.settings.variables import SITE
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.links import link_works
from rdna1fix.profiles.saved import Profile, drift, serves
from rdna1fix.profiles.store import load_pytorch_profile, nearest_profile, sharing


def _profile_for(machine: Machine, env: Mapping[str, str], own_python: bool) -> Profile | None:
    """Return the profile for this program: its project's, the default one, or its link's."""
    stack, profile = machine.stack, None
    with debug.ignoring(BadInput):  # `run` will say what is wrong with it
        profile = load_pytorch_profile(env, machine.project.folder if machine.project else ".")
    if profile:
        is_default = not profile.project
        has_own_setup = machine.project or (profile.replaces and stack.torch)
        needs_another = own_python or (is_default and has_own_setup)
        if serves(profile, stack.python) or not needs_another:
            return profile
    if stack.link and (linked := sharing(stack.link.folder, env)):
        return linked[-1]
    return None


def _link_lost(profile: Profile) -> Finding:
    file = f"{profile.setup.variables.get(SITE)}/{LINK_FILE}"
    project = ""
    if profile.project:
        project = f" --project {shell_path(profile.project)}"
    return Finding(
        LINK_LOST,
        "The fix is not in effect: its link is gone, or no longer works.",
        (Evidence(file, "is missing, or leads to nothing"),),
        "This happens when an environment is made anew. Link it again.",
        (f"rdna1fix fix --link{project}",),
    )


def _app_incomplete(
    machine: Machine, profile: Profile, env: Mapping[str, str]
) -> Iterator[Finding]:
    project = machine.project
    if project is None or project.app is None:
        return
    if missing := projects.missing_requirements(project, profile, env):
        yield Finding(
            APP_INCOMPLETE,
            f"{project.app.name} lacks {', '.join(missing)}.",
            (Evidence(f"{project.folder}/{project.app.requirements}", "lists them"),),
            "Install its requirements. That leaves the card's PyTorch alone.",
            (projects.install_line(project, profile),),
        )


def _fixed(profile: Profile, plain: Diagnosis, source: str) -> Finding:
    errors = ", ".join(one.id for one in plain.findings if one.severity == "error")
    advice = "Start your program under the profile."
    if errors:
        advice += f" Without it, you still get {errors}."
    start = profile.start or "rdna1fix run -- python your_program.py"
    if projects.runs_in_its_own_environment(profile):
        advice = "Start your program as you always did."
        start = profile.start or f"{shell_path(profile.setup.python)} your_program.py"
    return Finding(
        FIXED,
        f"This is fixed, as tested on {profile.proven}: {profile.summary}.",
        (Evidence(source, f"{profile.route}, {profile.setup.python}"),),
        advice,
        (start,),
        severity="info",
    )


def once_fixed(plain: Diagnosis, env: Mapping[str, str], own_python: bool) -> Diagnosis:
    """Return the diagnosis under this program's profile, or `plain` if it has no profile.

    `plain` is the diagnosis without a profile. The result says "fixed" only if no error is left.
    """
    machine = plain.situation.machine
    if not plain.situation.rdna1:
        return plain
    profile = _profile_for(machine, env, own_python)
    if profile is None:
        return plain
    if profile.link and not link_works(profile, env):
        return replace(plain, findings=(_link_lost(profile), *plain.findings))
    if any(is_of_ollama(one) for one in plain.findings if one.severity == "error"):
        return plain
    if drift(profile, env) and not profile.link:
        return plain
    now = collect(env=changes(profile, env).apply(env), python=profile.setup.python)
    under = diagnose(replace(now, log_events=machine.log_events, logs=machine.logs))
    under = replace(under, findings=(*_app_incomplete(machine, profile, env), *under.findings))
    if not under.ok or drift(profile, env):
        return under
    fixed = _fixed(profile, plain, str(nearest_profile(env, profile.project or "/")))
    # A test that passed counts for more than a prediction or an earlier freeze.
    settled = (queues.FINDING, "smoke-froze")
    return replace(under, findings=(fixed, *(f for f in under.findings if f.id not in settled)))

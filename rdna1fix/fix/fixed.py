"""Diagnose a machine that `fix` has fixed as `rdna1fix run` will find it."""

from collections.abc import Mapping
from dataclasses import replace

from rdna1fix import debug
from rdna1fix.diagnosis import queues
from rdna1fix.diagnosis.engine import FIXED, Diagnosis, diagnose
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.meanings import is_of_ollama
from rdna1fix.errors import BadInput
from rdna1fix.probes.collect import collect
from rdna1fix.profiles.changes import changes
from rdna1fix.profiles.saved import drift, load_profile, nearest_profile, serves


def once_fixed(plain: Diagnosis, env: Mapping[str, str], own_python: bool) -> Diagnosis:
    """`plain`, unless a profile is for this program, still holds, and leaves no error."""
    machine = plain.situation.machine
    folder = machine.project.folder if machine.project else "."
    try:
        profile = load_profile(env, folder)
    except BadInput:  # `run` will say what is wrong with it
        debug.swallowed()
        return plain
    if profile is None or not plain.situation.rdna1 or drift(profile, env):
        return plain
    if profile.project:
        is_for_another = own_python
    else:
        is_for_another = own_python or bool(
            machine.project or (profile.replaces and machine.stack.torch)
        )
    if is_for_another and not serves(profile, machine.stack.python):
        return plain
    under = diagnose(collect(env=changes(profile, env).apply(env), python=profile.setup.python))
    if not under.ok or any(is_of_ollama(one) for one in plain.findings if one.severity == "error"):
        return plain
    errors = ", ".join(one.id for one in plain.findings if one.severity == "error")
    fixed = Finding(
        FIXED,
        f"This is fixed, as tested on {profile.proven}: {profile.summary}.",
        (Evidence(str(nearest_profile(env, folder)), f"{profile.route}, {profile.setup.python}"),),
        "Start your program under the profile."
        + (f" Without it, you still get {errors}." if errors else ""),
        (profile.start or "rdna1fix run -- python your_program.py",),
        severity="info",
    )
    settled = (queues.FINDING, "smoke-froze")  # the test outranks a prediction, and a past freeze
    return replace(under, findings=(fixed, *(f for f in under.findings if f.id not in settled)))

"""Write a link, and the settings that it applies.

A link is a .pth file in the owner's environment. It loads the hook at each start of Python.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from rdna1fix import storage
from rdna1fix.probes.programs import apps
from rdna1fix.probes.python import overlay
from rdna1fix.probes.python.executables import is_an_environment, prefix_of
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.python.links import FOLDER_LINE, link_in
from rdna1fix.probes.settings.variables import DETOURS, SITE, TORCH, relevant, steers_miopen
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import NO_MIOPEN_FOLDER, write_hook_into

#: Of a profile's variables that ROCm does not read, these matter once the program has started.
_ALSO_APPLIED = (SITE, TORCH, "AMDGCN_USE_BUFFER_OPS")
#: Python runs this twice in a venv, and sets `sitedir` in the frame that runs the link's line.
_START = """\
if not hasattr(sys, "_rdna1fix"):
    sys._rdna1fix = sys._getframe(2).f_locals.get("sitedir", "")
    sys.path.append({hook!a})
    try:
        __import__("rdna1fix_inside.hook").hook.start_from_link({folder!a}, sys._rdna1fix)
    except Exception as error:
        advice = "Run `rdna1fix fix` again, or delete %s/{name}." % sys._rdna1fix
        sys.stderr.write("rdna1fix: the fix is not applied: %s. %s\\n" % (error, advice))
    sys.path.pop()
"""


def why_no_link(python: str, env: Mapping[str, str]) -> str:
    """Return why this Python's environment takes no link. Empty if it does."""
    found = read_interpreter(Tree(), python, env)
    if not is_an_environment(prefix_of(found.executable)):
        return f"{python} is a system Python or conda's base, on which other programs rely"
    if not os.access(found.own_site, os.W_OK):
        return f"you may not write to {found.own_site}"
    return ""


def link_text(folder: Path, name: str, env: Mapping[str, str]) -> str:
    """Return the text of a link. If it fails, it prints one line and lets Python continue."""
    start = _START.format(hook=str(storage.data_dir(env) / "hook"), folder=str(folder), name=name)
    return (
        "# Added by rdna1fix, so that this environment gets the PyTorch for your card.\n"
        "# `rdna1fix rollback` removes this file.\n"
        f"{FOLDER_LINE}{overlay.escaped(str(folder))}\n"
        f"import sys; exec({start!a}, {{'sys': sys}})\n"
    )


def _all_detours(profiles: Sequence[Profile]) -> str:
    """Merge the detours of all projects that share a link.

    One project's detour does no harm to another, but leaving it out would harm the first.
    """
    device, detours = "", {}
    for profile in profiles:
        if setting := profile.setup.variables.get(DETOURS, "").split():
            device = setting[0]
        for word in setting[1:]:
            operator, _, detour = word.partition("=")
            detours[operator] = detour
    if not detours:
        return ""
    return " ".join([device, *(f"{operator}={detour}" for operator, detour in detours.items())])


def _arguments(profiles: Sequence[Profile]) -> list[list[str]]:
    """Return a row for each app that needs an argument to keep it from fp16."""
    names = {one.app for one in profiles if one.fp32}
    return [
        ["argument", app.fp32, *app.known_by]
        for app in apps()
        if app.name in names and app.known_by
    ]


def write_settings(folder: Path, profiles: Sequence[Profile], env: Mapping[str, str]) -> None:
    """Write a link's settings, and bring the hook up to date.

    The link applies the last profile, with the detours and MIOpen settings of them all.
    """
    rows = []
    if profiles:
        setup = profiles[-1].setup
        of_all = {name: value for one in profiles for name, value in one.setup.variables.items()}
        variables = {name: value for name, value in of_all.items() if steers_miopen(name)}
        variables |= relevant(setup.variables)
        variables |= {
            name: setup.variables[name] for name in _ALSO_APPLIED if name in setup.variables
        }
        if detours := _all_detours(profiles):
            variables[DETOURS] = detours
        rows += [["set", name, value] for name, value in variables.items()]
        unset = relevant(dict.fromkeys(setup.unset, ""))
        rows += [["unset", name] for name in unset if name not in variables]
        if not all(one.setup.miopen for one in profiles):
            rows.append(["no-miopen"])
        rows += _arguments(profiles)
    write_hook_into(storage.data_dir(env) / "hook")
    other = storage.data_dir(env) / NO_MIOPEN_FOLDER
    if other.exists():  # PYTHONPATH may name it
        write_hook_into(other)
    storage.write_synced(folder / "settings", overlay.text_of("link", rows))


def link_works(profile: Profile, env: Mapping[str, str]) -> bool:
    """Return whether a plain start of its Python would get the profile's PyTorch."""
    link = link_in([profile.setup.variables.get(SITE, "")])
    build = profile.setup.build
    if link is None or not link.variables or (link.folder, link.build) != (profile.link, build):
        return False
    has_hook = (storage.data_dir(env) / "hook/rdna1fix_inside/hook.py").exists()
    return has_hook and (not build or Path(build, "layout").exists())


def new_link_folder(env: Mapping[str, str]) -> Path:
    """Return a new, random path for the settings of a link."""
    return storage.data_dir(env) / "links" / os.urandom(6).hex()

"""Find, save and forget profiles. Saving one also brings its link up to date."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.errors import BadInput
from rdna1fix.probes.settings.variables import TORCH
from rdna1fix.profiles.links import write_settings
from rdna1fix.profiles.saved import PROFILE, Profile, read_profile


def profile_path(env: Mapping[str, str], project: str = "") -> Path:
    """Return the file of a project's profile, or of the default profile.

    It is never in the project's folder, where a download could bring a profile that runs anything.
    """
    if not project:
        return storage.config_dir(env) / "profile.json"
    digest = hashlib.sha256(os.fsencode(project)).hexdigest()[:16]
    return storage.config_dir(env) / "projects" / f"{digest}.json"


def real_folder(folder: str) -> Path | None:
    """Return a folder's real path, or None if the current folder has been deleted."""
    try:
        return Path(folder).resolve()
    except FileNotFoundError:  # the current folder has been deleted
        debug.swallowed()
        return None


def _following_moves(profile: Profile, near: Path | None) -> Profile:
    """Return the profile with its present paths, if its linked project has been moved."""
    if not profile.link:
        return profile
    # This is imported late, because it would add a fifth to the start-up of `rdna1fix run`.
    from rdna1fix.profiles.moves import where_it_is_now

    return where_it_is_now(profile, near)


def all_profiles(env: Mapping[str, str], near: str = ".") -> dict[Path, Profile]:
    """Return all profiles by their files, the oldest first. Damaged ones are left out."""
    found = {}
    paths = [profile_path(env), *(storage.config_dir(env) / "projects").glob("*.json")]
    for path in sorted(filter(Path.is_file, paths), key=lambda path: path.stat().st_mtime_ns):
        with debug.ignoring(BadInput):
            found[path] = _following_moves(read_profile(path), real_folder(near))
    return found


def nearest_profile(env: Mapping[str, str], folder: str = ".") -> Path:
    """Return the profile's file for the project that this folder is in, or else the default's."""
    here = real_folder(folder)
    if here is None:
        return profile_path(env)
    known = {}
    if (storage.data_dir(env) / "links").exists():  # only a linked project is followed if it moves
        known = all_profiles(env, folder)
    by_project = {profile.project: path for path, profile in known.items()}
    for place in map(str, (here, *here.parents)):
        if place in by_project:
            return by_project[place]
        path = profile_path(env, place)
        if os.path.lexists(path) and path not in known:
            return path
    return profile_path(env)


def load_profile(env: Mapping[str, str], folder: str | None = ".") -> Profile | None:
    """Return the profile for a folder, or None if there is none. No folder means the default."""
    path = profile_path(env) if folder is None else nearest_profile(env, folder)
    if not os.path.lexists(path):
        return None
    return _following_moves(read_profile(path), real_folder(folder or "."))


def load_pytorch_profile(env: Mapping[str, str], folder: str | None = ".") -> Profile | None:
    """Return what `load_profile` does, unless that was tested on ROCm's libraries alone."""
    profile = load_profile(env, folder)
    if profile and profile.setup.rocm:
        return None
    return profile


def sharing(link: str, env: Mapping[str, str]) -> list[Profile]:
    """Return the profiles that have this link, the oldest first."""
    return [one for one in all_profiles(env).values() if link and one.link == link]


def _save_the_moved(env: Mapping[str, str], near: str) -> None:
    """Save the profiles of moved projects under their new folders.

    Otherwise a new project in an old folder would overwrite one.
    """
    for path, profile in all_profiles(env, near).items():
        if profile.link and profile != read_profile(path):
            new = profile_path(env, profile.project)
            PROFILE.save(new, profile)
            if new != path:
                storage.remove_synced(path)


def store(profile: Profile, env: Mapping[str, str]) -> None:
    """Save a profile and update its link. Projects that share the link get its PyTorch too."""
    _save_the_moved(env, profile.project or ".")
    others = [one for one in sharing(profile.link, env) if one.project != profile.project]
    for other in others:
        if other.setup.build == profile.setup.build:
            continue
        setup = replace(
            other.setup, variables={**other.setup.variables, TORCH: profile.setup.build}
        )
        changed = replace(other, setup=setup, torch_from=profile.torch_from)
        PROFILE.save(profile_path(env, other.project), changed)
    path = profile_path(env, profile.project)
    if profile.link:
        from rdna1fix.profiles.moves import inode_of  # late, as in `_following_moves`

        former = all_profiles(env).get(path, profile).former_folders
        profile = replace(profile, former_folders=former, project_inode=inode_of(profile.project))
    PROFILE.save(path, profile)
    _update_link(profile.link, [*others, profile], env)


def forget(profile: Profile, env: Mapping[str, str]) -> None:
    """Delete a profile, and update its link for the projects that still share it."""
    _save_the_moved(env, profile.project or ".")
    storage.remove_synced(profile_path(env, profile.project))
    if others := sharing(profile.link, env):
        _update_link(profile.link, others, env)


def drop_link(link: str, env: Mapping[str, str]) -> None:
    """Take a link out of its profiles before it is removed. They then work through `run`."""
    _save_the_moved(env, ".")
    for profile in sharing(link, env):
        start = re.sub(" && (?!rdna1fix run)", " && rdna1fix run -- ", profile.start, count=1)
        PROFILE.save(profile_path(env, profile.project), replace(profile, link="", start=start))


def _update_link(link: str, profiles: list[Profile], env: Mapping[str, str]) -> None:
    if link:
        write_settings(Path(link), profiles, env)

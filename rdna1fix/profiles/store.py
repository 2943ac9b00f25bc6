"""Find, save and forget profiles. Saving one also brings its link up to date."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.errors import BadInput
from rdna1fix.probes.environment import TORCH
from rdna1fix.profiles.saved import PROFILE, Profile, read_profile


def profile_path(env: Mapping[str, str], project: str = "") -> Path:
    """Never in the project's folder, where a download could bring one that runs anything."""
    name = f"projects/{hashlib.sha256(os.fsencode(project)).hexdigest()[:16]}" if project else ""
    return storage.config_dir(env) / f"{name or 'profile'}.json"


def real_folder(folder: str) -> Path | None:
    try:
        return Path(folder).resolve()
    except FileNotFoundError:  # the current folder has been deleted
        debug.swallowed()
        return None


def _as_it_is_now(profile: Profile, near: Path | None) -> Profile:
    if not profile.link:
        return profile
    from rdna1fix.profiles.moves import where_it_is_now

    return where_it_is_now(profile, near)


def all_profiles(env: Mapping[str, str], near: str = ".") -> dict[Path, Profile]:
    """By their files, the last saved last. Damaged ones are left out."""
    found = {}
    paths = [profile_path(env), *(storage.config_dir(env) / "projects").glob("*.json")]
    for path in sorted(filter(Path.is_file, paths), key=lambda path: path.stat().st_mtime_ns):
        with debug.ignoring(BadInput):
            found[path] = _as_it_is_now(read_profile(path), real_folder(near))
    return found


def nearest_profile(env: Mapping[str, str], folder: str = ".") -> Path:
    """The file of the project that this folder is in, or else the default's."""
    here = real_folder(folder)
    has_links = (storage.data_dir(env) / "links").exists()
    now = all_profiles(env, folder) if has_links else {}
    by_project = {profile.project: path for path, profile in now.items()}
    for place in map(str, (here, *here.parents) if here else ()):
        if place in by_project:
            return by_project[place]
        if os.path.lexists(path := profile_path(env, place)) and path not in now:
            return path
    return profile_path(env)


def load_profile(env: Mapping[str, str], folder: str | None = ".") -> Profile | None:
    """That of a folder, or for None the default."""
    path = profile_path(env) if folder is None else nearest_profile(env, folder)
    if not os.path.lexists(path):
        return None
    return _as_it_is_now(read_profile(path), real_folder(folder or "."))


def load_pytorch_profile(env: Mapping[str, str], folder: str | None = ".") -> Profile | None:
    """As `load_profile`, but not one that was proven on ROCm's libraries alone."""
    profile = load_profile(env, folder)
    return None if profile and profile.setup.rocm else profile


def sharing(link: str, env: Mapping[str, str]) -> list[Profile]:
    """The profiles that have this link, the last saved last."""
    return [one for one in all_profiles(env).values() if link and one.link == link]


def _save_the_moved(env: Mapping[str, str], near: str) -> None:
    """Under their new folders, before a new project in an old one can take a file's name."""
    for path, profile in all_profiles(env, near).items():
        if profile.link and profile != read_profile(path):
            PROFILE.save(new := profile_path(env, profile.project), profile)
            if new != path:
                storage.remove_synced(path)


def store(profile: Profile, env: Mapping[str, str]) -> None:
    """Projects that share its link get its PyTorch too."""
    _save_the_moved(env, profile.project or ".")
    others = [one for one in sharing(profile.link, env) if one.project != profile.project]
    for other in (one for one in others if one.setup.build != profile.setup.build):
        setup = replace(
            other.setup, variables={**other.setup.variables, TORCH: profile.setup.build}
        )
        changed = replace(other, setup=setup, torch_from=profile.torch_from)
        PROFILE.save(profile_path(env, other.project), changed)
    path = profile_path(env, profile.project)
    if profile.link:
        from rdna1fix.profiles.moves import inode_of

        former = all_profiles(env).get(path, profile).former_folders
        profile = replace(profile, former_folders=former, project_inode=inode_of(profile.project))
    PROFILE.save(path, profile)
    _update_link(profile.link, [*others, profile], env)


def forget(profile: Profile, env: Mapping[str, str]) -> None:
    _save_the_moved(env, profile.project or ".")
    storage.remove_synced(profile_path(env, profile.project))
    if others := sharing(profile.link, env):
        _update_link(profile.link, others, env)


def drop_link(link: str, env: Mapping[str, str]) -> None:
    """The link is about to go. Its profiles go on working through `rdna1fix run`."""
    _save_the_moved(env, ".")
    for profile in sharing(link, env):
        start = re.sub(" && (?!rdna1fix run)", " && rdna1fix run -- ", profile.start, count=1)
        PROFILE.save(profile_path(env, profile.project), replace(profile, link="", start=start))


def _update_link(link: str, profiles: list[Profile], env: Mapping[str, str]) -> None:
    if link:
        from rdna1fix.profiles.links import write_settings

        write_settings(Path(link), profiles, env)

"""Put a link into the owner's environment, with consent, and take it back if a route fails."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from rdna1fix import debug, runner
from rdna1fix.errors import NoVerdict, Unanswered
from rdna1fix.fix import journal
from rdna1fix.fix.guide import Guide
from rdna1fix.fix.own_venvs import is_ours
from rdna1fix.fix.pip import environment
from rdna1fix.probes.interpreter import read_interpreter
from rdna1fix.probes.links import LINK_FILE
from rdna1fix.probes.scripts import prefix_of
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.current import with_pytorch
from rdna1fix.profiles.links import link_text, new_link_folder, why_no_link, write_settings
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.store import sharing

_ASK_FOR_TORCH = "import importlib.util as u; print(u.find_spec('torch').origin)"


@dataclass
class Linker:
    """`wish` is True for --link, False for --no-link, and None if the owner is to be asked."""

    env: Mapping[str, str]
    guide: Guide
    wish: bool | None
    _on_trial: Path | None = field(default=None, init=False)
    """The folder of a link that was added for a route which has not passed yet."""

    def _link_of(self, profile: Profile) -> str:
        """The folder of the link that its environment has. Not that of a venv's base."""
        found = read_interpreter(Tree(), profile.setup.python, self.env)
        is_its_own = found.link and os.path.dirname(found.link.file) == found.own_site
        return found.link.folder if found.link and is_its_own else ""

    def has_consent(self, file: Path) -> bool:
        if self.wish is None and not self.guide.yes:
            self.wish = False
            with debug.ignoring(Unanswered):
                self.wish = self.guide.agrees_to_link(file)
        return bool(self.wish)

    def add(self, profile: Profile) -> bool:
        """Add a link that has no settings yet, if there may be one. Says whether there is one."""
        if folder := self._link_of(profile):
            # Its settings may have been deleted, or be in another user's home.
            return Path(folder, "settings").exists() or self._write(profile)
        if is_ours(prefix_of(profile.setup.python)):  # it is of the last release, and needs none
            return False
        if reason := why_no_link(profile.setup.python, self.env):
            debug.log.debug("no link: %s", reason)
            if self.wish:
                self.guide.warn(f"No link is made, because {reason}.")
                self.wish = False
            return False
        return self._write(profile)

    def _write(self, profile: Profile) -> bool:
        site = read_interpreter(Tree(), profile.setup.python, self.env).own_site
        file = Path(os.path.realpath(site), LINK_FILE)
        if not (is_ours(prefix_of(profile.setup.python)) or self.has_consent(file)):
            return False
        write_settings(folder := new_link_folder(self.env), [], self.env)
        self._on_trial = folder
        self.guide.note(f"Adding the link {file}.")
        entry = journal.JournalEntry(file, link=str(folder), project=profile.project)
        journal.add_link(entry, link_text(folder, LINK_FILE, self.env), self.env)
        return True

    def withdraw(self) -> None:
        """The route has not passed, so the environment becomes as it was."""
        folder, self._on_trial = self._on_trial, None
        if folder:
            journal.undo(lambda entry: entry.link == str(folder), self.env)

    def _others_agree(self, profile: Profile, link: str) -> bool:
        """An environment has one link, so a change reaches every project that uses it."""
        others = [one for one in sharing(link, self.env) if one.project != profile.project]
        if not others:
            return True
        names = ", ".join(one.whose for one in others)
        if all(one.setup.build == profile.setup.build for one in others):
            self.guide.note(f"This environment's link also serves {names}.")
            return True
        self.guide.warn(f"This changes PyTorch for {names} too, which share the environment.")
        return self.guide.ask("Change it for all of them?")

    def settle(self, profile: Profile) -> Profile:
        """The profile of a route that has passed, with its link if it is to have one."""
        link = self._link_of(profile)
        was_linked = any(one.project == profile.project for one in sharing(link, self.env))
        stays_out = (
            self.wish is False and not was_linked and not is_ours(prefix_of(profile.setup.python))
        )
        if stays_out or not self.add(profile):
            return replace(profile, link="")
        link = self._link_of(profile)
        if not self._others_agree(profile, link):
            if was_linked:
                raise NoVerdict("It has passed, but the link stays as it was.")
            return replace(profile, link="")
        return replace(
            profile, link=link, setup=with_pytorch(profile.setup, profile.setup.build, self.env)
        )

    def confirm(self, profile: Profile) -> None:
        """Once the profile is saved: keep the link, and see that a plain start follows it."""
        self._on_trial = None
        if profile.link and profile.setup.build:
            argv = [profile.setup.python, "-I", "-c", _ASK_FOR_TORCH]
            done = runner.run(argv, accept=None, env=environment(self.env), timeout=600)
            if not done.stdout.strip().rpartition("\n")[2].startswith(profile.setup.build):
                self.guide.warn(
                    f"{profile.setup.python} does not follow the link: {done.stderr or done.stdout}"
                    "Start your program with `rdna1fix run`."
                )

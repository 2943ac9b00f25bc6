"""Put a link into the owner's environment, with consent, and take it back if a route fails."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from rdna1fix import debug, runner
from rdna1fix.errors import NoVerdict, Unanswered
from rdna1fix.fix import journal, restore
from rdna1fix.fix.guide import Guide
from rdna1fix.fix.own_venvs import is_ours
from rdna1fix.fix.pip import environment
from rdna1fix.probes.python.executables import prefix_of
from rdna1fix.probes.python.interpreter import read_interpreter
from rdna1fix.probes.python.links import LINK_FILE
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.current import with_pytorch
from rdna1fix.profiles.links import link_text, new_link_folder, why_no_link, write_settings
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.store import sharing

_ASK_FOR_TORCH = "import importlib.util as u; print(u.find_spec('torch').origin)"


@dataclass
class Linker:
    """Adds the link for a route, and removes it if the route fails.

    `wish` is True for --link, False for --no-link, and None if the owner is to be asked.
    """

    env: Mapping[str, str]
    guide: Guide
    wish: bool | None
    _on_trial: Path | None = field(default=None, init=False)
    """The folder of a link that was added for a route which has not passed yet."""

    def _find_link(self, profile: Profile) -> tuple[str, str]:
        """Return the environment's site-packages, and the folder of its link's settings.

        The folder is "" if it has no link. A link in the base of a venv does not count.
        """
        found = read_interpreter(Tree(), profile.setup.python, self.env)
        if found.link and os.path.dirname(found.link.file) == found.own_site:
            return found.own_site, found.link.folder
        return found.own_site, ""

    def has_consent(self, file: Path) -> bool:
        """Return whether the owner agrees to a link. They are asked at most once."""
        if self.wish is None and not self.guide.yes:
            self.wish = False
            with debug.ignoring(Unanswered):
                self.wish = self.guide.agrees_to_link(file)
        return bool(self.wish)

    def add(self, profile: Profile) -> bool:
        """Add a link with no settings yet, if one is allowed. Return whether there is a link."""
        site, link = self._find_link(profile)
        return bool(self._add_if_missing(profile, site, link))

    def _add_if_missing(self, profile: Profile, site: str, link: str) -> str:
        """Return the folder of the link that the environment has afterwards, or ""."""
        if link:
            if Path(link, "settings").exists():
                return link
            # Its settings have been deleted, or are in another user's home.
            return self._write(profile, site)
        if is_ours(prefix_of(profile.setup.python)):  # release 3a3aa62 made it, with a PyTorch
            return ""
        if reason := why_no_link(profile.setup.python, self.env):
            debug.log.debug("no link: %s", reason)
            if self.wish:
                self.guide.warn(f"No link is made, because {reason}.")
                self.wish = False
            return ""
        return self._write(profile, site)

    def _write(self, profile: Profile, site: str) -> str:
        """Write a new link and return its folder. Without consent, return ""."""
        file = Path(os.path.realpath(site), LINK_FILE)
        if not (is_ours(prefix_of(profile.setup.python)) or self.has_consent(file)):
            return ""
        folder = new_link_folder(self.env)
        write_settings(folder, [], self.env)
        self._on_trial = folder
        self.guide.note(f"Adding the link {file}.")
        entry = journal.JournalEntry(file, link=str(folder), project=profile.project)
        journal.add_link(entry, link_text(folder, LINK_FILE, self.env), self.env)
        return str(folder)

    def withdraw(self) -> None:
        """Remove the link that was added for a route, unless `confirm` has kept it."""
        folder, self._on_trial = self._on_trial, None
        if folder:
            restore.undo(lambda entry: entry.link == str(folder), self.env)

    def _others_agree(self, profile: Profile, link: str) -> bool:
        """Return whether the link may change. Ask if that changes another project's PyTorch.

        An environment has one link, so a change reaches every project that uses it.
        """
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
        """Return the profile of a route that has passed, with a link if it is to have one."""
        site, link = self._find_link(profile)
        was_linked = any(one.project == profile.project for one in sharing(link, self.env))
        needs_link = was_linked or is_ours(prefix_of(profile.setup.python))
        if self.wish is False and not needs_link:
            return replace(profile, link="")
        link = self._add_if_missing(profile, site, link)
        if not link:
            return replace(profile, link="")
        if not self._others_agree(profile, link):
            if was_linked:
                raise NoVerdict("The route has passed, but the link stays as it was.")
            return replace(profile, link="")
        return replace(
            profile, link=link, setup=with_pytorch(profile.setup, profile.setup.build, self.env)
        )

    def confirm(self, profile: Profile) -> None:
        """Keep the link, and warn if a plain start of Python does not follow it.

        Call this after the profile is saved.
        """
        self._on_trial = None
        if profile.link and profile.setup.build:
            argv = [profile.setup.python, "-I", "-c", _ASK_FOR_TORCH]
            done = runner.run(argv, accept=None, env=environment(self.env), timeout=600)
            if not done.stdout.strip().rpartition("\n")[2].startswith(profile.setup.build):
                self.guide.warn(
                    f"{profile.setup.python} does not follow the link: {done.stderr or done.stdout}"
                    "Start your program with `rdna1fix run`."
                )

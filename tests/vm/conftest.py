"""Guests for the scenarios. One real `install` for each distribution serves most of them."""

import functools
import itertools

import pytest

from tests.lab.parts import need_program, need_root
from tests.vm import image, steps
from tests.vm.guest import Guest


class Lab:
    """Makes guests, and switches them all off at the end."""

    def __init__(self, folder):
        self._folder, self._numbers, self.guests = folder, itertools.count(1), []
        self._project = functools.cache(lambda suite: image.project_disk(suite, folder / suite))
        self._installed = {}

    def fresh(self, suite, parent="plain"):
        """A guest that is switched off."""
        folder = self._folder / suite / f"guest-{next(self._numbers)}"
        self.guests.append(Guest(folder, image.images(suite), self._project(suite), parent))
        return self.guests[-1]

    def installed(self, suite):
        """A guest that was shut down right after `install`. It remembers the state before."""
        if suite not in self._installed:
            first = self.fresh(suite).boot()
            steps.remember_state(first)
            steps.install(first, "--baseline")
            first.shut_down()
            self._installed[suite] = first
        return self.fresh(suite, self._installed[suite])


@pytest.fixture(scope="session")
def _lab(tmp_path_factory):
    need_root()
    for program in ("qemu-system-x86_64", "qemu-img", "mmdebstrap", "mkfs.ext4"):
        need_program(program)
    return Lab(tmp_path_factory.mktemp("vm"))


@pytest.fixture
def lab(_lab):
    yield _lab
    for guest in _lab.guests:
        guest.cut_power()

"""Make a profile of a set-up that has passed a test."""

import time
from dataclasses import replace

from rdna1fix.probes.machine import Machine
from rdna1fix.probes.settings.variables import OVERRIDE
from rdna1fix.probes.software.rocm_libraries import fingerprint
from rdna1fix.profiles.saved import Profile, TestedOn, tested_on
from rdna1fix.profiles.setups import LOGGING, Setup

#: Without this, one owner's Triton kernels silently wrote nothing.
_WITHOUT_OVERRIDE = {"AMDGCN_USE_BUFFER_OPS": "0"}


def make_profile(
    setup: Setup, machine: Machine, route: str, need: str = "training", summary: str = ""
) -> Profile:
    """Make a profile of a set-up that passed today on this machine. All profiles are made here.

    The profile includes the variables that ROCm inherited in the test. It unsets any override that
    the test did not have.
    """
    inherited = machine.environment.variables
    variables = {name: value for name, value in inherited.items() if not name.startswith(LOGGING)}
    variables |= setup.variables
    if OVERRIDE not in variables:
        variables |= _WITHOUT_OVERRIDE
    unset = tuple(sorted({OVERRIDE, *setup.unset} - set(variables)))
    setup = replace(setup, variables=variables, unset=unset)
    today = time.strftime("%Y-%m-%d")
    return Profile(setup, route, need, summary, today, tested_on_now(machine, setup.rocm))


def tested_on_now(machine: Machine, rocm: str = "") -> TestedOn:
    """Return the card, kernel and software that this machine has now."""
    now = tested_on(machine.pci, machine.system.kernel, machine.driver.version, machine.stack.torch)
    if rocm:
        return replace(now, rocm=fingerprint(rocm))
    return now

"""Short ways to diagnose a made-up machine in this process."""

from dataclasses import replace

import rdna1fix
from rdna1fix.probes.python.packages import Torch
from rdna1fix.probes.software.stack import Stack

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
SPOOF = {OVERRIDE: "10.3.0"}
NODES = "sys/devices/virtual/kfd/kfd/topology/nodes"


def diagnosis_of(root, env=None, **facts):
    """`facts` replace those that were read."""
    return rdna1fix.diagnose(replace(rdna1fix.collect(root, env=env or {}), **facts))


def found(diagnosis):
    return {finding.id: finding for finding in diagnosis.findings}


def effective(diagnosis):
    return [card.effective_gfx for card in diagnosis.situation.cards]


def rocm_stack(release, **more):
    torch = Torch("/venv/torch", f"2.0.0+rocm{release}", hip=f"{release}.0")
    return Stack(torch=torch, runtime_version=release, **more)

"""Run commands with Debian's real ROCm on AMD's GPU emulator, rocjitsu, as an RX 5700 XT.

RDNA1FIX_EMULATOR names the emulator's library. docs/developing.md says what that must be.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.lab import rocm

SUITE = "experimental"
ENGINES, UNITS_IN_AN_ENGINE = 2, 20

_CARD = {
    "marketing_name": "AMD Radeon RX 5700 XT",
    "device_id": 0x731F,
    "gfx_target_version": 100100,
    "family_id": 143,
    "gpu_id": 4242,
    "simd_count": 2 * ENGINES * UNITS_IN_AN_ENGINE,
    "simd_per_cu": 2,
    "max_waves_per_simd": 20,
    "wave_front_size": 32,
    "num_shader_engines": 2 * ENGINES,  # the emulator counts shader arrays here
    "num_shader_arrays_per_engine": 2,
    "num_cu_per_sh": UNITS_IN_AN_ENGINE // 2,
    "local_mem_size": 8176 << 20,
    "mem_width": 256,
}
_UNIT = {"num_wf_slots": 40, "sgprs_per_wf": 106, "vgprs_per_wf": 256, "lds_size_kb": 64}


def _part(name, kind, *children, **more):
    return {"name": name, "type": kind, "children": children, **more}


def _link(pattern):
    """Wires for each compute unit `u` of each shader engine `e`."""
    counts = {"e": ENGINES, "u": UNITS_IN_AN_ENGINE}
    ranges = [{"var_name": name, "start": 0, "end": count} for name, count in counts.items()]
    return {"pattern": pattern, "for_ranges": ranges, "latency": 1}


def description():
    """The card, in the form that the emulator reads."""
    settings = [{"key": key, "value": str(value)} for key, value in _UNIT.items()]
    units = _part(f"cu[0:{UNITS_IN_AN_ENGINE}]", "compute_unit", config=settings)
    engines = _part(f"se[0:{ENGINES}]", "shader_engine", units)
    die = _part("xcd0", "xcd", _part("l2", "l2_cache"), _part("cp", "command_processor"), engines)
    port, unit = f"[e*{UNITS_IN_AN_ENGINE}+u]", "xcd0.se[e].cu[u]"
    links = [f"xcd0.cp.req_{port} -> {unit}.cpl", f"{unit}.req -> xcd0.l2.cpl_{port}"]
    return {
        "exec_mode": "functional",
        "num_threads": 1,
        "vm": {"arch": "rdna1", "gpu": {"device": _CARD}},
        "topology": {
            "root": _part("soc", "soc", _part("vram", "gpu_memory"), die),
            "links": list(map(_link, links)),
        },
    }


class EmulatedCard:
    """`machine` is a made-up one with an RX 5700 XT. The user's home folder is in `folder`."""

    def __init__(self, machine, folder):
        library = os.environ.get("RDNA1FIX_EMULATOR") or pytest.skip("RDNA1FIX_EMULATOR is not set")
        library = Path(library).resolve()
        (folder / "card.json").write_text(json.dumps(description()))
        (folder / "config_path").write_text(f"{folder}/card.json")
        self.folder = folder
        self._prefix = [
            *rocm.inside(SUITE, machine, folder, library.parent),
            "env",
            f"LD_PRELOAD={library}",
        ]
        self._env = {"PATH": "/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}
        self._env |= dict.fromkeys(("HOME", "TMPDIR", "ROCJITSU_RUNTIME_DIR"), str(folder))

    def run(self, *command, **variables):
        argv = [*self._prefix, *command]
        options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL}
        return subprocess.run(argv, env=self._env | variables, timeout=3600, **options)

    def rdna1fix(self, *arguments, **variables):
        return self.run(*rocm.RDNA1FIX, *arguments, **variables)

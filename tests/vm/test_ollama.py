"""The real ollama under the real systemd. It has no Vulkan, so it must be seen to take the CPU."""

import shutil

import pytest

from tests.diagnosis.helpers import OVERRIDE
from tests.lab import conda
from tests.vm import doubles, image
from tests.vm.base import run
from tests.vm.steps import changes, remember_state

pytestmark = pytest.mark.once

UNIT = f"""[Service]
User={doubles.USER}
ExecStart=/opt/ollama/bin/ollama serve
Environment="{OVERRIDE}=10.3.0"
"""
ITS_VARIABLES = "tr '\\0' '\\n' </proc/$(systemctl show -P MainPID ollama)/environ"
STARTED = "until journalctl -u ollama | grep -q 'inference compute'; do sleep 2; done"


def test_the_drop_in_comes_and_goes(lab, tmp_path):
    guest = lab.fresh("bookworm")
    image.project_disk("bookworm", tmp_path)
    shutil.copytree(conda.ollama(), tmp_path / "project/ollama", symlinks=True)
    guest.project = tmp_path / "with-ollama.img"
    run("mkfs.ext4", "-q", "-d", tmp_path / "project", guest.project, "400M")
    guest.boot().sh(f"cat >/etc/systemd/system/ollama.service <<'END'\n{UNIT}END")
    guest.sh(f"systemctl daemon-reload; systemctl start ollama; {STARTED}")
    remember_state(guest)

    found = {one["id"]: one for one in guest.json("rdna1fix diagnose", 1)["findings"]}
    sources = [one["source"] for one in found["isa-mismatch"]["evidence"]]
    assert "/etc/systemd/system/ollama.service:4" in sources
    assert "library=cpu" in found["gpu-not-found"]["evidence"][0]["value"]

    assert "apt install mesa-vulkan-drivers" in guest.sh("rdna1fix fix --yes", 3)
    guest.sh("d=/usr/share/vulkan/icd.d; mkdir -p $d; touch $d/radeon_icd.x86_64.json")
    guest.sh("echo n | rdna1fix fix", 3)
    assert changes(guest) == []

    (attempt,) = guest.json("rdna1fix fix --yes --route vulkan", 1)["attempts"]
    assert "it says library=cpu" in attempt["detail"]
    now = guest.sh(ITS_VARIABLES)
    assert "OLLAMA_VULKAN=1" in now and OVERRIDE not in now

    assert guest.json("rdna1fix rollback --yes")["restored"]
    assert changes(guest) == []
    assert f"{OVERRIDE}=10.3.0" in guest.sh(ITS_VARIABLES)

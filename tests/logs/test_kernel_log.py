"""Reading the kernel's own messages, from doubles of dmesg and the journal."""

import json

import pytest

from tests.lab import stacks
from tests.lab.parts import ON_MACHINE, need_root
from tests.logs.messages import GPU, MESSAGES


def kernel_doubles(folder, this, last):
    """A `dmesg` that is refused, and a journal that has these lines."""
    files = {
        "dmesg": "#!/bin/sh\nexit 1\n",
        "journalctl": f'#!/bin/sh\nfor boot; do :; done\nexec cat "{folder}/boot$boot"\n',
        "boot0": "".join(f"[ {n}.500000] pc kernel: {line}\n" for n, line in enumerate(this)),
        "boot-1": "".join(f"[ 9.000000] pc kernel: {line}\n" for line in last),
    }
    stacks.write(folder, files)
    for program in ("dmesg", "journalctl"):
        (folder / program).chmod(0o755)
    return f"{folder}:/usr/bin:/bin"


@pytest.mark.real
def test_a_live_machine_reads_this_boot_and_the_last(cli, make_machine, tmp_path):
    need_root()
    this = [MESSAGES["gpu-fault"][7], "kfd kfd: amdgpu: OLAND  not supported in kfd"]
    last = [GPU + "GPU reset begin!", "kfd kfd: kgd2kfd_probe failed"]
    env = {"PATH": kernel_doubles(tmp_path / "bin", this, last)}

    def findings(*arguments, **options):
        report = json.loads(cli("diagnose", "--json", *arguments, env=env, **options).stdout)
        return {finding["id"]: finding["summary"] for finding in report["findings"]}

    root = make_machine("rx5600xt")
    live = findings(prefix=[ON_MACHINE, root])
    assert "this boot" in live["gpu-fault"]
    assert "the last boot" in live["gpu-hang"]
    assert "kfd-rejected-gpu" not in live
    assert not findings("--root", root)
    for vendor in root.glob("sys/bus/pci/devices/*/vendor"):
        vendor.write_text("0x10de\n")
    assert not {"gpu-fault", "gpu-hang"} & set(findings(prefix=[ON_MACHINE, root]))


def test_gpu_messages_since_a_moment(tmp_path, monkeypatch):
    from rdna1fix.faults.kernel_log import gpu_messages_since, kernel_clock

    lines = [GPU + "old", "usb 1-1: new device", GPU + "new"]
    monkeypatch.setenv("PATH", kernel_doubles(tmp_path, lines[:1], []))
    moment = kernel_clock()
    kernel_doubles(tmp_path, lines, [])
    assert gpu_messages_since(moment) == (GPU + "new",)
    monkeypatch.setenv("PATH", "/nowhere")
    assert gpu_messages_since(0) == ()

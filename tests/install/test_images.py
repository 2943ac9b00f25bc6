"""Which initramfs is a kernel's own, and the copies of it that boot loaders keep."""

from pathlib import Path

import pytest

from rdna1fix.probes.system.kernels import find_initramfs
from rdna1fix.probes.tree import Tree
from tests.install.conftest import INSTALL
from tests.install.root import PROGRAM
from tests.lab import machine

OLD, NEW = "6.12.1-arch1-1", "6.12.4-arch1-1"


def made_up_kernel(release):
    header = bytes(0x202) + b"HdrS" + bytes(8) + (0x3000).to_bytes(2, "little")
    return header.ljust(0x3200, b"\0") + f"{release} (made@up) #1 SMP".encode()


@pytest.mark.parametrize(("file", "name"), [("pkgbase", "linux"), ("kernelbase", "6.12-x86_64")])
def test_an_image_named_for_its_package_belongs_to_the_kernel_beside_it(tmp_path, file, name):
    for release in (OLD, NEW):
        machine.write(tmp_path / f"lib/modules/{release}/{file}", name)
    machine.write(tmp_path / f"boot/initramfs-{name}.img", "image")
    (tmp_path / f"boot/vmlinuz-{name}").write_bytes(made_up_kernel(NEW))
    assert find_initramfs(Tree(tmp_path), OLD) is None
    assert find_initramfs(Tree(tmp_path), NEW).path == f"/boot/initramfs-{name}.img"


@pytest.mark.real
def test_an_image_that_holds_another_kernels_modules_is_left_alone(installed, kernels):
    image = f"/boot/initrd.img-{installed.kernel}"
    installed.sh(
        f"mkdir /lib/modules/{kernels[1]}/kernel; ln {image} /boot/initrd.img-{kernels[1]}"
    )
    before = installed.path(image).read_bytes()
    installed.json("rollback --yes")
    assert installed.path(f"/boot/initrd.img-{kernels[1]}").read_bytes() == before
    assert installed.path(image).read_bytes() != before


def with_copies(root):
    """systemd-boot's and kernelstub's copies, an owner's backup, and a hook that must not run."""
    image = f"/boot/initrd.img-{root.kernel}"
    copies = [f"/boot/efi/0123/{root.kernel}/initrd", "/boot/efi/EFI/Pop_OS-1/initrd.img"]
    root.write("/etc/initramfs/post-update.d/loader", "#!/bin/sh\nexit 1\n", 0o755)
    for copy in (*copies, f"{image}.bak"):
        root.sh(f"mkdir -p {Path(copy).parent}; cp -p {image} {copy}")
    return image, copies


def boot_guard(root, expect):
    guards = root.json(f"{INSTALL} --dry-run", expect)["guards"]
    return next(guard for guard in guards if guard["id"] == "boot-space")


@pytest.mark.real
def test_a_boot_loaders_copies_follow_the_image(stock):
    image, copies = with_copies(stock)
    stock.sh("cp -a /boot /tmp/before")
    stock.json(INSTALL)
    for copy in copies:
        assert "zz-rdna1fix.conf" in stock.sh(f"cmp {image} {copy} && lsinitramfs {copy}")
    stock.sh(f"cmp {image}.bak /tmp/before/{Path(image).name}")

    stock.write("/boot/efi/EFI/Pop_OS-1/.initrd.img.rdna1fix-new", "left by a power cut")
    stock.sh(f"{PROGRAM} rollback --yes && diff -r /tmp/before /boot")


@pytest.mark.real
def test_a_copy_needs_room_on_its_own_partition(stock):
    with_copies(stock)
    stock.sh(
        """cp -a /boot/efi /tmp; size=$(($(du -sk /tmp/efi | cut -f1) + 100))
        mount -t tmpfs -o size=${size}k none /boot/efi; cp -a /tmp/efi /boot"""
    )
    guard = boot_guard(stock, expect=3)
    assert guard["ok"] is False and guard["text"].startswith("/boot/efi/")


@pytest.mark.real
@pytest.mark.parametrize("unified", ["rm -r /boot/efi", "rm /boot/initrd*"])
def test_an_image_that_we_cannot_reach_is_a_warning_with_its_command(stock, unified):
    with_copies(stock)
    stock.sh(unified)
    guard = boot_guard(stock, expect=0)
    assert (guard["ok"], guard["commands"]) == (None, ["sudo update-initramfs -u"])

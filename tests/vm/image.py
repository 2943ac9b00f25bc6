"""Turn a Debian root into disks that GRUB boots, doing natively all that can be.

`python -m tests.vm.image SUITE` makes them ahead of time. They hold nothing of rdna1fix, which
comes on a disk of its own.
"""

import importlib.util
import shutil
import sys
from pathlib import Path

from tests.vm import doubles, packages
from tests.vm.base import GUESTS, base_root, digest, run

PASSPHRASE = "sesame"
_ARGUMENTS = "ro quiet oops=panic panic=-1 mitigations=off nowatchdog cryptomgr.notests"
_LIBRARIES = ("click", "jinja2", "markupsafe", "rich", "pygments", "markdown_it", "mdurl", "yaml")
_NEEDLESS = [
    *("getty.target", "serial-getty@.service", "apt-daily.timer", "apt-daily-upgrade.timer"),
    *("dpkg-db-backup.timer", "e2scrub_all.timer", "e2scrub_reap.service", "fstrim.timer"),
    *("systemd-journal-flush.service", "systemd-random-seed.service", "systemd-pstore.service"),
    *("systemd-binfmt.service", "systemd-logind.service", "modprobe@.service", "ldconfig.service"),
    *("dev-hugepages.mount", "dev-mqueue.mount", "sys-kernel-debug.mount", "dbus.service"),
    *("sys-kernel-tracing.mount", "grub-common.service", "systemd-update-utmp.service"),
    *("systemd-hwdb-update.service", "systemd-journal-catalog-update.service", "dbus.socket"),
]
_DRACUT_SYSTEMD = "etc/dracut.conf.d/systemd.conf"
_FILES = {
    "etc/fstab": "LABEL=root / ext4 defaults 0 0\n"
    "/dev/vdb /boot ext4 x-systemd.device-timeout=0 0 0\n"
    "/dev/vdc /opt ext4 ro,x-systemd.device-timeout=0 0 0\n",
    # On a busy host, emulation outlasts the time-outs of every unit.
    "etc/systemd/system/service.d/patient.conf": "[Service]\nTimeoutSec=900\n",
    # A kernel update runs update-grub, which replaces our menu.
    "etc/default/grub": f'GRUB_TIMEOUT=0\nGRUB_CMDLINE_LINUX="{_ARGUMENTS} console=ttyS0"\n',
    "etc/machine-id": "0123456789abcdef0123456789abcdef\n",
    "etc/kernel-img.conf": "do_symlinks = yes\nlink_in_boot = yes\n",
    "etc/dkms/framework.conf.d/quick.conf": 'compress_xz_opts="--check=crc32 -0"\n',
    "etc/initramfs-tools/conf.d/small": "MODULES=list\nCOMPRESS=zstd\nCOMPRESSLEVEL=1\n"
    "RESUME=none\nFSTYPE=ext4\n",
    # A guest has no firmware, and warning of each of amdgpu's 500 files takes minutes there.
    "etc/initramfs-tools/conf.d/no-firmware": "add_firmware() { :; }\n",
    "etc/initramfs-tools/modules": "virtio_pci\nvirtio_blk\next4\ncrc32c_generic\namdgpu\n",
    "etc/dracut.conf.d/small.conf": "hostonly=no\ncompress=cat\ndo_strip=no\nearly_microcode=no\n"
    'dracutmodules="base rootfs-block kernel-modules udev-rules fs-lib"\n'
    'drivers="virtio_pci virtio_blk ext4 crc32c_generic"\nforce_drivers+=" amdgpu "\n',
    _DRACUT_SYSTEMD: 'add_dracutmodules+=" dracut-systemd systemd-modules-load shutdown "\n',
    "etc/systemd/system/made-up-card.service": "[Unit]\nAfter=rdna1fix-guard.service\n"
    "Before=rdna1fix-check.service\n[Service]\nType=oneshot\nRemainAfterExit=yes\n"
    "ExecStart=/bin/sh /usr/share/made-up/show-card\n",
    "etc/systemd/system/agent.service": "[Unit]\n"
    "After=made-up-card.service rdna1fix-check.service\n"
    "[Service]\nExecStart=/bin/sh -c 'exec </dev/ttyS1 >/dev/ttyS1 2>&1; stty raw -echo; "
    "echo AGENT-READY; cat | sh'\n",
    "usr/share/made-up/show-card": doubles.SHOW_CARD,
    "usr/local/bin/rdna1fix": "#!/usr/bin/python3\nimport sys\nsys.path.insert(0, '/opt')\n"
    "from rdna1fix.cli.main import main\nmain()\n",
}


def chroot(root, script):
    """Run a shell script in a root, in a mount namespace of its own."""
    mounts = 'for part in proc sys dev; do mount --rbind /$part "$0/$part"; done'
    enter = 'exec chroot "$0" env -i PATH=/usr/sbin:/usr/bin sh -ec "$1"'
    return run("unshare", "--mount", "sh", "-ec", f"{mounts}; {enter}", root, script)


def _write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def configure(root, kernel):
    _write(root, _FILES)
    (root / "usr/local/bin/rdna1fix").chmod(0o755)
    doubles.write_topologies(root)
    doubles.write_pytorch(root)
    chroot(
        root,
        f"""{doubles.ADD_USER}
        systemctl mask {" ".join(_NEEDLESS)}
        systemctl add-wants multi-user.target agent.service made-up-card.service
        ln -sf vmlinuz-{kernel} /boot/vmlinuz; ln -sf initrd.img-{kernel} /boot/initrd.img
        python3 -m compileall -q /usr/lib/python3.* /home; touch /etc/.updated /var/.updated""",
    )


def prepare_boot(root, kernel, arguments):
    chroot(
        root,
        f"""if command -v dracut; then dracut --force /boot/initrd.img-{kernel} {kernel}
        else update-initramfs -u -k {kernel}; fi""",
    )
    menu = f"linux /vmlinuz {_ARGUMENTS} {arguments}\ninitrd /initrd.img\nboot\n"
    _write(root, {"boot/grub/grub.cfg": menu})
    (root / "boot/lost+found").mkdir(0o700, exist_ok=True)  # as its disk will have


def make_disks(root, folder):
    """/boot is a small disk of its own. GRUB reads it, as on a real machine."""
    folder.mkdir(exist_ok=True)
    boot = (root / "boot").rename(folder / "boot")
    (root / "boot").mkdir()
    options = ("-q", "-O", "^metadata_csum_seed", "-E", "lazy_itable_init=0")
    run("mkfs.ext4", *options, "-L", "boot", "-d", boot, folder / "boot.img", "300M")
    run("mkfs.ext4", *options, "-L", "root", "-d", root, folder / "root.img", "4G")
    boot.rename(root / "boot")


def _disks(root, kernel, folder, arguments):
    prepare_boot(root, kernel, arguments)
    make_disks(root, folder)


def _encrypted(root, kernel, folder):
    _write(
        root,
        {
            "etc/crypttab": "secret /dev/vda none luks,initramfs\n",
            "etc/initramfs-tools/modules": _FILES["etc/initramfs-tools/modules"] + "xts\necb\n",
        },
    )
    _disks(root, kernel, folder, "root=/dev/mapper/secret console=ttyS0 console=tty0")
    clear, image = (folder / "root.img").rename(folder / "clear.img"), folder / "root.img"
    secret = ("--object", f"secret,id=key,data={PASSPHRASE}")
    run("truncate", "--size=4100M", image)
    # Not by qemu-img, which times its hashing and gives up on a fast machine.
    cheap = ("--type=luks1", "--pbkdf-force-iterations=1000")
    run("cryptsetup", "luksFormat", "--batch-mode", *cheap, "--key-file=-", image, input=PASSPHRASE)
    target = f"driver=luks,key-secret=key,file.filename={image}"
    run(
        "qemu-img",
        "convert",
        *secret,
        "-n",
        "--target-is-zero",
        "--target-image-opts",
        clear,
        target,
    )
    clear.unlink()


def boot_loaders(root, folder):
    start = "search --label boot --set=root\nconfigfile /grub/grub.cfg\n"
    _write(root, {"tmp/start.cfg": start})
    modules = "biosdisk ext2 search linux configfile normal boot"
    chroot(root, f"grub-mkimage -O i386-pc -p /grub -c /tmp/start.cfg -o /tmp/grub.img {modules}")
    shutil.move(root / "tmp/grub.img", folder)
    if (shim := root / "usr/lib/shim/shimx64.efi.signed").exists():
        _write(folder, {"esp/EFI/debian/grub.cfg": start, "esp/EFI/BOOT/grub.cfg": start})
        shutil.copy(shim, folder / "esp/EFI/BOOT/BOOTX64.EFI")
        signed = root / "usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed"
        shutil.copy(signed, folder / "esp/EFI/BOOT/grubx64.efi")
        shutil.copy(shim.with_name("mmx64.efi.signed"), folder / "esp/EFI/BOOT/mmx64.efi")


def kernel_of(suite):
    """The release of the kernel that a guest starts with."""
    return next((base_root(suite) / "boot").glob("vmlinuz-*")).name.removeprefix("vmlinuz-")


def images(suite):
    """A folder with GRUB and `plain` disks.

    Debian 12 has `luks` ones too, and Debian 13 `no-systemd` ones, whose initramfs lacks systemd.
    """
    recipe = digest("base.py", "image.py", "doubles.py", "light_torch.py", "packages.py")
    folder = GUESTS / suite / f"images-{recipe}"
    if not (folder / "done").exists():
        kernel, root = kernel_of(suite), folder / "root"
        for old in folder.parent.glob("images-*"):
            shutil.rmtree(old)
        folder.mkdir()
        run("cp", "-a", base_root(suite), root)
        configure(root, kernel)
        packages.write_small_source(root, kernel, root / "usr/src")
        boot_loaders(root, folder)
        if suite == "bookworm":
            chroot(root, f"dpkg -i {packages.write_update(root)}; rm /tmp/*.deb")
            _write(root, {"etc/cryptsetup-initramfs/conf-hook": "CRYPTSETUP=n\n"})
            hidden = (root / "usr/share/initramfs-tools/hooks").glob("crypt*")
            run("chmod", "-x", *(hooks := list(hidden)))
        _disks(root, kernel, folder / "plain", "root=/dev/vda console=ttyS0")
        if suite == "bookworm":
            run("chmod", "+x", *hooks)
            (root / "etc/cryptsetup-initramfs/conf-hook").write_text("")
            _encrypted(root, kernel, folder / "luks")
        else:
            (root / _DRACUT_SYSTEMD).unlink()
            _disks(root, kernel, folder / "no-systemd", "root=/dev/vda console=ttyS0")
        (folder / "done").touch()
    return folder


def project_disk(suite, folder):
    """A disk with rdna1fix as it is now and its libraries, compiled by the guest's Python."""
    files = folder / "project"
    for name in ("rdna1fix", "packaging", *_LIBRARIES):
        source = Path(importlib.util.find_spec(name).origin).parent
        shutil.copytree(source, files / name, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    script = 'mount --bind "$0" "$1/opt"; chroot "$1" python3 -m compileall -q -x lexers/ /opt'
    run("unshare", "--mount", "sh", "-ec", script, files, base_root(suite))
    run("mkfs.ext4", "-q", "-d", files, folder / "project.img", "64M")
    return folder / "project.img"


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(images(name))

"""Make a Debian root with mmdebstrap, once, and trim it so that it is cheap to emulate.

Nothing of rdna1fix is in here, so the result stays in the cache. `python -m tests.vm.base SUITE`
makes one ahead of time.
"""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab.parts import CACHE

GUESTS = CACHE / "guests"

_EVERYWHERE = [
    *("systemd-sysv", "udev", "kmod", "e2fsprogs", "zstd", "xz-utils", "python3", "dkms"),
    *("linux-image-amd64", "linux-headers-amd64", "mokutil", "libgcc-s1", "procps"),
]
_PACKAGES = {
    "bookworm": [
        *("initramfs-tools", "busybox", "cryptsetup", "cryptsetup-initramfs", "dbus"),
        *("grub-common", "grub-pc-bin", "grub-efi-amd64-signed", "shim-signed", "openssl"),
    ],
    "trixie": ["dracut", "grub-common", "grub-pc-bin"],
}
#: These and what they need stay; depmod and the initramfs would spend minutes on the rest.
MODULES = [
    *("amdgpu", "virtio_pci", "virtio_blk", "ext4", "crc32c_generic", "efivarfs", "autofs4"),
    *("dm-crypt", "xts", "ecb", "aesni-intel", "algif_skcipher", "button", "evdev"),
]


def run(*argv, **options):
    """Run a tool of the host, which must succeed, and return what it printed."""
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{argv}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def digest(*names):
    """A name for what these files of ours make, so that the cache follows their changes."""
    recipe = b"".join(Path(__file__).with_name(name).read_bytes() for name in names)
    return hashlib.sha256(recipe).hexdigest()[:8]


def sources(suite):
    """The suite and its security updates, on the mirror that this machine's apt uses."""
    listed = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian").split()
    main = next(uri for uri in listed if "security" not in uri)
    security = next(uri for uri in listed if "security" in uri)
    return [f"deb {main} {suite} main", f"deb {security} {suite}-security main"]


def trim_modules(root, kernel, inside="/"):
    """Remove the kernel modules that the guests never load, from a folder `inside` a root.

    The index is made by the root's own depmod, since each release of kmod writes other bytes.
    """
    depmod = ("chroot", root, "/sbin/depmod", "-b", inside, kernel)
    run(*depmod)
    folder = Path(f"{root}/{inside}/lib/modules", kernel)
    wanted = {name.replace("-", "_") for name in MODULES}
    keep = set()
    for line in (folder / "modules.dep").read_text().splitlines():
        paths = line.replace(":", "").split()
        if Path(paths[0]).name.split(".")[0].replace("-", "_") in wanted:
            keep.update(paths)
    for module in (folder / "kernel").rglob("*.ko*"):
        if str(module.relative_to(folder)) not in keep:
            module.unlink()
    run("find", folder / "kernel", "-type", "d", "-empty", "-delete")
    run(*depmod)


def base_root(suite):
    """The folder with a trimmed Debian `suite`, its kernel, headers and DKMS."""
    root = GUESTS / suite / f"base-{digest('base.py')}"
    if not root.exists():
        draft = root.with_name("draft")
        shutil.rmtree(root.parent, ignore_errors=True)
        root.parent.mkdir(parents=True)
        run(
            *("mmdebstrap", "--variant=apt", "--mode=root"),
            "--include=" + ",".join(_EVERYWHERE + _PACKAGES[suite]),
            *(f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in ("doc", "man", "locale")),
            "--dpkgopt=force-unsafe-io",
            "--skip=cleanup/apt/lists",
            *(suite, draft, *sources(suite)),
        )
        for kernel in (draft / "usr/lib/modules").iterdir():
            trim_modules(draft, kernel.name)
        draft.rename(root)
    return root


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(base_root(name))

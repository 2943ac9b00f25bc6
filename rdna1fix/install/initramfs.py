"""Rebuild a kernel's initramfs so that a complete image is in place even after a power cut.

The distributions' own commands rename a new image before they sync it, or overwrite the old one. So
we let the generator write to a scratch folder. Then we check the image, copy it, sync it, and only
then rename it. The distributions' hooks also overwrite a boot loader's copy in place, so we replace
those copies ourselves.
"""

import filecmp
import hashlib
import re
import shutil
from pathlib import Path

from rdna1fix import debug, storage
from rdna1fix.errors import Failed
from rdna1fix.frozen import frozen
from rdna1fix.install import paths, tools
from rdna1fix.probes.system.install_records import MODULES
from rdna1fix.probes.system.kernels import BOOT_FOLDERS, find_initramfs, probe_kernels
from rdna1fix.probes.tree import Tree

#: Where systemd-boot and Pop!_OS's kernelstub keep a copy, below a boot loader's partition.
_COPIES = ("*/{kernel}/{hidden}initr*", "EFI/*/{hidden}initr*")
#: A new image that lacks one of these, where the old one had it, may not find the root disk.
_VITAL = frozenset({"init", "cryptsetup", "systemd-cryptsetup", "lvm", "mdadm", "zpool"})


@frozen
class Generator:
    """A tool that makes initramfs images.

    `program` makes an image and `lister` lists one. `mark` is a file that only its images contain.
    """

    name: str
    program: str
    lister: str
    mark: str

    def command(self, kernel: str, output: Path) -> list[str]:
        """Return the command that writes an image for this kernel to `output`."""
        if self.program == "mkinitramfs":
            return [self.program, "-o", str(output), kernel]
        if self.program == "dracut":
            return [self.program, "--force", "--tmpdir", str(paths.WORK), str(output), kernel]
        return [self.program, *_preset_config(kernel), "-k", kernel, "-g", str(output)]


def _names(listing: str) -> frozenset[str]:
    """Return the file names in an image's listing, without their folders."""
    lines = listing.splitlines()
    return frozenset(re.split("[/ ]", line.partition(" -> ")[0])[-1] for line in lines)


GENERATORS = (
    Generator("initramfs-tools", "mkinitramfs", "lsinitramfs", "initramfs.conf"),
    Generator("dracut", "dracut", "lsinitrd", "dracut-lib.sh"),
    Generator("mkinitcpio", "mkinitcpio", "lsinitcpio", "buildconfig"),
)


def _preset_config(kernel: str) -> list[str]:
    """Return the option that gives mkinitcpio the config file named in the kernel's preset."""
    tree = Tree()
    preset = tree.text(f"/etc/mkinitcpio.d/{tree.word(f'{MODULES}/{kernel}/pkgbase')}.preset")
    named = dict(re.findall(r"^(ALL|default)_config=[\"']?([^\"'\s]+)", preset or "", re.M))
    config = named.get("default") or named.get("ALL")
    # Naming the usual file would switch off the drop-ins beside it.
    return ["-c", config] if config and config != "/etc/mkinitcpio.conf" else []


def generator_for(image: Path) -> Generator | None:
    """Return the installed generator. If there are several, prefer the one that made this image."""
    installed = [each for each in GENERATORS if tools.find(each.program)]
    if not installed:
        return None
    if len(installed) > 1:
        for generator in installed:
            if generator.mark in _names(tools.ask(generator.lister, image)):
                return generator
    return installed[0]


def image_of(kernel: str) -> Path | None:
    """Return the path of a kernel's initramfs, or None."""
    found = find_initramfs(Tree(), kernel)
    return Path(found.path).resolve() if found else None


def _on_boot_partitions(kernel: str, hidden: str = "") -> list[Path]:
    found: set[Path] = set()
    for top in map(Path, BOOT_FOLDERS):
        for pattern in _COPIES:
            with debug.ignoring(OSError):
                found.update(top.glob(pattern.format(kernel=kernel, hidden=hidden)))
    return sorted(found)


def copies_of(image: Path, kernel: str) -> list[Path]:
    """Return the boot loaders' own copies of an image. Those are the files that really boot."""
    copies = []
    for path in _on_boot_partitions(kernel):
        with debug.ignoring(OSError):
            if not path.samefile(image) and filecmp.cmp(path, image, shallow=False):
                copies.append(path.resolve())
    return copies


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _put(source: Path, image: Path) -> None:
    """Replace an image with a copy of `source`.

    A boot loader does not replay the file system's journal, so each step is flushed before the
    next.
    """
    draft = storage.draft_of(image)
    try:
        tools.remove(draft)
        draft.touch(0o600)
        shutil.copyfile(source, draft)
        with debug.ignoring(PermissionError):  # FAT has no modes
            shutil.copystat(source, draft)
        tools.flush(draft)
        with image.open("rb"):  # While it is open, the old image's blocks cannot be reused.
            draft.replace(image)
            tools.flush(image)
    finally:
        tools.remove(draft)


def _regenerate(kernel: str, image: Path) -> Path | None:
    """Make a new image in the scratch folder, check it, and return its path.

    Returns None if there is nothing to do. That is so if the image and the system both have our
    modprobe rule, or both lack it.
    """
    if (generator := generator_for(image)) is None:
        return None
    listing = tools.ask(generator.lister, image)
    releases = set(re.findall(r"lib/modules/([0-9][^/\s]*)/", listing))
    if releases and kernel not in releases:  # The image belongs to another kernel.
        return None
    old_files = _names(listing)
    if (paths.RULE.name in old_files) == paths.RULE.exists():
        return None
    made = paths.WORK / "initramfs"
    tools.run(*generator.command(kernel, made))
    shutil.copymode(image, made)
    files = _names(tools.ask(generator.lister, made))
    required = (old_files & _VITAL) | {"init"}
    lost = sorted(required - files)
    if lost:
        raise Failed(
            f"The initramfs that {generator.name} made for {kernel} lacks {', '.join(lost)}, and "
            "might not boot. The old one was left in place.",
            f"Repair the set-up of {generator.name} before the next kernel update uses it.",
        )
    if (paths.RULE.name in files) != paths.RULE.exists():
        raise Failed(
            f"{generator.name} did not bring the initramfs up to date with {paths.RULE.parent}.",
            "With mkinitcpio, add modconf to HOOKS.",
        )
    return made


def add_rule(kernel: str) -> None:
    """Rebuild the image with our modprobe rule in it, and save the one from before."""
    image = image_of(kernel)
    if image is None:
        return
    made = _regenerate(kernel, image)
    if made is None:
        return
    saved = paths.SAVED_IMAGES / kernel
    tools.remove(saved)
    paths.SAVED_IMAGES.mkdir(mode=0o700, exist_ok=True)
    saved.mkdir()
    shutil.copy2(image, saved / "image")
    tools.flush(saved)
    storage.write_synced(saved / "hashes", f"{_digest(image)} {_digest(made)}\n")
    for place in (image, *copies_of(image, kernel)):
        _put(made, place)


def _saved_before(kernel: str, image: Path) -> Path | None:
    """Return the saved image from before the install, if it can be put back.

    It can if the saved file is undamaged and the image that we made is still in place.
    """
    saved = paths.SAVED_IMAGES / kernel
    with debug.ignoring(OSError, ValueError):
        if (saved / "hashes").read_text().split() == [_digest(saved / "image"), _digest(image)]:
            return saved / "image"
    return None


def remove_drafts(kernel: str) -> None:
    """Remove the half-written images that a power cut left."""
    if image := image_of(kernel):
        tools.remove(storage.draft_of(image))
    for draft in _on_boot_partitions(kernel, hidden="."):
        if draft.name.endswith(storage.DRAFT_SUFFIX):
            tools.remove(draft)


def drop_rule() -> None:
    """Remove our rule from every image that has it, including images that others made later.

    A boot loader's copy is found by comparing it with its image. So a copy gets the rule after its
    image and loses it before its image. Then a copy that has the rule can always be found.
    """
    for kernel in (each.release for each in probe_kernels(Tree())):
        if image := image_of(kernel):
            remove_drafts(kernel)
            if clean := _saved_before(kernel, image) or _regenerate(kernel, image):
                for place in (*copies_of(image, kernel), image):
                    _put(clean, place)

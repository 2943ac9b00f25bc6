"""Read the state of DKMS from its folders, or from the lines that `dkms status` prints.

We prefer the folders, because `dkms status` is slow and executes every dkms.conf.
"""

import os
import re
from collections.abc import Iterator

from rdna1fix import debug
from rdna1fix.frozen import frozen
from rdna1fix.identity import DKMS_PACKAGE, MODULE_FILE
from rdna1fix.probes.system.install_records import DESTINATIONS, DKMS_TREE
from rdna1fix.probes.tree import Tree

AMD_PACKAGE = "amdgpu"
MODULE_SUFFIXES = (".ko", ".ko.xz", ".ko.zst", ".ko.gz")

_FIELD = r"[\w.+~-]{1,100}"
_STATUS = re.compile(
    rf"(?P<module>{_FIELD})(?:/|, )(?P<version>[\w.+~:-]{{1,100}}?)"
    rf"(?:, (?P<kernel>{_FIELD}), (?P<arch>{_FIELD}))?"
    r": (?P<state>added|built|installed-weak|installed|broken)(?P<rest>(?: from \S+)?(?: \(.*)?)"
)
_LOG_TITLE = re.compile(r"make\.log for \S+ for kernel (\S+)")
_LOG_ERROR = re.compile(r"^.{0,300}?(?:error:|ERROR:|\*\*\* ).*", re.MULTILINE)
_DIFFERS = "Differences between built and installed modules"
_LONGEST_ERROR = 300


@frozen
class DkmsEntry:
    """One line of `dkms status`. A package that is only `added`, or `broken`, has no kernel."""

    module: str
    version: str
    state: str
    kernel: str | None = None
    arch: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def installed(self) -> bool:
        """Whether the module is installed for its kernel."""
        return self.state.startswith("installed")

    @property
    def differs(self) -> bool:
        """Whether the installed file is not the one that DKMS built."""
        return any("Diff" in note for note in self.notes)

    @property
    def missing(self) -> bool:
        """Whether DKMS says that a file of the module is missing."""
        return any("missing" in note.lower() for note in self.notes)

    @property
    def line(self) -> str:
        """The entry as a current DKMS prints it."""
        where = f", {self.kernel}, {self.arch}" if self.kernel else ""
        notes = "".join(f" ({note})" for note in self.notes)
        return f"{self.module}/{self.version}{where}: {self.state}{notes}"


@frozen
class FailedBuild:
    """A make.log that DKMS left in its build folder, as it does only after a failure."""

    module: str
    version: str
    log: str
    kernel: str | None = None
    error: str = ""


def parse_status_line(line: str) -> DkmsEntry | None:
    """Parse a line of `dkms status`, as DKMS 2.2 to 3.4 print it. Return None for another line."""
    match = _STATUS.fullmatch(line.strip())
    if not match:
        return None
    notes = tuple(dict.fromkeys(re.findall(r"\(([^()]*)\)", match["rest"])))
    module, version, state, kernel, arch = match.group(
        "module", "version", "state", "kernel", "arch"
    )
    return DkmsEntry(module, version, state, kernel, arch, notes)


def _size(tree: Tree, stem: str) -> int | None:
    for suffix in MODULE_SUFFIXES:
        try:
            return os.path.getsize(tree.locate(stem + suffix))
        except OSError:
            debug.swallowed()
            continue
    return None


def _built(tree: Tree, module: str, version: str, kernel: str, arch: str) -> DkmsEntry:
    folder = f"{DKMS_TREE}/{module}/{version}/{kernel}/{arch}"
    if tree.resolve(f"{DKMS_TREE}/{module}/kernel-{kernel}-{arch}") != tree.resolve(folder):
        return DkmsEntry(module, version, "built", kernel, arch)
    name = MODULE_FILE if module == DKMS_PACKAGE else module
    built = _size(tree, f"{folder}/module/{name}")
    sizes = [_size(tree, f"/lib/modules/{kernel}/{place}/{name}") for place in DESTINATIONS]
    if built is not None and built not in sizes and tree.exists(f"/lib/modules/{kernel}"):
        return DkmsEntry(module, version, "installed", kernel, arch, (_DIFFERS,))
    return DkmsEntry(module, version, "installed", kernel, arch)


def _versions(tree: Tree) -> Iterator[tuple[str, str]]:
    for module in (AMD_PACKAGE, DKMS_PACKAGE):
        for version in tree.names(f"{DKMS_TREE}/{module}"):
            if version != "original_module" and not version.startswith("kernel-"):
                yield module, version


def probe_dkms(tree: Tree) -> tuple[DkmsEntry, ...]:
    """Return the entries of AMD's package and of ours, as `dkms status` would list them."""
    entries: list[DkmsEntry] = []
    for module, version in _versions(tree):
        folder = f"{DKMS_TREE}/{module}/{version}"
        if not tree.exists(f"{folder}/source/dkms.conf"):
            entries.append(DkmsEntry(module, version, "broken"))
            continue
        builds = [
            _built(tree, module, version, kernel, arch)
            for kernel in tree.names(folder)
            if kernel[0].isdigit()
            for arch in tree.names(f"{folder}/{kernel}")
            if tree.exists(f"{folder}/{kernel}/{arch}/module")
        ]
        entries += builds or [DkmsEntry(module, version, "added")]
    return tuple(entries)


def probe_failed_builds(tree: Tree) -> tuple[FailedBuild, ...]:
    """Return the builds of AMD's package and of ours that ended in an error."""
    failed = []
    for module, version in _versions(tree):
        log = f"{DKMS_TREE}/{module}/{version}/build/make.log"
        content = tree.text(log) or ""
        if error := _LOG_ERROR.search(content):
            title = _LOG_TITLE.search(content)
            kernel = title[1] if title else None
            failed.append(FailedBuild(module, version, log, kernel, error[0][:_LONGEST_ERROR]))
    return tuple(failed)

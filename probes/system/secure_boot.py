"""Find out whether the kernel demands signed modules, and whether it trusts DKMS's key."""

import re

from rdna1fix.frozen import frozen
from rdna1fix.probes.tree import Tree

_EFIVARS = "/sys/firmware/efi/efivars"
_SHIM = "605dab50-e046-4300-abb6-3dd810dd8b23"
SECURE_BOOT = f"{_EFIVARS}/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_VALIDATION_OFF = f"{_EFIVARS}/MokSBStateRT-{_SHIM}"
_ENFORCE = "/sys/module/module/parameters/sig_enforce"
_LOCKDOWN = "/sys/kernel/security/lockdown"
_KEY_LISTS = (
    "/sys/firmware/efi/mok-variables/MokListRT",
    f"{_EFIVARS}/MokListRT-{_SHIM}",
    f"{_EFIVARS}/db-d719b2cb-3d3a-4596-a3bc-dad00e67656f",
)
_ON = b"\1"


@frozen
class SecureBoot:
    """The state of module signing. `enrolled` is None if the firmware's keys cannot be read."""

    enforced: bool = False
    key: str = "/var/lib/dkms/mok.key"
    certificate: str = "/var/lib/dkms/mok.pub"
    has_certificate: bool = False
    enrolled: bool | None = None


def _flag(tree: Tree, variable: str) -> bool:
    """Read a one-byte EFI variable. Its value follows four bytes of attributes."""
    return (tree.data(variable) or b"")[4:] == _ON


def _key_files(tree: Tree, usual: tuple[str, str]) -> tuple[str, str]:
    extra = "/etc/dkms/framework.conf.d"
    files = [f"{extra}/{name}" for name in tree.names(extra) if name.endswith(".conf")]
    chosen: dict[str, str] = {}
    for path in ("/etc/dkms/framework.conf", *files):
        chosen.update(re.findall(r"^\s*(mok_\w+)=[\"']?([^\"'\s]+)", tree.text(path) or "", re.M))
    if "mok_signing_key" in chosen:
        return chosen["mok_signing_key"], chosen.get("mok_certificate", SecureBoot.certificate)
    return usual[0], chosen.get("mok_certificate", usual[1])


def is_enforced(tree: Tree) -> bool:
    """Return whether the kernel refuses modules that are not signed."""
    on = _flag(tree, SECURE_BOOT) and not _flag(tree, _VALIDATION_OFF)
    # Arch's kernel, unlike most, is not locked down by Secure Boot.
    lenient = "[none]" in (tree.word(_LOCKDOWN) or "") and tree.word(_ENFORCE) == "N"
    return (on and not lenient) or tree.word(_ENFORCE) == "Y"


def probe_secure_boot(tree: Tree, usual_files: tuple[str, str]) -> SecureBoot:
    """Read the state of module signing.

    A certificate is enrolled if one of the firmware's lists contains all its bytes.
    """
    if not is_enforced(tree):
        return SecureBoot()
    key, certificate = _key_files(tree, usual_files)
    content = tree.data(certificate)
    if not content:
        return SecureBoot(True, key, certificate, enrolled=False)
    lists = [tree.data(path) for path in _KEY_LISTS]
    enrolled: bool | None = any(content in keys for keys in lists if keys)
    if not enrolled and lists[0] is None and tree.exists(_KEY_LISTS[0]):
        enrolled = None
    return SecureBoot(True, key, certificate, has_certificate=True, enrolled=enrolled)

"""List the messages about loading, building and reaching the driver."""

from rdna1fix.faults.message import Message

_DEVICE = r"[0-9a-f]{4}\b"

#: By the id of the finding that they are evidence for.
OF_THE_DRIVER = {
    "pcie-atomics": [
        Message("kernel", "skipped device 1002:", rf"{_DEVICE}, PCI rejects atomics"),
        Message("HIP", "atomics not enabled, hostcall not supported"),
    ],
    "kfd-rejected-gpu": [
        Message("kernel", "skipped device 1002:", _DEVICE),
        Message("kernel", " is missing in supported_devices"),
        Message("kernel", " NOT added due to errors"),
        Message("kernel", " not supported in kfd"),
        Message("kernel", "kgd2kfd_probe failed"),
    ],
    "kfd-permission": [
        Message(
            "ROCr",
            "/dev/kfd",
            r"(?: read-write)?'?: (?:[Pp]ermission denied|[Oo]peration not permitted)",
        ),
        Message("ROCr", "Failed to open /dev/dri/renderD", r"\d+: Permission denied"),
        Message("ollama", "amdgpu devices detected but permission problems"),
    ],
    "kfd-missing": [
        Message("ROCr", "/dev/kfd", r"(?: read-write|\\?\"|')?: [Nn]o such file"),
    ],
    "driver-not-loaded": [
        Message("rocminfo", "ROCk module is NOT ", r"(?:loaded|live)"),
        Message("modprobe", "Module amdgpu not found"),
        Message("kernel", "Fatal error during GPU init"),
    ],
    "driver-blacklisted": [
        Message("kernel", "Module amdgpu is blacklisted"),
        Message("systemd", "Module 'amdgpu' is ", r"(?:blacklisted|deny-listed)"),
        Message("kernel", "VGACON disables amdgpu"),
    ],
    "module-key-rejected": [
        Message("modprobe", "Key was rejected by service", where="our-insert"),
        Message("modprobe", "Required key not available", where="our-insert"),
        Message(
            "kernel",
            "Loading of ",
            r"(?:unsigned module|module with \w+ \w+) is rejected",
            where="no-other-insert",
        ),
        Message("kernel", "unsigned module loading is restricted", where="no-other-insert"),
    ],
    "dkms-wrong-kernel": [
        Message(
            "modprobe",
            "could not insert ",
            r"(?:'amdgpu\w*'|module \S{0,200}amdgpu\S{0,30}): "
            "(?:Exec format error|Invalid module format|Unknown symbol)",
        ),
        Message("kernel", "amdgpu: version magic "),
        Message("kernel", "amdgpu: disagrees about version of symbol"),
        Message("kernel", "amdgpu: Unknown symbol "),
    ],
    "dkms-build-failed": [
        Message("DKMS", "Bad return status for module build", where="our-build"),
        Message(
            "DKMS",
            "Error! ",
            r" ?(?:Build of \S{1,80} failed for|Application of patch \S{1,200} failed)",
            where="our-build",
        ),
        Message(
            "DKMS",
            " failed for ",
            r"(?:module\(s\) )?(?:\S{1,60}\(\d+\) ){0,9}amdgpu\((?:6|7|10)\)",
        ),
        Message(
            "make",
            "*** [",
            r"(?:\S{1,100}: )?(?:/var/lib/dkms/amdgpu/|/tmp/amd\.)\S{0,300}\] Error",
        ),
    ],
    "dkms-headers-missing": [
        Message(
            "DKMS",
            "kernel headers for ",
            r"(?:this kernel do(?:es)? not seem to be installed"
            r"|kernel \S{1,100} cannot be found)",
            where="our-build",
        ),
        Message("DKMS", "kernel source for this kernel does not seem", where="our-build"),
        Message("DKMS", "No kernel headers were found, skipping", where="our-build"),
    ],
    "dkms-stale": [
        Message("DKMS", "Could not locate dkms.conf file", where="our-build"),
        Message("DKMS", "Could not find module source directory", where="our-build"),
        Message("DKMS", "source directory or the symbolic link pointing", where="our-build"),
        Message("DKMS", "DKMS tree already contains", where="our-build"),
        Message("DKMS", "between built and installed module", where="our-build"),
    ],
    "boot-full": [
        Message("initramfs", "/boot/", r"\S{0,200}: (?:write error: )?No space left on device"),
        Message(
            "initramfs",
            "No space left on device",
            r"[^/]{0,300}?(?:mkinitramfs failure|update-initramfs: failed"
            r"|dracut\S{0,4}: [Cc]reation of|Image generation FAILED)",
        ),
        Message(
            "initramfs",
            "cannot write ",
            r"(?:compressed )?block[^/]{0,100}?mkinitramfs failure",
        ),
        Message("initramfs", "on the /boot filesystem"),
    ],
}

"""Debian's real ROCm runtime, HIP, rocBLAS and MIOpen, each release in a root of its own."""

import subprocess
import tempfile

from rdna1fix.probes.software import dpkg_version
from rdna1fix.probes.tree import Tree
from tests.lab import debian
from tests.lab.parts import CACHE, ON_MACHINE, cached, need_program, need_root

#: Suites, the last of which has the libraries.
SUITES = {"sid": ("sid",), "experimental": ("sid", "experimental")}
#: MIOpen compiles its kernels as it goes, and Debian's does not depend on all that this takes.
_PACKAGES = "python3,libmiopen1,libamdhip64-dev,hipcc,g++"


def root(suite, packages=_PACKAGES, name=None):
    """The folder, which is made once: 3 to 5 GB."""

    def make(folder):
        sources = [
            f"deb [signed-by={debian.KEYRING}] {debian.mirror()} {name} main"
            for name in SUITES[suite]
        ]
        argv = [need_program("mmdebstrap"), "--quiet", "--variant=essential", "--mode=root"]
        argv += [f"--include={packages}", "--dpkgopt=force-unsafe-io"]
        settings = {"Acquire::Check-Valid-Until": "false", "APT::Sandbox::User": "root"}
        settings["APT::Default-Release"] = suite
        argv += [f'--aptopt={name} "{value}"' for name, value in settings.items()]
        subprocess.run([*argv, "sid", folder, *sources], check=True)

    return cached(CACHE / "rocm" / (name or suite), make)


_ENTER = """for part in /proc /sys /dev "$1" "$2"; do
    mkdir -p "$0$part"; mount --rbind "$part" "$0$part"
done
[ -z "${HIDE:-}" ] || mount -t tmpfs none "$0$HIDE"
shift 2; exec chroot "$0" "$@"
"""


def release(suite):
    """The ROCm release of its MIOpen."""
    return dpkg_version(Tree(root(suite)), "libmiopen1")


def _clang(suite):
    return max(root(suite).glob("usr/bin/clang-[0-9][0-9]")).name


def find_solvers(suite, machine, variables, *directions):
    """Run find_solvers.py on a made-up machine, with MIOpen's caches in that machine's folder.

    The variable HIDE names a folder of the root that is to look empty.
    """
    need_root()
    lab = ON_MACHINE.parent
    with tempfile.TemporaryDirectory(dir=machine) as home:
        env = {"PATH": "/usr/sbin:/usr/bin", "HOME": home, "TMPDIR": home, "MIOPEN_LOG_LEVEL": "5"}
        if suite == "sid":  # it cannot find its assembler by itself
            env["MIOPEN_EXPERIMENTAL_GCN_ASM_PATH"] = f"/usr/bin/{_clang(suite)}"
        argv = [ON_MACHINE, machine, "sh", "-ec", _ENTER, root(suite), machine, lab]
        argv += ["python3", lab / "find_solvers.py", *directions]
        return subprocess.run(
            argv, env=env | variables, capture_output=True, text=True, timeout=900
        )

"""Debian's real ROCm runtime, HIP, rocBLAS and MIOpen, each release in a root of its own."""

import subprocess
import sysconfig
import tempfile

from rdna1fix.probes.software.installations import dpkg_version
from rdna1fix.probes.tree import Tree
from tests.lab import debian
from tests.lab.parts import CACHE, ON_MACHINE, REPO, cached, need_program, need_root

#: Suites, the last of which has the libraries.
SUITES = {"sid": ("sid",), "experimental": ("sid", "experimental")}
#: MIOpen compiles its kernels as it goes, and Debian's does not depend on all that this takes.
_PACKAGES = "python3,libmiopen1,libamdhip64-dev,hipcc,g++"
_OUR_PACKAGES = sysconfig.get_path("purelib")
#: Starts rdna1fix in a root. PYTHONPATH would also show our PyTorch to the root's Python.
RDNA1FIX = (
    *("python3", "-B", "-c"),
    f"import runpy, sys; sys.path[:0] = {[str(REPO), _OUR_PACKAGES]}; "
    "runpy.run_module('rdna1fix', run_name='__main__')",
)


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


_ENTER = """for part in /proc /sys /dev $(printf %s "$1" | tr : ' '); do
    mkdir -p "$0$part"; mount --rbind "$part" "$0$part"
done
[ -z "${HIDE:-}" ] || mount -t tmpfs none "$0$HIDE"
shift; exec chroot "$0" "$@"
"""


def inside(suite, machine, *shared):
    """The words that start a command in a suite's root, on a made-up machine.

    The `shared` folders, this project and its packages keep their paths there.
    """
    need_root()
    folders = ":".join(map(str, (machine, REPO, _OUR_PACKAGES, *shared)))
    return [ON_MACHINE, machine, "sh", "-ec", _ENTER, root(suite), folders]


def release(suite):
    """The ROCm release of its MIOpen."""
    return dpkg_version(Tree(root(suite)), "libmiopen1")


def _clang(suite):
    return max(root(suite).glob("usr/bin/clang-[0-9][0-9]")).name


def find_solvers(suite, machine, variables, *directions):
    """Run find_solvers.py on a made-up machine, with MIOpen's caches in that machine's folder.

    The variable HIDE names a folder of the root that is to look empty.
    """
    lab = ON_MACHINE.parent
    with tempfile.TemporaryDirectory(dir=machine) as home:
        env = {"PATH": "/usr/sbin:/usr/bin", "HOME": home, "TMPDIR": home, "MIOPEN_LOG_LEVEL": "5"}
        if suite == "sid":  # it cannot find its assembler by itself
            env["MIOPEN_EXPERIMENTAL_GCN_ASM_PATH"] = f"/usr/bin/{_clang(suite)}"
        argv = [*inside(suite, machine), "python3", lab / "find_solvers.py", *directions]
        return subprocess.run(
            argv, env=env | variables, capture_output=True, text=True, timeout=900
        )

"""A venv in which the real CPU PyTorch poses as a ROCm build on a made-up card.

A fault is a dict. `op` names a function of torch.nn.functional, torch or Tensor, and `do` is one of
wrong (one element), nan, raise, abort, segfault, spin, deaf (spins, ignores SIGTERM, has a child)
and slow (by `seconds`). `say` is printed first. It strikes only if all of these that it has hold:

    above       the last dimension of the first argument is larger
    dtype       the first argument's, such as "float16"
    training    whether that argument needs a gradient
    miopen      whether torch.backends.cudnn.enabled
    when        these variables have these values; None is unset
    unless      not all of these do
    after       a fault with this `leaves` has struck, in any process

Of two faults in one function, the later in the list strikes first.
"""

import importlib.util
import json
import shutil
import sys
import venv
from pathlib import Path

import pytest

from tests.lab import stacks
from tests.lab.lend_pip import lend_pip

#: Leave out `gfx` or `bus` for a PyTorch too old to give them. `free` is in bytes.
RX5600XT = dict(name="AMD Radeon RX 5600 XT", gfx="gfx1010", bus=3)


def _site(folder):
    return folder / "lib/python{}.{}/site-packages".format(*sys.version_info)


def _link_all(source, target, but):
    target.mkdir()
    for entry in source.iterdir():
        if entry.name not in but:
            (target / entry.name).symlink_to(entry)


def real_torch():
    spec = importlib.util.find_spec("torch") or pytest.skip("PyTorch is not installed")
    return Path(spec.origin).parent


def version_text(rocm, release):
    return (
        f"__version__ = '{release}+rocm{rocm}'\nhip = '{rocm}.0'\n"
        "cuda = rocm = xpu = None\ndebug = False\ngit_version = ''\n"
    )


def set_version(python, rocm, release="2.13.0"):
    """Make it another build, as an upgrade would."""
    (_site(python.parents[1]) / "torch/version.py").write_text(version_text(rocm, release))


def set_faults(python, faults=(), gpus=(RX5600XT,)):
    """Change what the next process will meet."""
    settings = dict(faults=list(faults), gpus=list(gpus))
    (python.parents[1] / "pose.json").write_text(json.dumps(settings))


def posing_python(folder, faults=(), rocm="6.4", gpus=(RX5600XT,), real=None):
    """Make the venv, and return its Python. `real` is a folder `torch` other than the tests'."""
    venv.create(folder, symlinks=True)
    return pose_in(folder, faults, rocm, gpus, real)


def pose_in(folder, faults=(), rocm="6.4", gpus=(RX5600XT,), real=None):
    """The same, in an environment that is there."""
    real, site = real or real_torch(), _site(folder)
    _link_all(real, site / "torch", but=("version.py", "__pycache__", "lib"))
    compiled = f"version.{sys.implementation.cache_tag}.pyc"  # the rest takes seconds to compile
    if (real / "__pycache__").exists():
        _link_all(real / "__pycache__", site / "torch/__pycache__", but=(compiled,))
    _link_all(real / "lib", site / "torch/lib", but=())
    (site / "nvidia").symlink_to(real.with_name("nvidia"))  # a CUDA build looks beside itself
    for bundled in ("libhsa-runtime64.so", "libMIOpen.so"):  # or the system's would be judged
        (site / "torch/lib" / bundled).write_bytes(stacks.library())
    shutil.copyfile(Path(__file__).with_name("pose.py"), site / "pose.py")
    (site / "pose.pth").write_text(f"{real.parent}\nimport pose\n")
    python = folder / "bin/python"
    set_version(python, rocm)
    set_faults(python, faults, gpus)
    return lend_pip(python)


def recorded(python, event):
    """What its processes did: `open` a GPU (gpu, miopen, env), `spin`, or fork a `child`."""
    record = python.parents[1] / "record.jsonl"
    entries = map(json.loads, record.read_text().splitlines() if record.exists() else [])
    return [entry for entry in entries if entry["event"] == event]


def in_boot(folder, number):
    """A command prefix under which the kernel's boot id is another. It needs root."""
    made_up = folder / f"boot-id-{number}"
    made_up.write_text(f"00000000-0000-4000-8000-{number:012}\n")
    script = 'mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"'
    return ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, made_up]

"""The two things that are not real in a guest: the GPU's topology, and PyTorch."""

import shutil
from pathlib import Path

from tests.lab import machine

USER = "alice"
PYTHON = "/home/alice/venv/bin/python"
FAULT = "/home/alice/fault"
RUNS = "/home/alice/runs"
UID = 4321
ADD_USER = f"""echo {USER}:x:{UID}:{UID}::/home/{USER}:/bin/sh >>/etc/passwd
echo {USER}:x:{UID}: >>/etc/group; chown -R {UID}:{UID} /home/{USER}"""

#: Lays the made-up card over the real KFD topology, with a hive id only if the real module
#: that is loaded has our parameter on.
SHOW_CARD = """\
#!/bin/sh
nodes=/sys/devices/virtual/kfd/kfd/topology/nodes
for try in $(seq 60); do [ -d $nodes ] && break; sleep 1; done
card=stock
grep -qs Y /sys/module/amdgpu/parameters/rdna1fix_fine_grain && card=patched
mount --bind /usr/share/made-up/$card/$nodes $nodes
"""


def write_topologies(root):
    """The card as the stock driver publishes it, and as the patched one does."""
    for name, card in dict(
        stock="rx5600xt", patched=f"rx5600xt,hive_id={0x5244 << 48 | 768}"
    ).items():
        machine.build(root / "usr/share/made-up" / name, [card])


def write_pytorch(root, python="/usr/bin/python3"):
    """A venv whose `torch` is `light_torch`, for a user who is in the root's passwd."""
    venv = root / Path(PYTHON).parents[1].relative_to("/")
    version = (root / python.lstrip("/")).resolve().name
    torch = venv / "lib" / version / "site-packages/torch"
    torch.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("light_torch.py"), torch / "__init__.py")
    (torch / "version.py").write_text("__version__ = '2.5.1+rocm6.2'\nhip = '6.2'\ncuda = None\n")
    (venv / "pyvenv.cfg").write_text("home = /usr/bin\n")
    (venv / "bin").mkdir()
    (venv / "bin/python").symlink_to(python)

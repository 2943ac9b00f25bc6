"""Throw-away roots whose driver is a small amdgpu-dkms, before and after a real install."""

from pathlib import Path

import pytest

from rdna1fix.probes.system.kernels import release_order
from tests.install import amd_tree
from tests.install.root import Root, write_doubles
from tests.lab.parts import need_program, need_root
from tests.vm import doubles

INSTALL = f"install --yes --no-baseline --python {doubles.PYTHON}"

_SMALL_SYSTEM = """
rm -rf /.dockerenv /boot/* /var/lib/dkms/* /etc/modprobe.d/* /etc/crypttab /home/alice
for folder in /lib/modules/*; do
    find $folder -mindepth 1 -maxdepth 1 ! -name build ! -name source -exec rm -rf {} +
done
find /usr/share/initramfs-tools/hooks /etc/initramfs-tools/hooks -type f ! -name klibc-utils -delete
echo 'MODULES=list COMPRESS=gzip COMPRESSLEVEL=1 BUSYBOX=n' >/etc/initramfs-tools/conf.d/small
echo amdgpu >/etc/initramfs-tools/modules
"""


def add_kernel(root, kernel):
    """What the kernel's package would do, for a kernel whose only modules come from DKMS."""
    root.sh(
        f"""set -e; cd /lib/modules/{kernel}; mkdir kernel; cp build/.config /boot/config-{kernel}
        touch modules.order modules.builtin modules.builtin.modinfo; depmod {kernel}
        run-parts --exit-on-error --arg={kernel} /etc/kernel/postinst.d"""
    )


@pytest.fixture(scope="session")
def kernels():
    """The two oldest kernels that this machine has headers for."""
    need_root()
    for program in ("dkms", "mkinitramfs", "depmod", "setpriv"):
        need_program(program)
    found = [path.parents[1].name for path in Path("/lib/modules").glob("*/build/Makefile")]
    if len(found) < 2:
        pytest.skip("needs the headers of two kernels; .ci/run installs them")
    return sorted(found, key=release_order)[:2]


def _layer(factory, kernel, name, parent, change):
    folder = factory.mktemp(name)
    root = Root(folder / "root", kernel, parent)
    try:
        change(root)
        return root.save(folder / "layer")
    finally:
        root.close()


@pytest.fixture(scope="session")
def stock_layer(tmp_path_factory, kernels):
    def furnish(root):
        root.sh(_SMALL_SYSTEM)
        write_doubles(root)
        for name, content in amd_tree.FILES.items():
            mode = 0o755 if name.endswith(".sh") else 0o644
            root.write(f"usr/src/amdgpu-{amd_tree.VERSION}/{name}", content, mode)
        root.sh(f"dkms add amdgpu/{amd_tree.VERSION}")
        add_kernel(root, root.kernel)

    return _layer(tmp_path_factory, kernels[0], "stock", "", furnish)


@pytest.fixture(scope="session")
def installed_layer(tmp_path_factory, kernels, stock_layer):
    def install(root):
        root.json(f"{INSTALL} --env HSA_OVERRIDE_GFX_VERSION=10.3.0")

    return _layer(tmp_path_factory, kernels[0], "installed", stock_layer, install)


@pytest.fixture
def make_root(tmp_path, kernels):
    made = []

    def make(layer):
        made.append(Root(tmp_path / f"root{len(made)}", kernels[0], layer))
        return made[-1]

    yield make
    for root in made:
        root.close()


@pytest.fixture
def stock(make_root, stock_layer):
    """A machine with nothing of ours."""
    return make_root(stock_layer)


@pytest.fixture
def checking(stock):
    """A machine whose driver checks a queue's sizes."""
    for name, text in amd_tree.QUEUE_CHECK.items():
        stock.write(f"usr/src/amdgpu-{amd_tree.VERSION}/{name}", text)
    for top in ("", "/usr/share/made-up/stock"):
        stock.write(f"{top}/sys/module/amdgpu/version", "6.8.5\n")
    return stock


@pytest.fixture
def installed(make_root, installed_layer):
    """The same machine after `install`."""
    return make_root(installed_layer)


@pytest.fixture
def assert_stock(stock):
    """Check that a root differs from the untouched one by the rollback's record at most."""
    before = stock.state()

    def check(root):
        ignored = ("/var/lib/rdna1fix", "/var/lib/rdna1fix/rolled-back.json")
        after = root.state()
        changed = {name for name in {*before, *after} if before.get(name) != after.get(name)}
        assert {name for name in changed if not name.startswith("/home/")} <= set(ignored)

    return check

"""The Debian package: in a clean Debian 13, and removed from under an installed module."""

import json
import shutil
import subprocess
import sysconfig

import pytest

from tests.install.conftest import INSTALL
from tests.lab import debian
from tests.lab.parts import REPO, need_program, need_root


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    need_program("dpkg-deb")
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([REPO / "scripts/make-deb", folder], check=True)
    return next(folder.glob("*.deb"))


@pytest.fixture
def debian_13(tmp_path):
    """Run a script in a root that has apt, sudo and a user, and no Python."""
    need_root()
    root = tmp_path / "root"
    argv = [
        need_program("mmdebstrap"),
        "--quiet",
        "--variant=apt",
        "--mode=root",
    ]
    argv += [
        "--include=sudo,passwd",
        '--aptopt=APT::Sandbox::User "root"',
        "--dpkgopt=force-unsafe-io",
    ]
    source = f"deb [signed-by={debian.KEYRING}] {debian.mirror()} trixie main"
    subprocess.run([*argv, "trixie", root, source], check=True)
    (root / "etc/sudoers.d/owner").write_text("owner ALL=NOPASSWD: ALL\n")

    def run(script):
        mounts = 'for part in proc sys dev; do mount --rbind /$part "$0/$part"; done'
        enter = 'exec chroot "$0" env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 bash -ec "$1"'
        argv = ["unshare", "--mount", "sh", "-ec", f"{mounts}; {enter}", root, script]
        done = subprocess.run(argv, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run.root = root
    run("useradd -m owner; apt-get update -qq")
    yield run
    shutil.rmtree(root)


@pytest.mark.once
def test_in_a_clean_debian_13(deb, debian_13):
    shutil.copy(deb, debian_13.root / "tmp/it.deb")
    debian_13("apt-get install -qq --no-install-recommends /tmp/it.deb")
    assert debian_13("dpkg-query -Wf '${Version}' python3-click").count("8.1.")

    def as_owner(line):
        return debian_13(f"runuser -l owner -c '{line}'")

    assert "No AMD GPU" in as_owner("rdna1fix diagnose")
    assert "isa-mismatch" in as_owner("! rdna1fix diagnose --example rx5600xt")
    assert "native-build" in as_owner("rdna1fix fix --dry-run --example rx5600xt")
    assert "DEST_MODULE_NAME" in as_owner("rdna1fix build-module --dry-run --example rx5600xt")
    assert "  sudo rdna1fix install\n" in as_owner("! rdna1fix install")
    assert json.loads(as_owner("sudo rdna1fix status --json"))["state"] == "not-installed"
    complete = "COMP_WORDS=(rdna1fix diag) COMP_CWORD=1; _rdna1fix_completion rdna1fix"
    script = f". /usr/share/bash-completion/completions/rdna1fix; {complete}; echo $COMPREPLY"
    assert debian_13(script) == "diagnose\n"

    debian_13("apt-get remove -qq --autoremove rdna1fix; ! ls /usr/lib/python3/*/rdna1fix")
    assert debian_13("python3 -c 'print(1)'") == "1\n"  # a rollback needs it


@pytest.mark.once
def test_lintian_finds_no_error(deb):
    argv = [need_program("lintian"), "--allow-root", "--fail-on=error", deb]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.real
def test_the_module_outlasts_an_upgrade_and_a_purge(deb, stock):
    """This root is Debian 12, so the package borrows the tests' libraries."""
    shutil.copy(deb, stock.path("tmp/it.deb"))
    stock.write("usr/lib/python3/dist-packages/borrowed.pth", sysconfig.get_path("purelib"))
    stock.sh("dpkg -i --force-depends /tmp/it.deb")
    stock.sh(f"cd /; rdna1fix {INSTALL}")
    assert stock.reboot() == "patched"
    stock.sh("dpkg -i --force-depends /tmp/it.deb && rdna1fix verify")
    assert "/usr/lib/rdna1fix/rollback" in stock.sh("dpkg --purge rdna1fix")
    stock.path("usr/lib/python3/dist-packages/borrowed.pth").unlink()
    assert stock.reboot() == "patched"
    stock.sh("/usr/lib/rdna1fix/rollback")
    assert (stock.boot(), stock.path("usr/lib/rdna1fix").exists()) == ("stock", False)

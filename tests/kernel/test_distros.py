"""What each family is told, and its fetcher against its own real package tools.

The repositories are the test's own, and hold the skeleton of a kernel.
"""

import ast
import os
import pwd
import subprocess
import tempfile
from pathlib import Path

import pytest

from rdna1fix import runner
from rdna1fix.builder.source import open_source
from rdna1fix.builder.target import Kernel
from rdna1fix.distros import Fetch, family_of
from rdna1fix.errors import Refused
from rdna1fix.kernel import fetch
from tests.diagnosis.helpers import diagnosis_of, found
from tests.lab import debian
from tests.lab.kernels import TOPOLOGY
from tests.lab.parts import need_program, need_root
from tests.test_layout import SOURCES


@pytest.mark.parametrize(
    ("distro", "like", "release", "package", "words"),
    [
        ("debian", (), "6.1.0-59-amd64", ("linux", "6.1.195-1"), "linux-source-6.1=6.1.195-1"),
        (
            "linuxmint",
            ("ubuntu", "debian"),
            "6.8.0-45-generic",
            ("linux-hwe-6.8", "6.8.0-45.45~22.04.1"),
            "source --only-source 'linux-hwe-6.8=6.8.0-45.45~22.04.1'",
        ),
        ("fedora", (), "6.11.4-301.fc41.x86_64", None, "kernel-6.11.4-301.fc41\n"),
        ("arch", (), "6.12.1-arch1-1", None, "--branch=6.12.1.arch1-1"),
        ("arch", (), "6.6.63-1-lts", None, "--branch=6.6.63-1 "),
        ("opensuse-tumbleweed", (), "6.11.8-1-default", None, "kernel-source=6.11.8-1.1"),
    ],
)
def test_each_distributions_commands_name_the_build(distro, like, release, package, words):
    how = family_of(distro, *like).fetch(release, *(package or ("", "")))
    script = "".join(runner.pasteable(command) + "\n" for command in how.commands)
    assert words in script
    assert "sudo" not in script


@pytest.mark.parametrize(
    ("distro", "release", "command"),
    [
        ("arch", "6.12.1-arch1-1", "pacman -S --needed linux-headers"),
        ("arch", "6.6.63-1-lts", "pacman -S --needed linux-lts-headers"),
        ("arch", "6.12.1-zen1-1-zen", "pacman -S --needed linux-zen-headers"),
        ("arch", "6.6.30-rt30-1-rt-lts", "pacman -S --needed linux-rt-lts-headers"),
        ("manjaro\nID_LIKE=arch", "6.6.32-1-MANJARO", "pacman -S --needed linux66-headers"),
        ("opensuse-leap", "6.4.0-150600.21-rt", "zypper install kernel-rt-devel"),
        (
            "pop\nID_LIKE='ubuntu debian'",
            "6.9.3-7-generic",
            "apt install linux-headers-6.9.3-7-generic",
        ),
        ("gentoo", "6.6.58-gentoo", None),
        ("void", "6.6.63_1", None),
    ],
)
def test_the_headers_are_this_kernels_by_this_distributions_tool(
    make_machine, distro, release, command
):
    files = {"etc/os-release": f"ID={distro}", "var/lib/dkms/amdgpu/6.8.5/source/dkms.conf": ""}
    diagnosis = diagnosis_of(make_machine("rx5600xt", files=files, kernel=release))
    *installing, _ = found(diagnosis)["dkms-headers-missing"].commands
    assert installing == ([f"sudo {command}"] if command else [])


def test_no_other_file_names_a_distribution():
    names = {"debian", "ubuntu", "fedora", "rhel", "arch", "suse", "opensuse"}
    asking = {
        name
        for name, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare)
        and any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    }
    assert not asking


def test_a_failed_fetch_keeps_nothing_and_names_the_tools(tmp_path):
    how, cache = Fetch([("touch", "half"), ("false",)]), tmp_path / "cache"
    with pytest.raises(Refused, match="Fetching the source failed") as refusal:
        fetch.fetch(Kernel("9.1.2", tmp_path), how, ["get them"], cache, print)
    assert refusal.value.hint.endswith("\n    get them")
    assert not list((cache / "fetched").iterdir())


@pytest.fixture
def repository(skeleton):
    """A folder that every user can read, with the skeleton in it as linux.tar."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        os.chmod(name, 0o755)
        sh("tar -cf linux.tar -C \"$0\" --transform='s,^\\.,linux-9.1.2,' .", name, skeleton)
        yield Path(name)


def sh(script, folder, *arguments):
    done = subprocess.run(["sh", "-ec", script, *arguments], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.fixture
def assert_fetches(tmp_path, skeleton):
    def check(distro, release):
        kernel, cache = Kernel(release, tmp_path), tmp_path / "cache"
        fetch.fetch(kernel, family_of(distro).fetch(release, "", ""), (), cache, print)
        assert list((cache / "fetched").iterdir()) == [fetch.fetched(kernel, cache)]
        got = open_source(fetch.fetched(kernel, cache), cache)
        assert got.version == "9.1.2"
        assert got.read(TOPOLOGY) == open_source(skeleton, cache).read(TOPOLOGY)
        assert {path.stat().st_uid for path in got.tree.rglob("*")} == {os.getuid()}

    return check


@pytest.mark.real
def test_makepkg_which_refuses_root_unpacks_an_lts_kernel(repository, assert_fetches, monkeypatch):
    need_root()
    need_program("makepkg")
    (recipe := repository / "linux-lts.git").mkdir()
    (recipe / "PKGBUILD").write_text(
        f"""pkgname=linux-lts pkgver=9.1.2 pkgrel=1 arch=(any) makedepends=(pahole)
        source=({repository.as_uri()}/linux.tar) sha256sums=(SKIP)
        package() {{ :; }}"""
    )
    sh(
        """git init -q; git add .; git -c user.name=t -c user.email=t@example.org commit -qm x
        git tag 9.1.2-1""",
        recipe,
    )
    sh('chown -R "$0" .', recipe, str(pwd.getpwnam("nobody").pw_uid))
    monkeypatch.delenv("SUDO_UID", raising=False)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{repository.as_uri()}.insteadOf")
    monkeypatch.setenv(
        "GIT_CONFIG_VALUE_0", "https://gitlab.archlinux.org/archlinux/packaging/packages"
    )
    assert_fetches("arch", "9.1.2-1-lts")


def build_rpms(repository, how, spec):
    for program in ("rpmbuild", "createrepo_c"):
        need_program(program)
    (repository / "made-up.spec").write_text(
        "Summary: Made up\nLicense: MIT\nSource0: linux.tar\n" + spec
    )
    places = '--define "_topdir $PWD/top" --define "_sourcedir $PWD"'
    sh(
        f"""rpmbuild {how} --nodeps {places} made-up.spec
        mkdir repo; cp -r top/*RPMS/* repo; createrepo_c repo""",
        repository,
    )


def confine(program, options, repository, monkeypatch):
    """Have the real program take the test's repository, and no other."""
    wrapper = repository / "bin" / program
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {need_program(program)} {options} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:/usr/bin")


@pytest.mark.real
def test_dnf_and_rpmbuild_unpack_a_source_package(repository, assert_fetches, monkeypatch):
    spec = """Name: kernel
Version: 9.1.2
Release: 301.fc41
BuildRequires: dwarves
%description
%prep
%setup -q -n kernel-9.1.2 -c
mv linux-9.1.2 linux-9.1.2-301.fc41.x86_64
git init -q linux-*
"""
    build_rpms(repository, "-bs", spec)
    options = f"--installroot={repository}/root --releasever=41"
    options += f" --repofrompath=own,{repository}/repo --repo=own"
    # Debian will not install the package with `dnf download` beside zypper.
    plugins = debian.unpack("bookworm", "dnf-plugins-core") / "usr/lib/python3/dist-packages"
    options += f" --setopt=pluginpath={plugins}/dnf-plugins"
    monkeypatch.setenv("PYTHONPATH", str(plugins))
    confine("dnf", options, repository, monkeypatch)
    assert_fetches("fedora", "9.1.2-301.fc41.x86_64")


@pytest.mark.real
def test_zypper_brings_both_halves_of_the_source(repository, assert_fetches, monkeypatch):
    spec = """Name: kernel-source
Version: 9.1.2
Release: 1.1
BuildArch: noarch
%description
%package -n kernel-devel
Summary: Made up
%description -n kernel-devel
%install
mkdir -p %{buildroot}/usr/src
tar -xf %{SOURCE0} -C %{buildroot}/usr/src
%files
/usr/src/linux-9.1.2/drivers
%files -n kernel-devel
/usr/src/linux-9.1.2/Makefile
"""
    build_rpms(repository, "-bb", spec)
    confine("zypper", f"--root {repository}/root", repository, monkeypatch)
    sh("zypper addrepo --no-gpgcheck $PWD/repo own; zypper refresh", repository)
    assert_fetches("opensuse-tumbleweed", "9.1.2-1-default")


def test_no_link_in_what_was_fetched_is_followed_out_of_it(tmp_path, skeleton):
    (skeleton / "drivers/gpu/drm/amd/secret.h").symlink_to("/etc/passwd")
    how = Fetch([("cp", "-a", str(skeleton), "tree")])
    with pytest.raises(Refused, match="links to /etc/passwd"):
        fetch.fetch(Kernel("9.1.2", tmp_path), how, (), tmp_path / "cache", print)


@pytest.mark.parametrize("release", ["6.6.32-1-MANJARO", "6.12.1-2-cachyos"])
def test_a_kernel_that_is_not_archs_own_is_not_fetched_from_arch(release):
    assert family_of("arch").fetch(release, "", "") is None


@pytest.mark.parametrize("name", ["endeavouros", "garuda"])
def test_archs_offspring_with_dracut(name):
    assert family_of(name, "arch").rebuild_initramfs == ("sudo dracut-rebuild",)

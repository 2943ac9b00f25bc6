"""Finding, unpacking, judging and fetching a kernel's source."""

import hashlib
import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdna1fix.builder import locate, packages, source
from rdna1fix.builder.source import DRIVER, mismatch, open_source
from rdna1fix.builder.target import Kernel, makefile_version
from rdna1fix.errors import BadInput, Refused
from tests.lab.kernels import TOPOLOGY
from tests.lab.parts import need_program, need_root


def with_package(kernel, name, version):
    vars(kernel)["package"] = packages.Package(name, version)
    return kernel


@pytest.fixture
def target(tmp_path, skeleton):
    """A made-up machine's kernel, whose headers are of the skeleton's version."""
    headers = tmp_path / "root/lib/modules/9.1.0-5-amd64/build"
    headers.mkdir(parents=True)
    shutil.copy(skeleton / "Makefile", headers)
    (headers / ".config").write_text("CONFIG_DRM_AMDGPU=m\n")
    (tmp_path / "root/usr/src").mkdir(parents=True)
    return Kernel("9.1.0-5-amd64", tmp_path / "root")


def pack(tree, path, top="linux"):
    need_program({".bz2": "bzip2", ".zst": "zstd", ".xz": "xz"}.get(path.suffix, "tar"))
    argv = ["tar", "-caf", path, "-C", tree, f"--transform=s,^\\.,{top},", "."]
    subprocess.run(argv, check=True)
    return path


@pytest.mark.parametrize("top", ["linux-9.1", "."])
@pytest.mark.parametrize("suffix", ["", ".xz", ".gz", ".bz2", ".zst"])
def test_a_tarball_gives_only_what_is_needed_once(skeleton, tmp_path, suffix, top):
    (skeleton / "drivers/other.c").write_text("")
    tarball = pack(skeleton, tmp_path / f"s.tar{suffix}", top)
    found = open_source(tarball, tmp_path / "cache")
    assert found.version == "9.1.2"
    assert found.read(TOPOLOGY) == (skeleton / DRIVER / TOPOLOGY).read_text()
    assert not (found.tree / "drivers/other.c").exists()
    (found.tree / "witness").touch()
    assert (open_source(tarball, tmp_path / "cache").tree / "witness").exists()


LATE = "amdkfd/late.c"


def pack_scattered(tree, path, top, with_folders=True):
    """Write a tarball in which one file of the driver comes last, after an unrelated file."""
    with tarfile.open(path, "w:xz") as archive:
        for member in sorted(tree.rglob("*")):
            if with_folders or member.is_file():
                archive.add(member, f"{top}/{member.relative_to(tree)}", recursive=False)
        for name in ("zz", "zzz", f"{DRIVER}/{LATE}"):
            archive.addfile(tarfile.TarInfo(f"{top}/{name}"), io.BytesIO())
    return path


@pytest.fixture
def record_in_dpkg(tmp_path, monkeypatch):
    """Make the real dpkg-query read a made-up database, in which a package has this tarball."""
    need_program("dpkg-query")
    database = tmp_path / "dpkg"
    (database / "info").mkdir(parents=True)
    monkeypatch.setenv("DPKG_ADMINDIR", str(database))

    def record(tarball, maintainer="Kernel Team <debian-kernel@lists.debian.org>"):
        (database / "status").write_text(
            "Package: linux-source-9.1\nStatus: install ok installed\nArchitecture: all\n"
            f"Version: 9.1.2-1\nMaintainer: {maintainer}\nDescription: made up\n"
        )
        checksum = hashlib.md5(tarball.read_bytes()).hexdigest()
        line = f"{checksum}  usr/src/{tarball.name}\n"
        (database / "info/linux-source-9.1.md5sums").write_text(line)

    return record


@pytest.mark.parametrize("top", ["linux-source-9.1", "./linux-source-9.1", "other", "."])
@pytest.mark.parametrize("with_folders", [True, False])
def test_a_scattered_tarball_with_debians_name_is_read_whole(skeleton, tmp_path, top, with_folders):
    tarball = pack_scattered(skeleton, tmp_path / "linux-source-9.1.tar.xz", top, with_folders)
    found = open_source(tarball, tmp_path / "cache")
    assert found.version == "9.1.2"
    assert set(source.files_below(found.driver)) == {TOPOLOGY, LATE}


def test_tar_stops_early_only_in_the_file_that_debian_shipped(skeleton, tmp_path, record_in_dpkg):
    tarball = pack_scattered(skeleton, tmp_path / "linux-source-9.1.tar.xz", "linux-source-9.1")
    record_in_dpkg(tarball)
    assert list(source.files_below(open_source(tarball, tmp_path / "a").driver)) == [TOPOLOGY]

    record_in_dpkg(tarball, maintainer="Someone <someone@example.org>")
    assert open_source(tarball, tmp_path / "b").read(LATE) == ""

    record_in_dpkg(tarball)
    (skeleton / "added-later").touch()
    pack_scattered(skeleton, tarball, "linux-source-9.1")
    assert open_source(tarball, tmp_path / "c").read(LATE) == ""


def test_debians_tarball_may_change_its_top_folder(skeleton, tmp_path, record_in_dpkg):
    tarball = pack(skeleton, tmp_path / "linux-source-9.1.tar.xz", "renamed")
    record_in_dpkg(tarball)
    assert open_source(tarball, tmp_path / "cache").version == "9.1.2"


@pytest.mark.real
def test_stopping_early_misses_nothing_in_debians_real_tarball(ibt_kernel, tmp_path):
    assert packages.is_debians_source_tarball(ibt_kernel.tarball)
    listing = subprocess.check_output(["tar", "-tf", ibt_kernel.tarball], text=True).splitlines()
    names = [name.partition("/")[2] for name in listing if not name.endswith("/")]
    assert not [name for name in names if name.startswith("debian")]
    tree = open_source(ibt_kernel.tarball, tmp_path).tree
    unpacked = {str(path.relative_to(tree)) for path in tree.rglob("*") if path.is_file()}
    assert unpacked == {"Makefile", *(name for name in names if name.startswith(f"{DRIVER}/"))}


def test_a_replaced_tarball_is_unpacked_anew(skeleton, tmp_path):
    open_source(pack(skeleton, tmp_path / "s.tar"), tmp_path / "cache")
    (skeleton / "Makefile").write_text("VERSION = 9\nPATCHLEVEL = 2\nEXTRAVERSION = -rc3\n")
    found = open_source(pack(skeleton, tmp_path / "s.tar"), tmp_path / "cache")
    assert found.version == "9.2.0-rc3"
    assert len(list((tmp_path / "cache/unpacked").iterdir())) == 1


def test_a_tarball_cannot_write_outside_the_cache(skeleton, tmp_path):
    tarball = pack(skeleton, tmp_path / "s.tar")
    with tarfile.open(tarball, "a") as archive:
        link = tarfile.TarInfo(f"linux/{DRIVER}/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        for name in (f"linux/{DRIVER}/link/escaped", f"linux/{DRIVER}/{'../' * 8}escaped"):
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(BadInput, match="Cannot unpack"):
        open_source(tarball, tmp_path / "cache")
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("keep", [0, 5, 200, -8])
def test_a_cut_tarball_is_an_error_and_leaves_nothing(skeleton, tmp_path, keep):
    tarball = pack(skeleton, tmp_path / "s.tar.xz")
    tarball.write_bytes(tarball.read_bytes()[:keep])
    with pytest.raises(BadInput, match="Cannot unpack"):
        open_source(tarball, tmp_path / "cache")
    assert not list((tmp_path / "cache/unpacked").iterdir())


@given(st.binary(max_size=60))
def test_any_makefile_has_a_version_or_none(tmp_path, data):
    (tmp_path / "Makefile").write_bytes(b"VERSION = 6\nPATCHLEVEL = " + data)
    assert (makefile_version(tmp_path / "Makefile") or "6.").startswith("6.")


def test_package_metadata_outranks_an_equal_makefile(skeleton, target, tmp_path):
    with_package(target, "linux-hwe-9.1", "9.1.0-5.5~24.04.1")
    assert mismatch(open_source(skeleton, tmp_path), target) is None
    (skeleton / "debian").mkdir()
    (skeleton / "debian/changelog").write_text("linux (9.1.0-4.4) noble; urgency=medium\n")
    for path in (skeleton, pack(skeleton, tmp_path / "s.tar")):
        assert "9.1.0-4.4, not 9.1.0-5.5~24.04.1" in mismatch(open_source(path, tmp_path), target)


def test_a_private_copy_remembers_its_build_and_drops_products(skeleton, tmp_path):
    (skeleton / DRIVER / "amdkfd/old.o").touch()
    (skeleton / DRIVER / TOPOLOGY).chmod(0o666)
    source.copy(source.Source(skeleton, skeleton, "kernel", "9.1.2-1"), tmp_path / "copy")
    copy = open_source(tmp_path / "copy", tmp_path)
    assert (copy.package_version, copy.version) == ("9.1.2-1", "9.1.2")
    assert list(source.files_below(copy.driver)) == [TOPOLOGY]
    assert locate.exposed(skeleton) == skeleton / DRIVER / TOPOLOGY
    assert locate.exposed(copy.tree) is None


def test_old_source_is_never_taken_for_a_new_kernel(skeleton, target, tmp_path):
    tarball = pack(skeleton, target.root / "usr/src/linux-source-9.1.tar.xz")
    assert locate.find(target, tmp_path).origin == tarball
    (target.headers / "Makefile").write_text("VERSION = 9\nPATCHLEVEL = 1\nSUBLEVEL = 3\n")
    with pytest.raises(Refused, match=r"is Linux 9\.1\.2, not 9\.1\.3"):
        locate.find(target, tmp_path, [skeleton])


def test_root_builds_nothing_that_a_user_owns(skeleton, target, tmp_path):
    need_root()
    assert locate.find(target, tmp_path, [skeleton], guarded=True).origin == skeleton
    os.chown(skeleton / "drivers/gpu", 1000, 1000)
    with pytest.raises(Refused, match="a user can write"):
        locate.find(target, tmp_path, [skeleton], guarded=True)


def test_amds_tree_is_the_source_where_it_is_the_driver(skeleton, target, tmp_path):
    tarball = pack(skeleton, target.root / "usr/src/linux-source-9.1.tar.xz")
    for version in ("6.8.5-1", "6.10.5-1"):
        shutil.copytree(skeleton / DRIVER, target.root / f"usr/src/amdgpu-{version}/amd")
    assert locate.find(target, tmp_path).origin == tarball

    state = target.root / "var/lib/dkms/amdgpu"
    (state / f"6.8.5-1/{target.release}/x86_64").mkdir(parents=True)
    (state / f"kernel-{target.release}-x86_64").symlink_to(f"6.8.5-1/{target.release}/x86_64")
    found = locate.find(target, tmp_path)
    assert (found.origin.name, found.kind, found.prefix) == ("amdgpu-6.8.5-1", "amdgpu-dkms", "amd")


@pytest.mark.parametrize(
    ("headers", "image", "lags"),
    [
        ("ii  9.1.2-1", "iF  9.1.2-2", True),
        ("ii  9.1.2-1", "ii  9.1.2-1", False),
        ("ii  9.1.0-5.5", "ii  9.1.0-5.5+1", False),
        ("ii  9.1.2-1", "un  ", False),
    ],
)
def test_headers_of_an_older_build_are_noticed(tmp_path, monkeypatch, headers, image, lags):
    (tmp_path / "dpkg-query").write_text(f"#!/bin/sh\necho '{headers}'; echo '{image}'\n")
    (tmp_path / "dpkg-query").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert bool(packages.headers_lag("9.1.0-5-amd64")) == lags


@pytest.mark.real
def test_debians_packages_are_told_apart_by_dpkg(kernel):
    target = Kernel(kernel.release)
    assert packages.owner(kernel.tarball).version == target.package.version
    assert target.package.version.startswith(f"{target.version}-")
    assert packages.owner(Path(__file__)) is None
    assert packages.headers_lag(kernel.release) is None

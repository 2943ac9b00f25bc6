"""Installing a build, with the real pip."""

import functools
import http.server
import os
import subprocess
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import pip
import pytest

from rdna1fix.diagnosis.wheels import wheels_for
from rdna1fix.errors import Refused
from rdna1fix.fix import pythons
from rdna1fix.fix.builds import NotOffered, make_build, plan_build
from rdna1fix.progress import silent
from tests.fix import index

DEBIANS_PYTHON = "/usr/bin/python3"


class WithMetadata(http.server.SimpleHTTPRequestHandler):
    """An index that serves each wheel's metadata beside it (PEP 658), as PyTorch's does."""

    def list_directory(self, path):
        link = '<a href="{0}" data-dist-info-metadata="true">{0}</a>'
        page = Path(path, "page.html")
        for wheel in Path(path).glob("*.whl"):
            with zipfile.ZipFile(wheel) as files:
                name = next(name for name in files.namelist() if name.endswith("-info/METADATA"))
                Path(f"{wheel}.metadata").write_bytes(files.read(name))
            page.write_text(f"<!DOCTYPE html>{link.format(wheel.name)}")
        self.path += page.name
        return self.send_head()

    def log_message(self, *arguments):
        pass


def add_our_pip(folder):
    top = Path(pip.__file__).parent
    paths = (p for p in top.rglob("*") if p.is_file() and p.suffix != ".pyc")
    files = {str(path.relative_to(top.parent)): path.read_bytes() for path in paths}
    index.add_wheel(folder, "pip", pip.__version__, files)


@pytest.mark.real
def test_debian_12s_pip_is_replaced_before_it_drops_a_dependency(tmp_path, user_env):
    folder = tmp_path / "index"
    index.add_wheel(folder, "torch", "2.0", requires=["typing-extensions"])
    index.add_wheel(folder, "typing_extensions", "4.9")
    (folder / "typing_extensions").rename(folder / "typing-extensions")
    add_our_pip(folder)
    handler = functools.partial(WithMetadata, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        env = user_env | {"PIP_INDEX_URL": url, "PIP_CONFIG_FILE": os.devnull}
        wheels = replace(wheels_for("native-build", "gfx1010"), index=url, packages=("torch",))
        build = plan_build(replace(wheels, disk_bytes=0), DEBIANS_PYTHON, env)
        make_build(build, env, silent)
        server.shutdown()
    listed = subprocess.check_output([build.python, "-m", "pip", "freeze"], env=env, text=True)
    assert listed.split() == ["torch==2.0", "typing_extensions==4.9"]


@pytest.mark.real
def test_a_python_without_ensurepip_gets_its_pip_from_ours(wheels, tmp_path, user_env, monkeypatch):
    folder, url = wheels
    index.add_wheel(folder, "torch", "2.0")
    add_our_pip(folder)
    bare = tmp_path / "python3"
    bare.write_text(f'#!/bin/sh\ncase "$*" in *ensurepip*) exit 1; esac; {DEBIANS_PYTHON} "$@"')
    bare.chmod(0o755)
    monkeypatch.setattr(pythons, "_pythons", lambda *_: [str(bare)])
    env = user_env | {"PIP_INDEX_URL": url, "PIP_CONFIG_FILE": os.devnull}
    route = wheels_for("native-build", "gfx1010")
    build = plan_build(replace(route, index=url, packages=("torch",), disk_bytes=0), None, env)
    assert "--without-pip" in build.make
    with pytest.raises(Refused, match="Cannot fetch pip"):
        make_build(build, env | {"PIP_NO_INDEX": "1"}, silent)
    make_build(build, env, silent)
    assert (
        subprocess.check_output([build.python, "-m", "pip", "freeze"], env=env) == b"torch==2.0\n"
    )


def test_a_disk_without_room_is_refused_before_anything_is_made(user_env):
    wheels = replace(wheels_for("native-build", "gfx1010"), disk_bytes=1 << 60)
    build = plan_build(wheels, None, user_env)
    with pytest.raises(Refused, match=r"needs .* free\. .*XDG_DATA_HOME"):
        make_build(build, user_env, silent)
    assert not build.folder.exists()


def test_python_3_10_can_take_the_native_route():
    wheels = wheels_for("native-build", "gfx1010")
    assert [wheels.fits(version) for version in ("3.9", "3.10", "3.14")] == [False, True, True]


@pytest.mark.real
@pytest.mark.parametrize(("has_torch", "says"), [(False, "403"), (True, "has no device-gfx1010")])
def test_an_index_that_lacks_the_cards_pytorch(has_torch, says, wheels, user_env):
    if has_torch:
        index.add_wheel(wheels[0], "torch", "2.0")
    route = replace(wheels_for("native-build", "gfx1010"), index=wheels[1], disk_bytes=0)
    build = plan_build(replace(route, packages=route.packages[:1]), None, user_env)
    with pytest.raises(NotOffered, match=says):
        make_build(build, user_env | {"PIP_NO_INDEX": "1"}, silent)
    assert not build.folder.exists()

"""Bringing an environment along to another version of Python, with the real pip and uv."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from rdna1fix.diagnosis.wheels import wheels_for
from rdna1fix.errors import Refused
from rdna1fix.fix.builds import make_build, plan_build
from rdna1fix.fix.carry import carry
from rdna1fix.fix.own_venvs import make_own_venv, plan_own_venv
from rdna1fix.fix.packages import read_old_environment
from rdna1fix.profiles.current import with_pytorch
from rdna1fix.profiles.setups import Setup
from rdna1fix.progress import silent
from tests.fix import index
from tests.fix.owner import files_of
from tests.lab import stacks

LINKED = stacks.elf({".dynstr": b"\0libc10.so\0"})


def installed(site, name, version, files=(), more=None, pure=True):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    about = {"METADATA": f"Name: {name}\nVersion: {version}\n", "WHEEL": "Tag: py3-none-any" * pure}
    content = dict(files) | {
        f"{info}/{file}": text for file, text in (about | (more or {})).items()
    }
    stacks.write(site, content | {f"{info}/RECORD": "".join(f"{path},,\n" for path in content)})


@pytest.fixture
def old(tmp_path):
    return stacks.make_venv(tmp_path / "old")


def test_the_list(old, user_env):
    site = stacks.site_packages(old)
    staying = [
        "torch",
        "torchvision",
        "pytorch-triton-rocm",
        "nvidia-cublas-cu12",
        "rocm-sdk-core",
        "flash_attn",
    ]
    for name in [*staying, "torchsde", "tritonclient"]:
        installed(site, name, "1.0")
    installed(site, "mmcv", "2", {"mmcv/_ext.so": LINKED})
    stacks.write(
        site,
        {
            "bad-3.dist-info/METADATA": b"Name: bad\xff\n",
            "gone-1.dist-info/x": "",
            "loose.py": "",
            "old-1-py3.9.egg": "",
            "relative.pth": "../src\n",
            "six-1.16.egg-info": "Name: six\nVersion: 1.16\n",
        },
    )
    asked = json.dumps(dict(name="ffmpeg", version="7", requested_spec="ffmpeg"))
    stacks.write(
        old.parents[1], {"conda-meta/ffmpeg-7.json": asked, "conda-meta/libgcc-1.json": "{}"}
    )
    found = read_old_environment(str(old), user_env, is_copied=True)
    assert {(one.name, one.version) for one in found.carry} == {
        ("torchsde", "1.0"),
        ("tritonclient", "1.0"),
        ("six", "1.16"),
        ("bad", "3"),
        ("loose.py", ""),
        ("old-1-py3.9.egg", ""),
    }
    assert {one.name for one in found.left_behind} == {*staying, "mmcv", "ffmpeg", "relative.pth"}


def test_each_project_gets_a_venv_of_its_own_and_a_half_made_one_is_ours(user_env):
    build = plan_build(wheels_for("native-build", "gfx1010"), None, user_env)

    def planned(project):
        return plan_own_venv(build, project, "", None, user_env)

    first = planned("/mine")
    stacks.write(first.folder, {".rdna1fix-unfinished": ""})
    assert planned("/mine").folder == first.folder
    stacks.write(first.folder, {".rdna1fix-finished": first.purpose, "bin/python": ""})
    assert planned("/mine").folder == first.folder != planned("/other").folder


def new_venv(old, url, env):
    pytest.importorskip("ensurepip")
    wheels = wheels_for("native-build", "gfx1010")
    wheels = replace(wheels, index=url, packages=("torch", "torchvision"), disk_bytes=0)
    make_build(build := plan_build(wheels, str(old), env), env, silent)
    venv = plan_own_venv(build, "", "", read_old_environment(str(old), env, True), env)
    make_own_venv(venv, with_pytorch(Setup(venv.python), str(build.folder), env, venv.site), env)
    return venv


@pytest.mark.real
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_all_kinds_come_along(installer, old, wheels, user_env, tmp_path):
    folder, url = wheels
    index.add_wheel(folder, "torch", "2", requires=["sympy>=1.13", "filelock"])
    index.add_wheel(folder, "torchvision", "1", {"torchvision/__init__.py": ""})
    for name, version in [
        ("sympy", "1.14"),
        ("filelock", "9"),
        ("numpy", "1.26"),
        ("numpy", "2"),
        ("scipy", "9"),
    ]:
        index.add_wheel(folder, name, version, {f"{name}.py": f"v = 'index {version}'"})

    site, source = (
        stacks.site_packages(old),
        stacks.write(tmp_path / "src", {"mine.py": "v = 'editable'"}),
    )
    for name, version in [("sympy", "1.1"), ("filelock", "3"), ("private", "1")]:
        installed(
            site, name, version, {f"{name}.py": f"v = 'old {version}'"}, {"INSTALLER": installer}
        )
    for name, version in [("numpy", "1.26"), ("scipy", "1"), ("mkl-fft", "1")]:
        installed(site, name, version, {f"{name}.py": ""}, {"INSTALLER": "conda"}, pure=False)
    installed(site, "broken", "1", {"broken.py": "import os; os.abort()", "../../../../escape": ""})
    editable = {
        "direct_url.json": json.dumps(dict(url=source.as_uri(), dir_info=dict(editable=True)))
    }
    script = f"#!{old}\nimport mine; print(mine.v)\n"
    installed(site, "mine", "0.1", {"mine.pth": str(source), "../../../bin/mine": script}, editable)
    (old.parent / "mine").chmod(0o755)

    repository = stacks.write(
        tmp_path / "repo",
        {"from_git.py": "v = 'git'", "pyproject.toml": BACKEND, "backend.py": BUILD},
    )
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=t@example.org"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
        subprocess.run([*git, *arguments], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    origin = json.dumps(dict(url=repository.as_uri(), vcs_info=dict(vcs="git", commit_id=commit)))
    installed(site, "from-git", "1", more={"direct_url.json": origin}, pure=False)

    env = user_env | {"PIP_INDEX_URL": url, "UV_DEFAULT_INDEX": url, "PIP_CONFIG_FILE": "/dev/null"}
    env["PATH"] += f":{Path(sys.executable).parent}"
    before = files_of(old.parents[1]) | files_of(source)
    venv = new_venv(old, url, env)
    notes = sorted(note.split(":")[0] for note in carry(venv, env, silent))
    assert notes == [
        "broken does not import",
        "mkl-fft 1 could not be installed",
        "scipy is in another version, as 1 is not available.",
    ]
    assert files_of(old.parents[1]) | files_of(source) == before
    assert not (venv.folder.parent / "escape").exists()

    shutil.rmtree(old.parents[1])
    names = "sympy, filelock, private, numpy, from_git"
    ask = f"import {names}; print(*(m.v for m in ({names})), sep=',')"
    assert (
        subprocess.check_output([venv.python, "-c", ask], text=True)
        == "index 1.14,old 3,old 1,index 1.26,git\n"
    )
    assert subprocess.check_output([venv.folder / "bin/mine"], text=True) == "editable\n"
    assert next(venv.folder.glob("lib/*/*/numpy-*/INSTALLER")).read_text().strip() == installer


BACKEND = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BUILD = """import zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(folder + "/from_git-1-py3-none-any.whl", "w") as wheel:
        wheel.write("from_git.py")
        info = "from_git-1.dist-info/"
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: from-git\\nVersion: 1\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "RECORD", "")
    return "from_git-1-py3-none-any.whl"
"""


@pytest.mark.real
def test_a_torchvision_that_does_not_import_fails_the_build(old, wheels, user_env):
    index.add_wheel(wheels[0], "torch", "2")
    index.add_wheel(wheels[0], "torchvision", "1", {"torchvision/__init__.py": "1 / 0"})
    env = user_env | {"PIP_NO_INDEX": "1"}
    with pytest.raises(Refused, match=r"torchvision does not import.*ZeroDivisionError"):
        new_venv(old, wheels[1], env)

"""The weeks after a fix, with the real pip: installs, a rename, an upgrade and its removal."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rdna1fix.probes.python.links import LINK_FILE
from tests.diagnosis.helpers import OVERRIDE
from tests.fix import index
from tests.fix.owner import CONVOLVE, RESULT, files_of
from tests.fix.test_carry import LINKED
from tests.fix.test_endings import BUILDS, WRONG_CONV
from tests.fix.test_jobs import FP16_ATTENTION
from tests.lab import stacks

pytestmark = pytest.mark.real

START = "venv/bin/python p.py"
LAST_RELEASE = "3a3aa62"
REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def project(owner):
    stacks.write(owner.project, {"p.py": CONVOLVE})
    owner.env["COLUMNS"] = "300"
    owner.old_venv()
    index.add_wheel(owner.wheels, "tiny", "1", {"tiny.py": ""})
    owner.offer_native(requires=["tiny"])
    return owner


def links_in(folder):
    return list(folder.glob(f"*/lib/*/site-packages/{LINK_FILE}"))


def status(owner):
    owner.types("rdna1fix status --json")
    return json.loads(owner.stdout)


def one_line(text):
    return " ".join(text.split())


def test_only_an_answer_or_the_option_is_consent(project):
    theirs = files_of(project.project)
    assert "--link" in project.fixes(f"-- {START}")
    assert files_of(project.project) == theirs and "rdna1fix run" in project.last_line
    asks = f"rdna1fix fix --need=inference -- {START}"
    assert LINK_FILE in project.types(asks, input="y\nn\n")
    assert files_of(project.project) == theirs
    project.types(asks, input="y\ny\n")
    assert files_of(project.project).keys() - theirs.keys() == set(
        map(str, links_in(project.project))
    )
    assert RESULT in project.types(START)


def test_a_route_that_fails_leaves_the_environment_as_it_was(project):
    stacks.write(project.project, {"p.py": CONVOLVE + "raise RuntimeError('the loss is wrong')"})
    theirs = files_of(project.project)
    assert LINK_FILE in project.fixes(f"--link --route=native-build -- {START}", code=1)
    assert files_of(project.project) == theirs


def test_later_installs_a_rename_and_an_upgrade(project, home):
    project.fixes(f"--link -- {START}")
    index.add_wheel(project.wheels, "torch", "2.1", {"torch/__init__.py": "1 / 0"})
    index.add_wheel(project.wheels, "kornia", "1", {"kornia.py": ""}, ["torch"])
    index.add_wheel(project.wheels, "fast", "1", {"fast/__init__.py": "", "fast/_C.so": LINKED})
    pip = f"{project.from_our_index}venv/bin/python -m pip install"
    assert "Successfully installed kornia-1\n" in project.types(f"{pip} kornia")
    project.types(f"{pip} --force-reinstall torch==2.1 fast")
    said = project.types(f"{START} && venv/bin/python -I -c 'import kornia'")
    assert RESULT in said and "fast is hidden" in said
    assert "ModuleNotFoundError" in project.types("venv/bin/python -c 'import fast'", code=1)

    project.project = project.project.rename(project.project.with_name("renamed"))
    assert RESULT in project.types(START)
    assert "This is fixed" in project.types("rdna1fix diagnose --app .")
    (listed,) = status(project)["projects"]
    assert (listed["profile"]["project"], listed["hidden"]) == (str(project.project), ["fast"])

    assert "no newer" in project.fixes("--upgrade")
    project.offer_native(WRONG_CONV, torch="2.16")
    assert "you keep the one" in project.fixes("--upgrade", code=1)
    assert RESULT in project.types(START) and len(os.listdir(home / BUILDS)) == 1
    project.offer_native(torch="2.17")
    said = project.fixes("--upgrade")
    assert "Only the smoke test ran" in said and "No project uses PyTorch 2.15" in said
    assert project.last_line.endswith(START)
    assert RESULT.replace("2.15", "2.17") in project.types(START)

    project.types("cd /; rdna1fix rollback --yes")
    assert links_in(project.project) == []
    assert "2.17" in project.types(f"rdna1fix run -- {START}")


def test_projects_share_one_pytorch_until_the_last_is_undone(project, home, tmp_path):
    project.fixes(f"--link -- {START}")
    shutil.rmtree(project.wheels / "torch")
    first, project.project = project.project, stacks.write(tmp_path / "second", {"p.py": CONVOLVE})
    project.old_venv()
    project.fixes(f"--link -- {START}")
    now = status(project)
    assert [one["link"] for one in now["projects"]] == ["yes", "yes"]
    assert now["disk_bytes"] == now["projects"][0]["uses"][0]["size"]

    said = one_line(project.types("rdna1fix rollback --yes --project ."))
    assert f"stays, for {first}" in said and "tiny==1" in said
    assert (links_in(project.project), len(links_in(first))) == ([], 1)
    assert RESULT in project.types(START, cwd=first)
    project.types("rdna1fix rollback --yes --project .", cwd=first)
    assert os.listdir(home / BUILDS) == [] and status(project)["projects"] == []


def test_a_change_to_a_link_names_each_project_that_shares_it(project, tmp_path):
    project.fixes(f"--link -- {START}")
    second = stacks.write(tmp_path / "second", {"p.py": CONVOLVE})
    start = f"'{project.project}/venv/bin/python' p.py"
    assert f"also serves {project.project}" in one_line(
        project.fixes(f"--link -- {start}", cwd=second)
    )
    project.offer_native(torch="2.17")
    assert f"PyTorch for {second} too" in one_line(project.fixes(f"--upgrade -- {START}"))
    assert "The link stays" in project.types("rdna1fix rollback --yes --project .")
    assert "2.17" in project.types(start, cwd=second)


def test_a_launcher_that_sets_pythonpath(project):
    stacks.write(project.project, {"go.sh": f"PYTHONPATH=. {START}\n"})
    assert "keeps the fix from loading" in project.fixes("-- sh go.sh", code=1)
    said = one_line(project.fixes("--link -- sh go.sh"))
    assert "Fixed" in said and said.count("Compared with the CPU") == 1
    assert RESULT in project.types("sh go.sh")

    project.types("rdna1fix rollback --yes")
    assert "keeps the fix from loading" in project.types("rdna1fix run -- sh go.sh", code=None)


@pytest.mark.parametrize("gone", ["", "hook", "links", "torch"])
def test_python_starts_with_one_line_if_our_folder_is_gone(gone, owner, home):
    python = stacks.make_venv(owner.project / "venv")
    owner.offer_native()
    owner.fixes("--link --project . --route=native-build")
    shutil.rmtree(home / ".local/share/rdna1fix" / gone)
    done = subprocess.run([python, "-c", "print(1)"], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr.count("\n")) == ("1\n", 1) and "rdna1fix fix" in done.stderr


def test_sd_next_gets_its_own_setting_and_a_purge_keeps_later_edits(owner):
    config = '{\r\n  "theme": "dark"\r\n}'
    files = {"webui.sh": "", "installer.py": "", "launch.py": CONVOLVE, "config.json": config}
    stacks.write(owner.project, files)
    owner.old_venv()
    owner.offer_native(FP16_ATTENTION)
    owner.fixes("--link --app .")
    saved = owner.project / "config.json"
    assert json.loads(saved.read_text()) == {"theme": "dark", "no_half": True}
    saved.write_bytes(saved.read_bytes().replace(b"dark", b"light"))
    owner.types("rdna1fix rollback --purge --yes")
    assert saved.read_bytes() == config.replace("dark", "light").encode()


def test_a_project_of_the_last_release_keeps_working_and_moves_to_a_link(project, home, tmp_path):
    (release := tmp_path / "release").mkdir()
    archive = subprocess.run(
        ["git", "-C", REPOSITORY, "archive", LAST_RELEASE], capture_output=True
    )
    if archive.returncode:
        pytest.skip("this checkout lacks the history of the last release")
    subprocess.run(["tar", "-x", "-C", release], input=archive.stdout, check=True)
    (release / "old.py").write_text("import runpy; runpy.run_module('rdna1fix', None, '__main__')")
    old = f"'{sys.executable}' '{release}/old.py'"
    project.types(f"{old} fix --yes --need=inference --index-url={project.url} -- {START}")
    line = project.last_line
    project.types(f"{old} env > ../env.sh")
    (venv,) = (home / ".local/share/rdna1fix/venvs").iterdir()
    for start in (line, f". ../env.sh; {OVERRIDE}=10.3.0 {START}"):
        assert RESULT in project.types(start)

    index.add_wheel(project.pypi, "mine", "1", {"mine.py": ""})
    project.pip(venv / "bin/python", next(project.pypi.glob("mine/*.whl")))
    assert "--link" in project.fixes(f"-- {START}")
    assert not links_in(project.project) and RESULT in project.types(line)
    said = one_line(project.fixes(f"--link -- {START}"))
    assert "You had added packages" in said and RESULT in project.types(START)

    assert "is kept" in one_line(project.types("rdna1fix rollback --purge --yes"))
    assert venv.exists() and not (home / BUILDS).exists()
    project.types("rdna1fix rollback --purge", input="y\ny\n")
    assert not list(home.rglob("rdna1fix"))


def test_another_version_of_python_gets_a_venv_with_copies(owner):
    """The owner's Python 3.9 is made up: a folder with its packages."""
    site = "lib/python3.9/site-packages"
    files = {
        "pyvenv.cfg": "version = 3.9.0\n",
        f"{site}/loose/__init__.py": "",
        f"{site}/torch/version.py": "",
    }
    stacks.write(owner.project / "venv", files | {"bin/python": "#!/bin/sh\nexit 1\n"})
    (owner.project / "venv/bin/python").chmod(0o755)
    stacks.write(owner.project, {"p.py": f"import loose\n{CONVOLVE}"})
    owner.offer_native()
    theirs = files_of(owner.project)
    assert "copies of your packages" in one_line(owner.fixes(f"--link -- {START}"))
    assert RESULT in owner.types(owner.last_line) and files_of(owner.project) == theirs

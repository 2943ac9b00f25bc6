"""The search path that we work out from files, against the one that Python itself reports."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from rdna1fix.errors import BadInput
from rdna1fix.probes.python.interpreter import constants, read_interpreter
from rdna1fix.probes.settings.variables import find_python
from rdna1fix.probes.tree import Tree
from tests.lab import stacks

RELEASE = "{}.{}".format(*sys.version_info)


def test_the_order_of_choice(tmp_path):
    named, venv, conda, other = (str(stacks.make_venv(tmp_path / n, None)) for n in "abcd")
    env = {
        "VIRTUAL_ENV": f"{tmp_path}/b",
        "CONDA_PREFIX": f"{tmp_path}/c",
        "PATH": f"{tmp_path}/d/bin",
    }
    assert find_python(named, env) == find_python(f"{tmp_path}/a", env) == named
    assert find_python("python", env) == other
    for variable, expected in zip(list(env), (venv, conda, other), strict=True):
        assert find_python(None, env) == expected
        env[variable] = "/gone"
    assert find_python(None, env) is None
    with pytest.raises(BadInput, match="pyvenv"):
        find_python(f"{tmp_path}/a/pyvenv.cfg", env)


@pytest.mark.parametrize("options", [[], ["--system-site-packages"], ["--copies"]])
def test_the_search_path_is_pythons_own(tmp_path, user_env, home, options):
    venv = tmp_path / "my vénv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", *options, venv], check=True)
    python = str(venv / "bin/python")
    stacks.write(tmp_path, {"src/x": "", "extra/x": ""})
    stacks.write(home, {f".local/lib/python{RELEASE}/site-packages/x": ""})
    stacks.write(
        stacks.site_packages(python), {"a.pth": f"# no\nimport os\n{tmp_path}/src\n/gone\n"}
    )
    env = user_env | {"PYTHONPATH": f"{tmp_path}/extra"}
    ask = "import json, sys; print(json.dumps(sys.path))"
    real = json.loads(subprocess.check_output([python, "-c", ask], env=env))
    own = [path for path in real if "-packages" in path or path.startswith(str(tmp_path))]
    interpreter = read_interpreter(Tree(), python, env)
    assert (interpreter.version, list(interpreter.search_path)) == (RELEASE, own)


def test_a_wrapper_is_asked_what_it_starts(tmp_path, user_env):
    python = stacks.make_venv(tmp_path / "venv")
    shims = stacks.write(tmp_path / "shims", {"python": f'#!/bin/sh\nexec {python} "$@"\n'})
    (shims / "python").chmod(0o755)
    interpreter = read_interpreter(Tree(), str(shims / "python"), user_env)
    assert interpreter.executable == str(python)
    assert Path(interpreter.search_path[0]) == stacks.site_packages(python)


def test_an_editable_installs_mapping_is_followed(tmp_path):
    python = stacks.make_venv(tmp_path / "venv", None)
    source = stacks.write(tmp_path / "pytorch", stacks.torch_files())
    finder = f"MAPPING: dict[str, str] = {{'torch': '{source}/torch'}}\n"
    stacks.write(stacks.site_packages(python), {"__editable___torch_2_finder.py": finder})
    assert str(source) in read_interpreter(Tree(), str(python), {}).search_path


def test_constants_are_read_and_nothing_is_run():
    assert constants(b"a: str = 'x'\nb = c = None\nd = exit()\n") == {
        "a": "x",
        "b": None,
        "c": None,
    }
    assert constants(b"(" * 9999) == constants(b"\0") == {}


def test_pyenvs_shim_is_followed_by_its_files(tmp_path, monkeypatch):
    old, new = (str(stacks.make_venv(tmp_path / "versions" / n, None)) for n in ("old", "new"))
    stacks.write(tmp_path, {"shims/python": "", "version": "old\n", "p/.python-version": "new\n"})

    def chosen(**env):
        return read_interpreter(Tree(), f"{tmp_path}/shims/python", env).executable

    monkeypatch.chdir(tmp_path)
    assert chosen() == old
    monkeypatch.chdir(tmp_path / "p")
    assert (chosen(), chosen(PYENV_VERSION="old:new")) == (new, old)

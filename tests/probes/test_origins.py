"""Finding where an override is set."""

import pytest

from rdna1fix.probes.settings.startup_files import probe_origins
from rdna1fix.probes.tree import Tree
from tests.diagnosis.helpers import OVERRIDE as NAME

ENV = {"HOME": "/home/a b", "VIRTUAL_ENV": "/venv", "CONDA_PREFIX": "/conda"}


def origins(root):
    return [(o.line.path, o.line.number, o.value) for o in probe_origins(Tree(root), ENV, None)]


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("home/a b/.bashrc", f"export {NAME}=10.3.0"),
        ("home/a b/.zshrc", f'[ -e /dev/kfd ] && export A=1 {NAME}="10.3.0" # for ROCm'),
        ("home/a b/.profile", f': "${{{NAME}:=10.3.0}}"'),
        ("home/a b/.config/fish/config.fish", f"set -gx {NAME} 10.3.0"),
        ("home/a b/.config/fish/fish_variables", f"SETUVAR --export {NAME}:10\\x2e3\\x2e0"),
        ("home/a b/.config/environment.d/rocm.conf", f"{NAME}=10.3.0\r"),
        ("home/a b/.pam_environment", f"{NAME} DEFAULT=10.3.0"),
        ("home/a b/.config/systemd/user/ui.service", f"Environment={NAME}_1=10.3.0"),
        ("home/a b/.config/hypr/hyprland.conf", f"env = {NAME},10.3.0"),
        ("home/a b/.bashrc", f'export {NAME}="${{{NAME}:-10.3.0}}"'),
        ("home/a b/.bashrc", f"rocm() {{ export {NAME}=10.3.0; }}; rocm"),
        ("etc/environment", f"{NAME}='10.3.0'"),
        ("etc/profile.d/rocm.sh", f"export {NAME}=10.3.0;"),
        ("etc/systemd/system/ollama.service.d/override.conf", f'Environment="A=1" "{NAME}=10.3.0"'),
        ("venv/bin/activate", f"export {NAME}=10.3.0"),
        ("conda/etc/conda/activate.d/rocm.sh", f"export {NAME}=10.3.0"),
        ("conda/conda-meta/state", f'{{"env_vars": {{"{NAME}": "10.3.0"}}}}'),
    ],
)
def test_file_and_line(path, line, make_machine):
    assert origins(make_machine(files={path: f"\n\n{line}"})) == [(f"/{path}", 3, "10.3.0")]


@pytest.mark.parametrize(
    "line",
    [
        f"# export {NAME}=10.3.0",
        f"true # {NAME}=1",
        f"unset {NAME}",
        f"echo ${NAME}",
        f"MY_{NAME}=1",
        f"set -e {NAME} ",
    ],
)
def test_lines_that_set_nothing(line, make_machine):
    assert origins(make_machine(files={"home/a b/.bashrc": line})) == []


def test_files_that_others_read_in(make_machine):
    files = {
        "home/a b/.bashrc": '[ -f ~/.rocm ] && . "$HOME/.rocm"\n# source ~/.old',
        "home/a b/.rocm": f"source ~/.bashrc\nexport {NAME}=1",
        "home/a b/.old": f"export {NAME}=2",
        "etc/systemd/system/a.service": "EnvironmentFile=-/etc/default/a",
        "etc/default/a": f"{NAME}=3",
    }
    expected = [("/home/a b/.rocm", 2, "1"), ("/etc/default/a", 1, "3")]
    assert origins(make_machine(files=files)) == expected


@pytest.mark.parametrize(
    ("first", "reads", "file"),
    [
        (".bashrc", 'for f in ~/.config/sh/*.sh; do . "$f"; done', ".config/sh/rocm.sh"),
        (".bashrc", 'D="$HOME/dot"\nsource "${D}/env"', "dot/env"),
        (".zshenv", 'export ZDOTDIR="$HOME/.z"', ".z/.zshrc"),
    ],
)
def test_files_that_are_named_by_a_variable(first, reads, file, make_machine):
    files = {f"home/a b/{first}": reads, f"home/a b/{file}": f"export {NAME}=1"}
    assert origins(make_machine(files=files)) == [(f"/home/a b/{file}", 1, "1")]


def test_a_file_that_only_an_alias_reads_is_no_origin(make_machine):
    files = {
        "home/a b/.bashrc": "alias old='cd; . ~/old.sh'",
        "home/a b/old.sh": f"export {NAME}=1",
    }
    assert origins(make_machine(files=files)) == []

"""Disabling an override where it is set, and restoring it."""

import json
import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdna1fix import storage
from rdna1fix.errors import Refused
from rdna1fix.fix.edits import DISABLED, plan_edits, with_block, with_json_true
from rdna1fix.fix.journal import apply_edit
from rdna1fix.fix.restore import restore_all
from rdna1fix.probes.settings.startup_files import probe_origins
from rdna1fix.probes.tree import Tree
from tests.diagnosis.helpers import OVERRIDE as NAME
from tests.lab import stacks
from tests.lab.parts import need_program, need_root

NOBODY = 65534


def planned(env):
    origins = probe_origins(Tree(), env, None)
    return plan_edits(origin for origin in origins if origin.line.path.startswith(env["HOME"]))


def variables_after(profile, env):
    """What a program started from the real bash gets, and what bash said."""
    argv = ["bash", "-c", '. "$0" >/dev/null; env -0', profile]
    done = subprocess.run(argv, env=env, capture_output=True, stdin=subprocess.DEVNULL)
    pairs = (entry.partition(b"=")[::2] for entry in done.stdout.split(b"\0"))
    return {os.fsdecode(name): value for name, value in pairs}, done.stderr


def check_round_trip(script, home, env):
    """Disable and restore. Say whether the script had set the override."""
    profile, content = home / ".bashrc", script.replace("@V", NAME).encode("latin-1")
    profile.write_bytes(content)
    before, said = variables_after(profile, env)
    for edit in planned(env):
        apply_edit(edit, env)
    after, says = variables_after(profile, env)
    ours = {name for name in before | after if name.startswith((NAME, DISABLED))}
    assert not [name for name in after if name.startswith(NAME)]
    assert {k: v for k, v in after.items() if k not in ours} == {
        k: v for k, v in before.items() if k not in ours
    }
    assert says == said
    assert planned(env) == ()
    restore_all(False, env)
    assert profile.read_bytes() == content
    return bool(ours)


SETTINGS = [
    "export @V=10.3.0",
    "export KEPT=1 @V=10.3.0 # caf\xe9",
    "@V='10.3.0'\nexport @V",
    "export @V=\\\n10.3.0",
    "export @V=10.3.0\\\n KEPT=2",
    "export KEPT=3 \\\n@V=10.3.0",
    "export @V=10.3.0 @V_1=10.3.0; export KEPT=4",
    "export @V=10.3.0\r\nexport @V=10.3.0\r\n:",
    'export @V="${@V:-10.3.0}"',
    ': "${@V:=10.3.0}"; export @V',
    'export "@V=10.3.0"',
    "declare -gx @V=$(echo 10.3.0)",
    'export @V=10.3.0; export USES="gfx $@V"',
]
#: None of these sets it for the login.
OTHERS = [
    "alias old='@V=10.3.0 ~/rocm52/bin/python'",
    "export OF_ONE_COMMAND=$(@V=10.3.0 printenv @V)",
    ": docker run -e @V=10.3.0",
    "export DOC=$(cat <<'END'\nexport @V=10.3.0 it's\nEND\n)",
    "cat <<-END >/dev/null\n\texport @V=10.3.0\n\tEND",
    'export SAID="$(echo export @V=10.3.0)"',
    "export TEXT='a\nexport @V=10.3.0\n'",
    "(export @V=10.3.0)",
    "unused() {\nexport @V=10.3.0\n}",
    "true # it's export @V=10.3.0",
    "export SHIFT=$((1 << 2)) COUNT=${#HOME} HASH=a#b",
    "export ANSI=$'it\\'s'",
    "@V=10.3.0 true",
]
BLOCKS = [
    "%s",
    'if [ "$(echo "a #b")" ]; then\n%s\nfi',
    "if\n%s\nthen export THEN=1; fi",
    "if false; then :; else\n%s\nfi",
    "true &&\n%s",
    "for n in 1 2; do\n%s\ndone",
    "case x in\ny) ;;\nx|z)\n%s\n;;\nesac",
    "case x in (x) %s\n;; esac",
    "{\n%s\n}",
]


@pytest.mark.parametrize("block", BLOCKS[:3])
@pytest.mark.parametrize("setting", SETTINGS)
def test_the_shell_loses_the_override_alone_and_the_file_comes_back(setting, block, home, user_env):
    assert check_round_trip(block % setting + "\nexport LAST=1", home, user_env)


@pytest.mark.parametrize("line", OTHERS)
def test_what_is_no_setting_for_the_login_is_left_alone(line, home, user_env):
    (home / ".bashrc").write_text(line.replace("@V", NAME) + "\n")
    assert planned(user_env) == ()


SCRIPTS = st.recursive(
    st.sampled_from(SETTINGS + OTHERS),
    lambda inner: st.builds(
        lambda block, parts: block % "\n".join(parts),
        st.sampled_from(BLOCKS),
        st.lists(inner, min_size=1, max_size=4),
    ),
    max_leaves=12,
)


@pytest.mark.slow
@settings(max_examples=100)
@given(SCRIPTS)
def test_generated_files_in_the_real_bash(home, user_env, script):
    assert check_round_trip(f"{script}\nexport @V_2=10.3.0", home, user_env)
    assert check_round_trip(f"export @V_2=10.3.0\n{script}", home, user_env)


def test_links_owner_and_mode_are_kept(home, user_env):
    real, other, profile = home / "real", home / "other name", home / ".bashrc"
    profile.write_text(f"export {NAME}=10.3.0\n")
    profile.chmod(0o640)
    os.link(profile, other)
    was = profile.stat()
    apply_edit(*planned(user_env), user_env)
    assert other.read_text() == f"export {DISABLED}=10.3.0\n"
    profile.rename(real)
    profile.symlink_to(real)
    assert "would" in restore_all(True, user_env)[0]
    assert "is restored" in restore_all(False, user_env)[0]
    assert (profile.is_symlink(), other.read_text()) == (True, f"export {NAME}=10.3.0\n")
    assert real.stat()[:6] == was[:6]
    assert restore_all(False, user_env) == ()


def test_our_line_alone_comes_back(home, user_env):
    profile, off = home / ".bashrc", f"export {DISABLED}=10.3.0\n"
    profile.write_text(f"a=1\nexport {NAME}=10.3.0\nb=2\n")
    apply_edit(*planned(user_env), user_env)
    profile.write_text(off + profile.read_text() + off)
    restore_all(False, user_env)
    assert profile.read_text() == f"{off}a=1\nexport {NAME}=10.3.0\nb=2\n{off}"


def test_an_edit_of_the_first_release_is_undone_whole_or_not_at_all(home, user_env, monkeypatch):
    profile, line = home / ".profile", f"export {NAME}=10.3.0"
    change = {"old": line, "new": f"# Disabled by rdna1fix: {line}"}
    profile.write_text(edited := f"{change['new']}\nexport KEPT=1\n")
    profile.chmod(0o640)
    entry = {"path": str(profile), "backup": str(home / "backup"), "changes": [change]}
    journal = {"format": "rdna1fix-edits", "schema": 1, "entries": [entry]}
    stacks.write(storage.state_dir(user_env), {"edits/journal.json": json.dumps(journal)})

    def cut(descriptor):
        if os.path.isfile(descriptor):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "fsync", cut)
        restore_all(False, user_env)
    assert profile.read_text() == edited
    assert "is restored" in restore_all(False, user_env)[0]
    assert profile.read_text() == f"{line}\nexport KEPT=1\n"
    assert profile.stat().st_mode & 0o777 == 0o640


def test_an_edit_that_the_shell_would_not_read_is_not_made(home, user_env):
    (home / ".bashrc").write_text(f"export {NAME}=10.3.0\n")
    (edit,) = planned(user_env)
    with pytest.raises(Refused, match="bash would not read"):
        apply_edit(replace(edit, after="if\n"), user_env)
    assert (home / ".bashrc").read_text() == edit.before


@pytest.mark.real
@pytest.mark.parametrize(
    ("shell", "file", "script"),
    [
        ("fish", ".config/fish/config.fish", "if true\n  set -gx @V 10.3.0\nend\nset -gx KEPT 1"),
        ("zsh", ".zshenv", "if [[ a == (a|b) ]] { export @V=10.3.0 }\nexport KEPT=1"),
    ],
)
def test_other_shells(shell, file, script, home, user_env):
    argv = [need_program(shell), "-c", "env"]
    stacks.write(home, {file: script.replace("@V", NAME)})
    assert f"{NAME}=" in subprocess.check_output(argv, env=user_env, text=True)
    (edit,) = planned(user_env)
    assert edit.syntax_check[0] == shell
    apply_edit(edit, user_env)
    shown = subprocess.check_output(argv, env=user_env, text=True)
    assert "KEPT=1" in shown and NAME not in shown


def test_condas_json_stays_json(home, user_env):
    state = home / "env/conda-meta/state"
    state.parent.mkdir(parents=True)
    state.write_text(f'{{"env_vars": {{"A": "1",\n"{NAME}": "10.3.0"\n}}}}')
    apply_edit(*planned(user_env | {"CONDA_PREFIX": str(home / "env")}), user_env)
    assert NAME not in json.loads(state.read_text())["env_vars"]


def test_what_the_user_writes_later_is_kept(home, user_env):
    profile = home / ".profile"
    profile.write_text(f"export {NAME}=10.3.0\n")
    (edit,) = planned(user_env)
    apply_edit(edit, user_env)
    profile.write_text("first\n" + profile.read_text() + "last\n")
    restore_all(False, user_env)
    assert profile.read_text() == f"first\nexport {NAME}=10.3.0\nlast\n"
    with pytest.raises(Refused, match="has changed since"):
        apply_edit(edit, user_env)

    apply_edit(*planned(user_env), user_env)
    profile.write_text("all new\n")
    assert "left as it is" in restore_all(False, user_env)[0]
    assert profile.read_text() == "all new\n"


@pytest.mark.real
def test_root_writes_only_what_the_journals_owner_could():
    need_root()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        env = {"HOME": folder}
        (home / "etc").mkdir()
        (home / "etc/file").write_text(f"export {NAME}=10.3.0\n")
        (home / ".profile").symlink_to("etc/file")
        apply_edit(*planned(env), env)
        for path in (home, home / ".local", *(home / ".local").rglob("*")):
            os.chown(path, NOBODY, NOBODY)
        with pytest.raises(PermissionError):
            restore_all(False, env)
        assert DISABLED in (home / "etc/file").read_text()
        assert os.geteuid() == 0


@pytest.mark.parametrize(
    ("save", "left"),
    [
        (lambda text: text.replace("\n", "\r\n"), "a=1\r\n"),
        (lambda text: text.rstrip("\n"), "a=1\n"),
        (lambda text: text.replace("# End", "export MINE=1;\n# End"), "a=1\nexport MINE=1;\n"),
    ],
)
def test_our_block_goes_however_the_file_was_saved(save, left, tmp_path, user_env):
    (path := tmp_path / "webui-user.sh").write_text("a=1\n")
    apply_edit(with_block(path, ["export B=2;"]), user_env)
    path.write_bytes(save(path.read_text()).encode())
    restore_all(False, user_env)
    assert path.read_bytes() == left.encode()


@pytest.mark.parametrize("before", [None, "{}", '{"no_half":false}', '\ufeff{\r\n "a": 1\r\n}\r\n'])
def test_a_json_setting_is_undone_byte_for_byte(before, tmp_path, user_env):
    path = tmp_path / "config.json"
    if before:
        path.write_bytes(before.encode())
    apply_edit(with_json_true(path, "no_half"), user_env)
    assert json.loads(path.read_bytes())["no_half"] is True
    restore_all(False, user_env)
    assert (path.read_bytes().decode() if path.exists() else None) == before

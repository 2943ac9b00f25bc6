"""The debug log: shown with --debug, kept once work begins, and free of secrets."""

from tests.lab import posing


def test_it_has_each_command_and_no_secret(cli, home, tmp_path):
    python = posing.posing_python(tmp_path / "venv")
    program = [python, "-c", "import torch; torch.ones(1).exp()", "--hf_token", "hunter2"]
    done = cli("--debug", "check", "--device=cpu", "--", *program)
    kept = (home / ".local/state/rdna1fix/debug.log").read_text()
    for log in (done.stderr, kept):
        assert "--hf_token" in log and "hunter2" not in log
        assert " runner: " in log


def test_diagnosis_keeps_none(cli, home):
    assert "made up" in cli("diagnose", "--example", "rx5600xt").stdout
    assert list(home.iterdir()) == []

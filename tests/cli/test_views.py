"""What `diagnose`, `gpus` and `explain` show."""

import json
import re
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rdna1fix import resources
from rdna1fix.diagnosis.explanations import finding_ids
from rdna1fix.report.explanation import explanation_json, explanation_view
from rdna1fix.report.layout import commands
from rdna1fix.report.terminal import render
from tests.diagnosis.helpers import OVERRIDE, SPOOF

HOSTILE = "[red]x[/] \x1b[2J `a` ```\n# h <b>@me</b> [l](http://x.example) $(touch pwned) |"
CARD = "sys/devices/pci0000:00/0000:03:00.0"


@given(st.lists(st.text("ab '\"\\$#", max_size=30), max_size=12))
def test_a_long_command_still_means_the_same_when_pasted(arguments):
    (part,) = commands([shlex.join(["printf", "%s.", "", *arguments])])
    printed = subprocess.check_output(["sh", "-c", "\n".join(render(part, 40))], text=True)
    assert printed.split(".")[1:-1] == arguments


def test_no_color_on_a_terminal(cli):
    def colours(env):
        shown = cli(
            "diagnose", "--example", "rx5600xt", env={"FORCE_COLOR": "1", "TERM": "xterm"} | env
        )
        return re.findall(r"\x1b\[[\d;]*3\dm", shown.stdout)

    assert colours({})
    assert not colours({"NO_COLOR": "1"})


def test_no_amd_gpu_is_calm(cli, make_machine):
    done = cli("diagnose", "--root", make_machine(), env=SPOOF)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 3)
    assert "--example rx5600xt" in done.stdout


def test_the_override_is_traced_to_its_line(cli, make_machine):
    root = make_machine("rx5600xt", files={"etc/environment": f"A=1\n{OVERRIDE}=10.3.0"})
    assert "/etc/environment:2" in cli("diagnose", "--root", root, env=SPOOF).stdout


def test_outside_text_stays_text(cli, make_machine, tmp_path):
    name = "home/a/.bashrc.d/it's $(touch pwned)"
    root = make_machine(
        "rx5600xt", files={name: f"{OVERRIDE}=x", "etc/os-release": f"NAME={HOSTILE}"}
    )
    env = {OVERRIDE: HOSTILE}
    shown = cli("diagnose", "--root", root, "--verbose", env=env).stdout
    assert "[red]x[/]" in shown
    assert "\x1b" not in shown

    html = MarkdownIt().render(cli("diagnose", "--root", root, "--markdown", env=env).stdout)
    assert (html.count("<h1>"), html.count("<a "), html.count("<b>")) == (1, 0, 0)

    report = json.loads(cli("diagnose", "--root", root, "--json", env=env).stdout)
    script = "\n".join(report["findings"][0]["commands"])
    opened = subprocess.check_output(
        ["/bin/sh", "-c", script], env={"EDITOR": "echo"}, cwd=tmp_path
    )
    assert opened.decode() == f"+1 /{name}\n"


def test_bytes_that_are_not_text_and_a_terminal_without_unicode(cli, make_machine):
    env = {OVERRIDE: "\udcff\u20ac", "PYTHONIOENCODING": "ascii"}
    for view in ([], ["--json"], ["--markdown"]):
        done = cli("diagnose", "--root", make_machine("rx5600xt"), *view, env=env)
        assert (done.returncode, "override-invalid" in done.stdout) == (1, True)


def test_gpus(cli, make_machine):
    files = {
        f"{CARD}/resource": "0x000000fc00000000 0x000000fdffffffff 0x000000000014220c",
        f"{CARD}/mem_info_vram_used": 6000 << 20,
    }
    root = make_machine("rx5600xt", "rx5500xt,link_flags=13", files=files)
    first, second = json.loads(cli("gpus", "--root", root, "--json").stdout)["gpus"]
    assert (first["family"], first["compute_units"], first["wavefront_size"]) == ("RDNA1", 36, 32)
    assert first["vram"] == dict(total=6128 << 20, used=6000 << 20, free=128 << 20, pressure="high")
    assert (first["bar_size"], first["firmware"]["mec"]) == (8 << 30, 151)
    assert [(gpu["atomics"], "dot products" in gpu["lacks"]) for gpu in (first, second)] == [
        (True, True),
        (False, False),
    ]
    assert "128 MiB free, high pressure" in cli("gpus", "--root", root).stdout


def test_every_finding_that_a_rule_can_give_has_a_text():
    rules = "".join(
        path.read_text() for path in (resources.PACKAGE / "diagnosis/rules").glob("*.py")
    )
    given = set(re.findall(r'Finding\(\s*"([a-z0-9-]+)"', rules))
    assert len(given) > 20
    assert given <= set(finding_ids())


@pytest.mark.parametrize("name", finding_ids())
def test_every_text_has_a_title_and_sources(name):
    document = explanation_json(name)
    assert document["title"] and document["text"] and document["sources"]
    assert len(explanation_view(name)) > 4


def test_explain(cli):
    assert "unproven" in cli("explain", "memory-model-mismatch").stdout
    assert "isa-mismatch" in cli("explain").stdout
    for wrong in ("isa-mismach", "../routes"):
        assert cli("explain", wrong).returncode == 2
    assert "Did you mean isa-mismatch?" in cli("explain", "isa-mismach").stderr

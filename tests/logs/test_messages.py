"""Which findings a message gives."""

import json
import re

import pytest

import rdna1fix
from rdna1fix.diagnosis.rules.logs import shown_in_logs
from rdna1fix.diagnosis.situation import assess
from rdna1fix.faults.catalogue import FINDINGS
from rdna1fix.faults.scan import scan
from tests.diagnosis.test_queues import REFUSALS
from tests.lab import stacks
from tests.lab.parts import REPO
from tests.logs.messages import EVERY, GPU, HARMLESS, MESSAGES, OF_OTHERS

CASES = [
    case
    for name in ("logs", "field")
    for case in json.loads((REPO / f"tests/cases/{name}.json").read_text())
]


@pytest.fixture
def shown(make_machine, tmp_path):
    """The findings that a log alone gives."""

    def run(text, *cards):
        log = stacks.write(tmp_path, {"log": text}) / "log"
        machine = rdna1fix.collect(make_machine(*cards), env={}, logs=[str(log)])
        return {finding.id: finding for finding in shown_in_logs(assess(machine))}

    return run


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
@pytest.mark.slow
def test_case(case, cli, make_machine):
    """These are model-labelled."""
    arguments = ("--root", make_machine(*case["cards"]), "--json", "--log", "-")
    done = cli("diagnose", *arguments, env=case.get("env"), input=case["log"])
    ids = {finding["id"] for finding in json.loads(done.stdout)["findings"]}
    assert set(case.get("expect", [])) <= ids
    if "exit" in case:
        assert done.returncode == case["exit"]
    assert not set(case.get("forbid", [])) & ids


@pytest.mark.parametrize(("kinds", "message"), EVERY)
def test_message(shown, kinds, message):
    assert set(shown(message, "rx5600xt,kfd=0")) == set(kinds.split())


def test_every_signature_has_a_message_above():
    texts = [*(text for _, text in EVERY), *REFUSALS]  # those need facts too
    known = [message for fault in FINDINGS.values() for message in fault]
    assert not [s.words for s in known if not any(s.words in text for text in texts)]


@pytest.mark.parametrize(("kinds", "message"), [one for one in EVERY if "'" in one[1]])
def test_curly_quotes_change_nothing(shown, kinds, message):
    curled = re.sub(r"'([^'\n]*)'", "\u2018\\1\u2019", message).replace("'", "\u2019")
    assert set(shown(curled, "rx5600xt,kfd=0")) == set(kinds.split())


def test_missing_headers_are_not_blamed_on_rdna1(shown):
    said = "MIOpen(HIP): Error [BuildHip] HIPRTC_ERROR_COMPILATION (6)\n"
    assert "RDNA1" in shown(said, "rx5600xt")["miopen-compile-failed"].advice
    said += "naive_conv.cpp:39:10: fatal error: 'limits' file not found"
    advice = shown(said, "rx5600xt")["miopen-compile-failed"].advice
    assert "libstdc++-12-dev" in advice and "RDNA1" not in advice


@pytest.mark.parametrize("message", HARMLESS)
def test_harmless_message(shown, message):
    assert not shown(message, "rx5600xt,kfd=0", "raphael")


@pytest.mark.parametrize("message", OF_OTHERS)
def test_an_error_of_something_else_is_neither_ours_nor_an_all_clear(shown, message):
    (finding,) = shown(message, "rx5600xt,kfd=0", "raphael").values()
    assert (finding.id, finding.severity) == ("log-unrecognised", "warning")
    assert finding.evidence[-1].value in message


def test_a_crash_is_told_only_where_no_cause_is(shown):
    said = "ROCm error: invalid device function\nAborted (core dumped)"
    assert set(shown(said, "rx5600xt")) == {"kernels-missing"}


@pytest.mark.parametrize(
    ("said", "finding"),
    [
        ('env="map[HIP_VISIBLE_DEVICES:1 HTTPS_PROXY: ROCR_VISIBLE_DEVICES:]"', "gpu-hidden"),
        ('env="map[HSA_OVERRIDE_GFX_VERSION:gfx1030 HTTPS_PROXY:]"', "override-invalid"),
        ("AMD arch: gfx1030", "isa-mismatch"),
    ],
)
def test_a_logs_own_facts_are_used(shown, said, finding):
    assert set(shown(said, "rx5600xt")) == {finding}


def test_rdna1_is_blamed_only_when_the_card_is_one(shown):
    def blamed(text, *cards):
        return "RDNA1" in shown(text, *cards)["gpu-hang"].advice

    assert blamed("GPU reset begin!", "rx5600xt", "raphael")
    assert not blamed("GPU reset begin!", "rx6800xt")
    assert not blamed("GPU reset begin!")
    assert not blamed("GPU reset begin!", "bc250")
    assert not blamed("GPU reset begin!", "rx6800xt", "rx5600xt")
    assert blamed(GPU + "GPU reset begin!", "rx5600xt", "rx6800xt")
    assert not blamed(GPU + "GPU reset begin!", "rx6800xt", "rx5600xt")
    assert not shown(MESSAGES["isa-mismatch"][0], "rx6600xt")


def test_severities(shown):
    failed = MESSAGES["dkms-build-failed"][0]
    assert shown(failed, "rx5600xt")["dkms-build-failed"].severity == "warning"
    assert shown(failed, "rx5600xt,kfd=0")["dkms-build-failed"].severity == "error"
    assert shown(MESSAGES["miopen-db-missing"][0])["miopen-db-missing"].severity == "info"


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("5月 25 19:29:48 anna-pc kernel: amdgpu: GPU reset begin!", "amdgpu: GPU reset begin!"),
        ("[Mo Jan 5 10:00:00 2026] amdgpu: GPU reset begin!", "amdgpu: GPU reset begin!"),
        (
            "May 1 1:00 pc ollama[12]: ROCm error: invalid device function",
            "ROCm error: invalid device function",
        ),
        ("  0%|  | 0/50 [00:00<?, ?it/s]Memory access fault by GPU", "Memory access fault by GPU"),
        (MESSAGES["isa-mismatch"][0], "HSA_OVERRIDE_GFX_VERSION:10.3.0"),
    ],
)
def test_evidence_leaves_out_prefixes_and_other_variables(line, text):
    assert {event.text for event in scan([line.encode()], "log")} == {text}

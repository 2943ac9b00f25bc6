"""Debian's real HIP, rocBLAS and MIOpen 7.2.4 on AMD's emulator, described as an RX 5700 XT.

Debian leaves the sources of MIOpen's Winograd kernels out. That is a real fault for us to cure.
"""

import json
import random
from pathlib import Path

import pytest

from rdna1fix.smoke.miopen_settings import MIOPEN_SETTINGS
from tests.lab.emulator import EmulatedCard
from tests.smoke.conftest import case_of, statuses

pytestmark = pytest.mark.once

PROGRAM = Path(__file__).parents[1] / "lab/convolve.py"
NO_SOURCE = "Failed to load kernel source: Conv_Winograd"
CONVOLUTIONS = ("conv2d-44", "conv2d-1x1", "conv2d-strided", "conv2d-backward")
PROFILES = {profile.name: profile for profile in MIOPEN_SETTINGS if profile.enabled}
NEED_WINOGRAD = ("default", "no-gemm")


@pytest.fixture
def card(make_machine, tmp_path):
    (tmp_path / "user").mkdir()
    return EmulatedCard(make_machine("rx5700xt", kernel="6.12.9"), tmp_path / "user")


def answer(card, *arguments, code, **variables):
    done = card.rdna1fix(*arguments, "--json", **variables)
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_from_a_real_fault_of_miopen_to_a_program_that_computes_right(card):
    torch = pytest.importorskip("torch")
    source = random.Random(0)
    picture = [source.random() for _ in range(8 * 12 * 12)]
    program = ("python3", PROGRAM, json.dumps(picture))

    crash = card.run(*program)
    assert crash.returncode == 1 and NO_SOURCE in crash.stderr
    (card.folder / "crash.log").write_text(crash.stderr)
    diagnosis = answer(card, "diagnose", "--log", card.folder / "crash.log", code=1)
    errors = [one["id"] for one in diagnosis["findings"] if one["severity"] == "error"]
    assert errors == ["miopen-compile-failed"]
    offer = card.rdna1fix("smoke")
    assert offer.returncode == 3 and "--rocm /usr/lib/x86_64-linux-gnu" in offer.stderr

    report = answer(card, "smoke", "--rocm", "/usr", code=1)
    assert report["failed_layer"] == "MIOpen"
    assert [finding["id"] for finding in report["findings"]] == ["miopen-compile-failed"]
    assert NO_SOURCE in "".join(case_of(report, "conv2d-44")["last_words"])

    training = card.rdna1fix("fallback", "--rocm", "/usr")
    assert training.returncode == 1
    assert "No MIOpen setting fixes that" in " ".join(training.stdout.split())
    answer(card, "fallback", "--rocm", "/usr", "--need", "inference", code=0)

    done = card.rdna1fix("run", "--", *program)
    assert done.returncode == 0, done.stderr
    weights = torch.full((8, 8, 3, 3), 1 / 72)
    right = torch.conv2d(torch.tensor(picture).view(1, 8, 12, 12), weights, padding=1)
    assert json.loads(done.stdout) == pytest.approx(right.flatten().tolist(), abs=1e-5)


@pytest.mark.parametrize("name", PROFILES)
def test_each_profile_forward_and_backward(name, card):
    report = answer(card, "smoke", "--rocm", "/usr", code=1, **PROFILES[name].variables)
    failed = {case: status for case, status in statuses(report).items() if status != "pass"}
    expected = [*(CONVOLUTIONS if name in NEED_WINOGRAD else ()), "batchnorm-training"]
    assert failed == dict.fromkeys(expected, "error")
    assert "inline asm" in "".join(case_of(report, "batchnorm-training")["last_words"])

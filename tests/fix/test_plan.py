"""What `fix` plans, without taking a step."""

import json
import sys

import pytest

from rdna1fix.diagnosis.stale import stale_origins
from rdna1fix.profiles.saved import Profile
from rdna1fix.profiles.setups import Setup
from rdna1fix.profiles.store import store
from tests.diagnosis.helpers import OVERRIDE, diagnosis_of, rocm_stack
from tests.lab.parts import ON_MACHINE, need_root


def test_the_plan_for_the_example_ends_with_the_only_reboot(cli, home):
    done = cli("fix", "--dry-run", "--example", "rx5600xt", "--json")
    routes = [step["route"] for step in json.loads(done.stdout)["steps"]]
    assert (done.returncode, routes) == (
        0,
        ["native-build", "miopen-only", "rocm-5.2", "kernel-patch"],
    )
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(
    ("cards", "value", "rocm", "stale"),
    [
        ("rx5600xt", "10.3.0", "6.2", True),
        ("rx5600xt", "gfx1030", "6.2", True),
        ("rx5600xt raphael", "10.3.0", "6.2", True),
        ("rx5600xt", "10.3.0", "5.2", False),
        ("rx5600xt rx6600xt", "10.3.0", "6.2", False),
        ("rx5500xt", "10.1.0", "6.2", False),
        ("rx5600xt", "$CHOICE", "6.2", False),
    ],
)
def test_an_override_that_something_needs_is_not_stale(cards, value, rocm, stale, make_machine):
    root = make_machine(*cards.split(), files={"etc/profile": f"export {OVERRIDE}={value}"})
    assert bool(stale_origins(diagnosis_of(root, stack=rocm_stack(rocm)).situation)) == stale


@pytest.mark.real
@pytest.mark.parametrize(("rocm", "is_tried"), [("", True), ("/usr", False)])
def test_a_profile_proven_on_rocm_alone_is_no_proof_for_pytorch(
    rocm, is_tried, cli, make_machine, user_env
):
    need_root()
    store(Profile(Setup(sys.executable, rocm=rocm), "miopen-only"), user_env)
    done = cli("fix", "--dry-run", "--json", prefix=[ON_MACHINE, make_machine("rx5700xt")])
    steps = [step["id"] for step in json.loads(done.stdout)["steps"]]
    assert ("saved-profile" in steps) == is_tried

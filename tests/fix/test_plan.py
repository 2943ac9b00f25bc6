"""What `fix` plans, without taking a step."""

import json

import pytest

from rdna1fix.diagnosis.stale import stale_origins
from tests.diagnosis.helpers import OVERRIDE, diagnosis_of, rocm_stack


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

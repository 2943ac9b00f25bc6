"""`fix` and `smoke` on a made-up RX 5600 XT whose kernel checks a queue's sizes."""

import json

import pytest

from rdna1fix.fix.steps import plan_steps
from rdna1fix.probes.software.stack import Stack
from tests.diagnosis.helpers import diagnosis_of, rocm_stack
from tests.fix import index
from tests.fix.test_endings import WRONG_MATMUL, story
from tests.lab import machine, posing

pytestmark = pytest.mark.real

REFUSAL = dict(
    op="relu",
    do="segfault",
    say=":1:rocprogram.cpp :291 : 881234567 us: Freezing the executable failed: "
    "HSA_STATUS_ERROR_OUT_OF_RESOURCES: The runtime failed to allocate the necessary resources.",
    when={"AMD_LOG_LEVEL": "1"},
)
ROUTES = ["--route=native-build", "--route=queue-patch"]
OLDER, NEWEST = "older-native-build-venv", "native-build-venv"


def checking(fix, predicted):
    """Make its kernel 6.12. If that publishes its sizes, SVM lets the larger ones pass."""
    root = fix.prefix[1]
    machine.write(root / "proc/sys/kernel/osrelease", "6.12.9")
    if not predicted:
        with (root / machine.TOPOLOGY / "nodes/1/properties").open("a") as file:
            file.write(f"cwsr_size {0xBF8000}\nctl_stack_size {0x4000}\n")
    return fix


def planned(make_machine, env, card, rocm=None):
    """The steps; those that wait for a test to show the fault are in brackets."""
    stack = rocm_stack(rocm, python="/venv/bin/python") if rocm else Stack()
    steps = plan_steps(diagnosis_of(make_machine(card, kernel="6.12.9"), stack=stack), env, None)
    tried = (step for step in steps if step.route.id in ("native-build", "queue-patch"))
    return [f"({step.id})" if step.if_refused else step.id for step in tried]


@pytest.mark.parametrize(
    ("card", "rocm", "steps"),
    [
        ("rx5600xt", "7.15", ["own-torch", OLDER, "queue-patch", NEWEST]),
        ("rx5600xt", "7.2", ["own-torch", OLDER, NEWEST, "queue-patch"]),
        ("rx5600xt", None, [OLDER, NEWEST, "queue-patch"]),
        ("rx5500xt", None, [NEWEST, f"({OLDER})", "(queue-patch)"]),
    ],
)
def test_a_prediction_orders_the_steps(card, rocm, steps, make_machine, user_env):
    assert planned(make_machine, user_env, card, rocm) == steps


def test_the_older_build_passes_where_the_owners_is_refused(fix, wheels, tmp_path):
    index.add_native(wheels[0], older=True)
    own = posing.posing_python(tmp_path / "own", [REFUSAL], rocm="7.15")
    done = checking(fix, predicted=True)("--yes", "--json", *ROUTES, python=own)
    assert story(done) == (0, "fixed", [("own-torch", "failed"), (OLDER, "passed")])
    assert "[queue-size-mismatch]" in json.loads(done.stdout)["attempts"][0]["detail"]


def test_a_refusal_that_nothing_predicted_brings_in_the_older_build(fix, wheels):
    index.add_native(wheels[0], [REFUSAL])
    index.add_native(wheels[0], older=True)
    done = checking(fix, predicted=False)("--yes", "--json", *ROUTES)
    assert story(done) == (0, "fixed", [(NEWEST, "failed"), (OLDER, "passed")])


def test_a_withdrawn_nightly_still_leads_to_a_way_out(fix, wheels):
    index.add_native(wheels[0], [REFUSAL])
    done = checking(fix, predicted=True)("--yes", "--route=native-build")
    assert done.returncode == 1 and "unavailable" in done.stdout
    assert "--route queue-patch" in done.stdout and "CONFIG_HSA_AMD_SVM" in done.stdout


def test_another_failure_does_not(fix, wheels):
    index.add_native(wheels[0], [WRONG_MATMUL])
    done = checking(fix, predicted=False)("--yes", "--json", *ROUTES)
    assert story(done) == (1, "nothing-works", [(NEWEST, "failed")])


def test_what_smoke_shows_is_an_error_until_a_test_gets_further(fix, cli, tmp_path):
    own = posing.posing_python(tmp_path / "own", [REFUSAL], rocm="7.15")
    prefix = checking(fix, predicted=True).prefix

    def severities(command, *options):
        done = cli(command, "--python", own, "--json", *options, prefix=prefix)
        findings = json.loads(done.stdout)["findings"]
        return [one["severity"] for one in findings if one["id"] == "queue-size-mismatch"]

    assert severities("diagnose") == ["warning"]
    assert severities("smoke", "--need=inference") == severities("diagnose") == ["error"]
    posing.set_faults(own)
    assert (severities("smoke", "--need=inference"), severities("diagnose")) == ([], ["warning"])

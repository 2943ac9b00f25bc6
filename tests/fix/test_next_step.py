"""Which step `fix` takes next, as a table."""

from dataclasses import replace

import pytest

from rdna1fix.diagnosis.routes import general_route
from rdna1fix.fix.attempts import Attempt
from rdna1fix.fix.next_step import choose, ending_after, ending_with_no_step_left
from rdna1fix.fix.steps import Step
from rdna1fix.profiles.setups import Setup


def step(name, route, method, python, **more):
    return Step(name, general_route(route, "gfx1010"), name, method, Setup(python), **more)


STEPS = {
    one.id: one
    for one in (
        step("own", "native-build", "test", "/own"),
        step("search", "miopen-only", "search", "/new"),
        step("older", "native-build", "test", "/older", if_refused=True),
        step("queue", "queue-patch", "patch", "/own"),
        step("pool", "kernel-patch", "patch", "/own"),
    )
}


def tried(name, outcome="failed", **facts):
    return Attempt(name, "", "", outcome, **{"setup": STEPS[name].setup} | facts)


REFUSED, ACCEPTED = tried("own", queue_refused=True), tried("own", queue_refused=False)
PROGRAM_FAILED = replace(ACCEPTED, program_failed=True)


@pytest.mark.parametrize(
    ("earlier", "now", "missing", "chosen", "skipped"),
    [
        ([], [], "", "own", ""),
        ([], [tried("own")], "", "search", ""),
        ([], [tried("own", "declined")], "search", "queue", "search older"),
        ([], [REFUSED], "search", "older", "search"),
        ([], [REFUSED, tried("older")], "", "queue", ""),
        ([], [REFUSED, tried("queue")], "", None, "pool"),
        ([], [ACCEPTED, tried("search")], "", "pool", "older queue"),
        ([], [PROGRAM_FAILED, tried("search")], "", None, "older queue pool"),
        ([tried("own")], [], "", "search", ""),
        ([tried("own", setup=Setup("/another"))], [], "", "own", ""),
        ([REFUSED, tried("search", "declined"), tried("queue", "waiting")], [], "", "queue", ""),
        ([REFUSED, tried("search"), tried("queue", "waiting")], [tried("queue")], "", "older", ""),
    ],
)  # fmt: skip
def test_the_next_step(earlier, now, missing, chosen, skipped):
    choice = choose(list(STEPS.values()), earlier, now, STEPS.keys() - missing.split())
    assert (choice.step and choice.step.id) == chosen
    assert [one.id for one, reason in choice.skipped if reason] == skipped.split()


def test_after_the_reboot_the_patch_has_the_set_up_that_it_was_installed_for():
    choice = choose(list(STEPS.values()), [tried("queue", "waiting", setup=Setup("/then"))], [], ())
    assert (choice.is_on_trial, choice.step.setup.python) == (True, "/then")


@pytest.mark.parametrize(
    ("attempt", "ending"),
    [
        (tried("own"), None),
        (tried("own", card_lost=True), "card-lost"),
        (tried("queue", "waiting"), "reboot"),
    ],
)
def test_what_ends_the_run_early(attempt, ending):
    assert ending_after(attempt) == ending


@pytest.mark.parametrize(
    ("outcomes", "ending"),
    [
        ("declined unavailable", "declined"),
        ("declined froze", "nothing-works"),
        ("unavailable", "nothing-works"),
    ],
)
def test_the_ending_when_no_step_is_left(outcomes, ending):
    assert ending_with_no_step_left([tried("own", one) for one in outcomes.split()]) == ending

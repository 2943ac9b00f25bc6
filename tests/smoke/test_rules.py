"""The findings `miopen-env-invalid` and `smoke-froze`."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdna1fix.diagnosis.rules.miopen import miopen_env_invalid
from rdna1fix.diagnosis.situation import assess
from rdna1fix.probes.facts import Environment, PciDevice
from rdna1fix.probes.logs.past_tests import MARK, StartedCase, marks_dir, probe_freezes
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.software.stack import Stack
from rdna1fix.probes.tree import Tree
from rdna1fix.smoke.miopen_settings import MIOPEN_SETTINGS

GEMM, MODE = "MIOPEN_DEBUG_CONV_GEMM", "MIOPEN_FIND_MODE"
SOLVER = "MIOPEN_DEBUG_FIND_ONLY_SOLVER"
CARD = (PciDevice("0000:03:00.0", 0x731F),)


def severity(variables, version, pci=CARD):
    machine = Machine(pci=pci, stack=Stack(miopen_version=version))
    found = list(miopen_env_invalid(assess(replace(machine, environment=Environment(variables)))))
    return found[0].severity if found else None


@pytest.mark.parametrize(
    ("name", "value", "version", "expected"),
    [
        (GEMM, "2", "6.2", "error"),
        (GEMM, "", "6.1", "error"),
        (GEMM, "0\r", "6.4.3", "error"),
        (GEMM, "2", None, "error"),
        (GEMM, "2", "7.1", "warning"),
        (GEMM, "2", "6.0", None),
        (GEMM, "OFF", "6.2", None),
        (MODE, "NORMALL", "5.7", "error"),
        (MODE, "normal", "6.2", None),
        (MODE, "9", "6.2", None),
        (MODE, "9" * 30, "6.2", "error"),
        (MODE, "", "6.2", None),
        (MODE, "TRUST_VERIFY_FULL", "6.2", "error"),
        (MODE, "TRUST_VERIFY_FULL", "7.1.1", None),
        ("MIOPEN_FIND_ENFORCE", "yes", "6.2", "error"),
        (SOLVER, "ConvDirectNaiveConvFwd;ConvHipImplicitGemmV4R4Fwd;85", "6.2", None),
        (SOLVER, "ConvDirectNaiveConvFwd,GemmFwdRest", "6.2", "error"),
        (SOLVER, "naive", "6.2", "error"),
        ("MIOPEN_LOG_LEVEL", "6", "6.2", None),
        ("MIOPEN_USER_DB_PATH", "/a b", "6.2", None),
    ],
)
def test_miopen_values(name, value, version, expected):
    assert severity({name: value}, version) == expected


def test_without_a_gpu_nothing_is_said():
    assert severity({GEMM: "2"}, "6.2", pci=()) is None


def test_our_own_profiles_are_valid():
    assert not any(severity(one.variables, "6.2") for one in MIOPEN_SETTINGS)


@given(st.text(max_size=12))
def test_a_value_that_starts_with_no_known_sign_is_rejected(value):
    assert all(severity({name: "?" + value}, "6.2") == "error" for name in (GEMM, MODE, SOLVER))


def test_under_a_root_only_its_own_marks_and_boot_count(make_machine, user_env):
    root, folder = make_machine("rx5600xt"), marks_dir(user_env)
    this_boot = (root / "proc/sys/kernel/random/boot_id").read_text().strip()
    inside = root / folder.relative_to("/")
    MARK.save(folder / "live.json", StartedCase("a", "another", "of-the-live-machine"))
    MARK.save(inside / "now.json", StartedCase("b", this_boot, "running"))
    MARK.save(inside / "then.json", StartedCase("c", "another", "conv2d-44"))
    (inside / "cut.json").write_text("{")
    tree = Tree(root)
    assert [freeze.mark.case for freeze in probe_freezes(tree, user_env)] == ["conv2d-44"]
    assert [gap.kind for gap in tree.gaps] == ["unparsable"]


@pytest.mark.parametrize(
    ("rocm", "left_out"), [("6.4.3", []), ("7.2", ["opencl-direct"]), (None, ["opencl-direct"])]
)
def test_a_profile_is_not_tried_where_it_changes_nothing(rocm, left_out):
    assert [one.name for one in MIOPEN_SETTINGS if not one.is_worth_trying(rocm)] == left_out

"""The readers of what DKMS prints and of our own records, which a power cut may have damaged."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdna1fix.diagnosis.patch_status import HEADLINES, patch_status
from rdna1fix.probes.system.dkms import DkmsEntry, parse_status_line
from rdna1fix.probes.system.install_records import (
    JOURNAL,
    JOURNAL_FORMAT,
    KERNELS,
    SETUP,
    Journal,
    probe_install,
)
from rdna1fix.probes.tree import Tree

KERNEL = "6.1.0-1-amd64"

journals = st.builds(
    Journal,
    st.sampled_from(["install", "rollback"]),
    st.lists(st.text()).map(tuple),
    st.text(),
    st.integers(0, 1 << 22),
    st.text(),
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


def tree_with(folder, files):
    for name, content in files.items():
        path = folder / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return Tree(folder)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("amdgpu, 1.9-307: added", DkmsEntry("amdgpu", "1.9-307", "added")),
        ("amdgpu/6.2.4-1.22.04: broken\r", DkmsEntry("amdgpu", "6.2.4-1.22.04", "broken")),
        (
            "amdgpu, 2.0-89, 4.15.0-43-generic, x86_64: built (original_module exists)",
            DkmsEntry(
                *("amdgpu", "2.0-89", "built", "4.15.0-43-generic", "x86_64"),
                notes=("original_module exists",),
            ),
        ),
        (
            "amdgpu/6.16.13-2.24.04, 6.12.57+deb13-amd64, amd64: installed",
            DkmsEntry("amdgpu", "6.16.13-2.24.04", "installed", "6.12.57+deb13-amd64", "amd64"),
        ),
        (
            "amdgpu, 6.2, 5.14.0-2.el9.x86_64, x86_64: installed-weak from 5.14.0-1.el9.x86_64",
            DkmsEntry("amdgpu", "6.2", "installed-weak", "5.14.0-2.el9.x86_64", "x86_64"),
        ),
        ("Error! Could not locate dkms.conf file.", None),
        ("Deprecated feature: REMAKE_INITRD (/var/lib/dkms/amdgpu/1/source/dkms.conf)", None),
    ],
)
def test_each_form_of_a_status_line(line, expected):
    assert parse_status_line(line) == expected


@pytest.mark.parametrize(
    ("note", "differs", "missing"),
    [
        ("WARNING! Diff between built and installed module!", True, False),
        ("Differences between built and installed modules", True, False),
        ("WARNING! Missing some built modules!", False, True),
        ("Built modules are missing in the kernel modules folder", False, True),
        ("Original modules exist", False, False),
    ],
)
def test_the_notes_of_old_and_new_dkms(note, differs, missing):
    entry = parse_status_line(f"amdgpu/1, {KERNEL}, x86_64: installed ({note}) ({note})")
    assert (entry.notes, entry.differs, entry.missing) == ((note,), differs, missing)


@given(st.text(alphabet="amdgpu/,: ()1.-installedbuilt"))
def test_any_line_is_an_entry_that_reads_back_or_nothing(line):
    for text in (line, f"amdgpu/1, {KERNEL}, x86_64: installed{line}"):
        entry = parse_status_line(text)
        assert entry is None or parse_status_line(entry.line) == entry


@given(journals)
def test_a_journal_reads_back(tmp_path, journal):
    tree = tree_with(tmp_path, {JOURNAL: JOURNAL_FORMAT.dumps(journal).encode()})
    state = probe_install(tree)
    assert (state.journal, state.busy) == (journal, False)


@given(journals, st.integers(0, 200), st.binary(max_size=20))
def test_a_torn_journal_still_shows_an_unfinished_change(tmp_path, journal, cut, junk):
    tree = tree_with(tmp_path, {JOURNAL: JOURNAL_FORMAT.dumps(journal).encode()[:cut] + junk})
    now = patch_status(probe_install(tree), False, False, KERNEL)
    assert (now.phase, now.command) == ("interrupted", ("rollback",))


@given(st.dictionaries(st.sampled_from(["schema", "steps", "pid", "process", "action"]), values))
def test_a_journal_of_any_shape_shows_an_unfinished_change(tmp_path, changes):
    document = json.loads(JOURNAL_FORMAT.dumps(Journal())) | changes
    tree = tree_with(tmp_path, {JOURNAL: json.dumps(document).encode()})
    assert patch_status(probe_install(tree), False, False, KERNEL).phase == "interrupted"


@given(
    st.dictionaries(
        st.sampled_from(["token", "kept", "testing", "attempt", "checks.json", "not-built.json"]),
        st.binary(max_size=30),
    )
)
def test_any_trial_records_give_a_state_with_a_next_step(tmp_path_factory, records):
    files = {f"{KERNELS}/{KERNEL}/{name}": content for name, content in records.items()}
    tree = tree_with(tmp_path_factory.mktemp("state"), {SETUP: b"", **files})
    now = patch_status(probe_install(tree), False, False, KERNEL)
    assert now.headline == HEADLINES[now.phase] and now.reason and now.advice
    assert now.phase not in ("kept", "on-trial")

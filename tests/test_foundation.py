"""The runner, stored records and text."""

import copy
import os
import time
from dataclasses import FrozenInstanceError, field, replace
from pathlib import Path

import pytest

from rdna1fix import runner, storage, text
from rdna1fix.errors import Failed, Refused
from rdna1fix.frozen import frozen


@pytest.mark.parametrize(
    ("script", "message"),
    [("echo why >&2; exit 4", "exited with code 4"), ("kill -SEGV $$", "was killed by SIGSEGV")],
)
def test_a_failure_names_the_command_and_its_end(script, message):
    with pytest.raises(Failed, match=f"`sh -c '.*'` {message}"):
        runner.run(["sh", "-c", script])


def test_a_missing_program_is_a_refusal():
    with pytest.raises(Refused, match="Cannot start /no/such"):
        runner.run(["/no/such"])


def test_a_time_out_ends_the_whole_group(tmp_path):
    script = f"(trap '' TERM; sleep 100) & echo $! > {tmp_path}/child; wait"
    with pytest.raises(Failed, match="did not finish"):
        runner.run(["sh", "-c", script], timeout=1)
    state = Path("/proc", (tmp_path / "child").read_text().strip(), "cwd")
    deadline = time.monotonic() + 30
    while state.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not state.exists()


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    storage.write_synced(tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="file"):
        storage.write_synced(tmp_path / "file", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


def test_a_format_can_gain_and_lose_fields():
    @frozen
    class Record:
        kept: tuple[int, ...]
        added: str = "default"

    stored = b'{"format": "rdna1fix-x", "schema": 1, "kept": [1], "unknown": 2}'
    assert storage.Format("x", 1, Record, "").loads(stored, "file") == Record((1,))


def test_a_relative_xdg_variable_is_ignored():
    assert storage.state_dir({"HOME": "/h", "XDG_STATE_HOME": "x"}) == Path(
        "/h/.local/state/rdna1fix"
    )


def test_controls_are_spelt_out():
    assert text.printable("é\x1b[2J\r\u202e\n") == "é\\x1b[2J\\r\\u202e\n"


def test_frozen_behaves_as_a_frozen_dataclass():
    @frozen
    class Fact:
        name: str
        parts: tuple[int, ...] = field(default_factory=tuple)
        size: int = 0

    fact = Fact("a", size=1)
    assert {fact, Fact("a", (), 1), replace(fact, size=2)} == {fact, Fact("a", size=2)}
    assert (repr(fact), fact != ("a", (), 1)) == ("Fact(name='a', parts=(), size=1)", True)
    assert copy.deepcopy(fact) == fact
    for name in ("size", "other"):
        with pytest.raises(FrozenInstanceError):
            setattr(fact, name, 3)
    with pytest.raises(FrozenInstanceError):
        del fact.size
    for values, named in [((), {}), (("a", (), 1, 2), {}), (("a",), {"other": 1})]:
        with pytest.raises(TypeError, match="Fact takes name, parts, size"):
            Fact(*values, **named)


@pytest.mark.parametrize(("schema", "key"), [(1, "first"), (2, "second"), (3, "third")])
def test_each_earlier_version_is_migrated_in_turn(schema, key):
    @frozen
    class Record:
        third: int

    steps = (lambda old: {"second": old["first"]}, lambda old: {"third": old["second"]})
    stored = f'{{"format": "rdna1fix-x", "schema": {schema}, "{key}": 7}}'.encode()
    assert storage.Format("x", 3, Record, "", steps).loads(stored, "file") == Record(7)

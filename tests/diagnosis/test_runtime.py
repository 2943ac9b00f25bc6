"""The override and visibility readers, against the C library where it is the authority."""

import ctypes

from hypothesis import example, given
from hypothesis import strategies as st

from rdna1fix.diagnosis.runtime import older_than, parse_override
from rdna1fix.diagnosis.visibility import hip_visible, rocr_visible

LIBC = ctypes.CDLL(None)
PART = st.builds(
    lambda space, sign, number: f"{space}{sign}{number}",
    st.sampled_from(["", "", " ", "\n", "0"]),
    st.sampled_from(["", "", "+", "-"]),
    st.one_of(st.integers(0, 300), st.integers(-70, 70).map((1 << 32).__add__), st.integers(0)),
)


def by_sscanf(value):
    parts = [ctypes.c_uint() for _ in range(3)]
    places = map(ctypes.byref, [*parts, ctypes.c_char()])
    count = LIBC.sscanf(value.encode(), b"%u.%u.%u%c", *places)
    major, minor, step = (part.value for part in parts)
    return (major, minor, step) if count == 3 and major < 64 and max(minor, step) < 256 else None


@given(st.one_of(st.lists(PART, min_size=3, max_size=3).map(".".join), st.text("013.+- \rx")))
@example("0" * 5000 + "10.3.0")
@example("9" * 5000 + ".3.0")
def test_overrides_are_read_as_sscanf_reads_them(value):
    assert parse_override(value) == by_sscanf(value)


@given(st.one_of(st.text(), st.text("012, -xGPUab")), st.lists(st.integers(0, 1 << 63), max_size=4))
def test_a_visibility_list_never_repeats_or_invents_a_gpu(value, unique_ids):
    for chosen in (rocr_visible(value, unique_ids), hip_visible(value, unique_ids)):
        assert len(set(chosen)) == len(chosen)
        assert set(chosen) <= set(range(len(unique_ids)))


def test_hip_is_stricter_about_numbers_and_easier_about_repeats():
    ids = [0, 0xAB << 56, 0]
    assert [rocr_visible(v, ids) for v in ("0,0,2", " 1", "01", "gpu-AB")] == [[0], [1], [1], [1]]
    assert [hip_visible(v, ids) for v in ("0,0,2", " 1", "01", "GPU-ab")] == [[0, 2], [], [], [1]]


def test_releases_compare_as_numbers():
    versions = ("5.7.1", "6.2.4", "6.3.0a1", "10.0", "unknown", None)
    assert [older_than(v, "6.3") for v in versions] == [True, True, False, False, False, False]

"""Reading and applying users' diffs."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdna1fix.builder import diffs
from tests.lab.parts import need_program

PATH = "drivers/gpu/drm/amd/amdgpu/x.c"
HUNK = "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n"
PLAIN = f"--- a/{PATH}\n+++ b/{PATH}\n{HUNK}"
MAIL = f"""\
From 0123 Mon Sep 17 00:00:00 2001
Subject: [PATCH] Raise b

rename from the old scheme is not needed.
---
 {PATH} | 2 +-

diff --git a/{PATH} b/{PATH}
index 1..2 100644
{PLAIN}--{" "}
2.39.5
"""
texts = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- x\n", "++ y\n", "\f\n", "é\n"])).map(
    "".join
)


def applied(diff, text):
    (change,) = diffs.parse(diff)
    return diffs.apply(change, text)[0]


@pytest.mark.parametrize("diff", [PLAIN, MAIL, MAIL.replace("\n", "\r\n"), PLAIN.rstrip()])
def test_each_spelling_of_a_patch_applies(diff):
    assert applied(diff, "a\nb\nc\n") == "a\nB\nc\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"linux.orig/{PATH}\t2026-01-01 10:00:00", f"linux/{PATH}\t2026-01-02 10:00:00"),
        (f"{PATH}.orig", PATH),
        (PATH, f"{PATH}.new"),
        ("a/amd/amdgpu/x.c", "b/amd/amdgpu/x.c"),
        (f"/home/some one/linux/{PATH}", f"/home/some one/linux/{PATH}"),
    ],
)
def test_file_names_are_read_below_the_driver(old, new):
    assert diffs.parse(f"--- {old}\n+++ {new}\n{HUNK}")[0].path == "amdgpu/x.c"


@pytest.mark.parametrize(
    "path",
    [
        "kernel/fork.c",
        "include/uapi/linux/kfd_ioctl.h",
        "drivers/gpu/drm/amd/../ttm/ttm_bo.c",
        "../drivers/gpu/drm/amd/amdgpu/x.c",
        "drivers/net/ethernet/amd/xgbe.c",
        "drivers/gpu/drm/amdx/x.c",
        "drivers/gpu/drm/amd/amdgpu/$(reboot).c",
    ],
)
def test_paths_outside_the_driver_are_refused(path):
    with pytest.raises(diffs.Unusable, match="outside the driver"):
        diffs.parse(f"{PLAIN}--- a/{path}\n+++ b/{path}\n{HUNK}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no unified diff"),
        (PLAIN.removesuffix(" c\n"), "cut short"),
        (PLAIN + "+more\n", "other lines"),
        (PLAIN + "-more\n", "other lines"),
        (HUNK, "belongs to no file"),
        (f"diff --git a/{PATH} b/{PATH}\nGIT binary patch\n", "binary"),
        (f"diff --git a/{PATH} b/{PATH}2\nrename from {PATH}\n", "rename"),
        (f"diff --git a/{PATH} b/{PATH}\nnew file mode 120000\n", "symbolic link"),
    ],
)
def test_damaged_patches_are_refused(text, cause):
    with pytest.raises(diffs.Unusable, match=cause):
        diffs.parse(text)


def test_a_hunk_may_move_but_never_fuzz():
    assert applied(PLAIN, "0\n1\na\nb\nc\n") == "0\n1\na\nB\nc\n"
    with pytest.raises(diffs.Conflict, match=r"hunk 1 of amdgpu/x\.c"):
        applied(PLAIN, "A\nb\nc\n")


@given(st.none() | texts, texts, st.sampled_from(["", "end"]))
def test_a_written_diff_reads_back_both_ways(before, after, tail):
    after += tail
    diff = diffs.unified(PATH, before, after)
    assert bool(diff) == (after != (before or ""))
    if diff:
        (change,) = diffs.parse(diff)
        assert diffs.apply(change, before)[0] == after
        assert (diffs.apply(change.undone(), after)[0] or "") == (before or "")


def test_gnu_patch_takes_what_we_write(tmp_path):
    file = tmp_path / PATH
    file.parent.mkdir(parents=True)
    file.write_text("a\n\f\nb")
    diff = diffs.unified(PATH, "a\n\f\nb", "a\n\f\nb\nc")
    subprocess.run([need_program("patch"), "-sp1", "-F0"], input=diff.encode(), cwd=tmp_path)
    assert file.read_text() == "a\n\f\nb\nc"


@given(st.lists(st.sampled_from([*MAIL.split("\n"), "\\ No newline"]) | st.text(max_size=9)))
def test_any_text_is_a_patch_or_is_refused(rows):
    try:
        changes = diffs.parse("\n".join(rows))
    except diffs.Unusable:
        return
    assert all(change.path == "amdgpu/x.c" for change in changes)

"""The binary readers, on made-up files: whole, damaged and hostile."""

import os
import random
import struct
import zlib

import msgpack
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from rdna1fix.elf import Damaged
from rdna1fix.probes.gpucode import bundle as bundles
from rdna1fix.probes.gpucode.binary import MAX_FILE_BYTES
from rdna1fix.probes.gpucode.facts import Bundles
from rdna1fix.probes.gpucode.files import Files
from rdna1fix.probes.gpucode.library import read_contents, read_library
from rdna1fix.probes.gpucode.wheel import WheelFiles
from rdna1fix.probes.tree import Tree
from tests.gpucode.fuzz import SEEDS, exercise
from tests.gpucode.helpers import read
from tests.lab import stacks

TARGETS = ["gfx803", "gfx90a:sramecc+:xnack-", "gfx1010:xnack-", "gfx1030", "gfx10-1-generic"]
FORMS = [None, *((version, method) for version in (1, 2, 3) for method in ("zstd", "zlib"))]
NOISE = random.Random(1).randbytes(300_000)


@pytest.fixture
def file(tmp_path):
    def write(content, name="libx.so"):
        return stacks.write(tmp_path, {name: content}) / name

    return write


@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(TARGETS), min_size=1, unique=True),
            st.sampled_from([b"", b"CCOB", bundles.PLAIN, bytes(300_000), NOISE]),
            st.sampled_from(FORMS),
            st.sampled_from([0, 1, 4096, 50_000]),
        ),
        max_size=4,
    )
)
def test_any_row_of_bundles_reads_back(file, parts):
    fatbin = b""
    for targets, payload, form, padding in parts:
        plain = stacks.bundle(targets, payload)
        fatbin += (stacks.compress(plain, *form) if form else plain) + bytes(padding)
    path = file(stacks.elf({".hip_fatbin": fatbin}))
    contents = read_contents(Files(Tree()), str(path))
    found = [{code.target: b"".join(code.chunks()) for code in one} for one in contents]
    assert found == [dict.fromkeys(targets, payload) for targets, payload, *_ in parts]


@given(st.sampled_from(SEEDS), st.lists(st.tuples(st.integers(0), st.integers(0, 255)), max_size=6))
def test_changed_bytes_give_a_result_or_a_message(tmp_path, seed, changes):
    data = bytearray(seed)
    places = [at for at, byte in enumerate(seed) if any(seed[max(at - 8, 0) : at + 1])]
    for place, byte in changes:
        data[places[place % len(places)]] = byte
    for library in exercise(bytes(data), tmp_path):
        assert library.problem or all(group.targets for group in library.bundles)


@given(st.sampled_from(SEEDS), st.data())
def test_a_cut_file_is_never_taken_for_a_whole_one(tmp_path, seed, data):
    (library,) = exercise(seed[: data.draw(st.integers(0, len(seed) - 1))], tmp_path)
    assert library.problem


@pytest.mark.parametrize(
    ("flags", "abi", "target"),
    [
        (0x133, 2, "gfx1010"),
        (0x233, 2, "gfx1010:xnack-"),
        (0x333, 3, "gfx1010:xnack+"),
        (0x133, 1, "gfx1010:xnack+"),
        (0xE3F, 2, "gfx90a:sramecc+:xnack-"),
        (0x42, 2, "gfx1013"),
        (0x01000152, 4, "gfx10-1-generic"),
    ],
)
def test_bare_code_objects(file, flags, abi, target):
    assert read(file(stacks.code_object(flags, abi))).bundles == (Bundles((target,)),)


def test_old_spellings_of_ids(file):
    old = stacks.bundle(["gfx900"]).replace(
        b"hipv4-amdgcn-amd-amdhsa--", b"hcc-amdgcn-amd-amdhsa-xx-"
    )
    assert b"hcc-amdgcn" in old
    assert read(file(stacks.library(old))).targets == ("gfx900",)


def ccob3(raw_size, packed):
    return b"CCOB" + struct.pack("<HHQQ8x", 3, 1, 32 + len(packed), raw_size) + packed


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (bundles.PLAIN + struct.pack("<Q", 1 << 60), "entries; the limit"),
        (bundles.PLAIN + struct.pack("<4Q", 1, 0, 0, 1 << 40), "past the end"),
        (ccob3(1 << 50, b"x" * 99), "the limit is 4 GiB"),
        (ccob3(1 << 30, zstandard.compress(stacks.bundle(["gfx900"]))), "decompression bomb"),
        (ccob3(100, zstandard.compress(bytes(100))), "holds no bundle"),
        (ccob3(100, b"not zstd at all"), "corrupt compressed data"),
        (b"CCOB\4\0\1\0" + bytes(40), "unknown kind (version 4"),
        (b"CCOB" + struct.pack("<HHI8x", 1, 0, 10) + zlib.compress(NOISE), "more than its stated"),
        (stacks.library(["gfx900"], b"rubbish"), "no bundle begins at byte 8192"),
        (stacks.code_object(0xFE), "unknown processor"),
        (struct.pack("<4sIQ", b"KPAK", 1, 16) + b"\x91" * 5000, "not valid MessagePack"),
        (struct.pack("<4sIQ", b"KPAK", 1, 16) + msgpack.packb({"gfx_arches": 3}), "wrong type"),
        (b"#!/bin/sh\n", "not a library"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(file, content, words):
    assert words in read(file(content)).problem


def test_limits_and_special_files(file, tmp_path, monkeypatch):
    huge = file(stacks.library(["gfx900"]))
    os.truncate(huge, MAX_FILE_BYTES + 1)
    assert "the limit is 16 GiB" in read(huge).problem
    os.mkfifo(tmp_path / "pipe")
    assert read(tmp_path / "pipe").problem == "not a plain file"
    monkeypatch.setattr(bundles, "MAX_BUNDLES", 2)
    assert not read(file(stacks.library(*[["gfx900"]] * 2))).problem
    assert "more than 2 bundles" in read(file(stacks.library(*[["gfx900"]] * 3))).problem


def test_only_headers_are_read(file, monkeypatch):
    plain = stacks.bundle(TARGETS, NOISE)
    packed = stacks.compress(stacks.bundle(["gfx1010"], random.Random(2).randbytes(4 << 20)), 1)
    path, sizes, pread = file(stacks.library(*[plain] * 10, packed)), [], os.pread
    monkeypatch.setattr(os, "pread", lambda *call: sizes.append(call[1]) or pread(*call))
    assert [group.count for group in read(path).bundles] == [10, 1]
    assert sum(sizes) < path.stat().st_size / 40


def test_a_library_finds_its_own_code_in_archives(file):
    library = file(stacks.kpack_library("lib/x", "../.kpack/x_@GFXARCH@.kpack"), "lib/libx.so")
    assert "separate package" in read(library).note
    file(stacks.kpack("gfx1030", ["lib/x#0", "lib/x#1"]), ".kpack/x_gfx1030.kpack")
    file(stacks.kpack("gfx1010", ["lib/x#0"]), ".kpack/x_gfx1010.kpack")
    file(stacks.kpack("gfx1012", ["lib/xy#0"]), ".kpack/x_gfx1012.kpack")
    file(stacks.kpack("gfx1011", ["lib/x#0"]), ".kpack/y_gfx1011.kpack")
    assert read(library).bundles == (Bundles(("gfx1010", "gfx1030")), Bundles(("gfx1030",)))
    file(b"KPAK", ".kpack/x_gfx900.kpack")
    assert "x_gfx900.kpack: cut short" in read(library).problem


@pytest.fixture(scope="module")
def member(tmp_path_factory):
    content = (NOISE + bytes(700_000)) * 6
    wheel = stacks.make_wheel(tmp_path_factory.mktemp("wheel") / "a.whl", {"a": content})
    wheels = WheelFiles(Files(Tree()))
    with wheels.open(*wheels.add(str(wheel))) as span:
        yield content, span


@given(st.integers(0, 5_999_999), st.integers(0, 600_000))
def test_a_wheels_member_can_be_read_in_any_order(member, offset, size):
    content, span = member
    assert span.peek(offset, size) == content[offset : offset + size]


def test_a_wheel_that_is_a_bomb_is_refused_by_its_table(file, tmp_path):
    wheel = stacks.make_wheel(tmp_path / "a.whl", {"liba.so": stacks.library(["gfx900"])})
    data = bytearray(wheel.read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 3 << 30)
    with pytest.raises(Damaged, match="decompression bomb"):
        WheelFiles(Files(Tree())).add(str(file(bytes(data), "a.whl")))


@pytest.mark.parametrize(("odd", "read"), [(None, 12), (0, 30), (17, 30)])
def test_a_quick_reading_takes_a_sample_only_of_bundles_that_agree(odd, read, tmp_path):
    bundles = [
        stacks.compress(stacks.bundle(["gfx1030", *["gfx1010"] * (n != odd)], b"x" * (9000 + n)))
        for n in range(30)
    ]
    (path := tmp_path / "lib.so").write_bytes(stacks.library(*bundles))
    quick, whole = (read_library(Files(Tree()), str(path), quick=it) for it in (True, False))
    assert [sum(group.count for group in one.bundles) for one in (quick, whole)] == [read, 30]
    assert {group.targets for group in quick.bundles} == {group.targets for group in whole.bundles}

"""Logs as people bring them."""

import bz2
import gzip
import json
import lzma
import os
import random
import re
import textwrap
import tracemalloc
import zlib
from itertools import pairwise

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rdna1fix.errors import BadInput
from rdna1fix.faults.catalogue import FINDINGS
from rdna1fix.faults.scan import MAX_EVENTS_OF_A_KIND, scan
from rdna1fix.probes.logs import reading
from rdna1fix.probes.logs.reading import read_files
from tests.logs.messages import EVERY, HARMLESS

LOG = (
    "Démarrage\n"
    "rocBLAS error: Cannot read /home/zoé/TensileLibrary.dat: Illegal seek for GPU arch : gfx1010\n"
    "error: not a valid operand.\n"
    "v_add_f32 v4 v4 v4 row_bcast:15\n"
    "Error! Bad return status for module build on kernel: 6\n"
    "Consult /var/lib/dkms/zfs/2/build/make.log\n"
    "Memory access fault by GPU node-1"
)
FORMS = {
    "crlf": LOG.replace("\n", "\r\n").encode(),
    "colour": re.sub(r"\w+", lambda word: f"\x1b[1;31m{word[0]}\x1b[0m\x1b[K", LOG).encode(),
    "no-break spaces": LOG.replace(" ", "\xa0").encode(),
    "progress": LOG.replace("Memory", " 5%|#  |\r 6%|## |\rMemory").encode(),
    "nul": bytes(5000) + LOG.replace("\nMemory", "\n" + "\0" * 600_000 + "Memory").encode(),
    "journal": re.sub("(?m)^", "kvě 25 19:29:48 pc python[7]: ", LOG).encode(),
    "gzip": gzip.compress(LOG.encode()),
    "gzip members": gzip.compress(LOG[:50].encode()) + gzip.compress(LOG[50:].encode()) + bytes(9),
    "gzip of utf-16": gzip.compress(LOG.encode("utf-16")),
    **{
        name: LOG.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "latin-1")
    },
}


@pytest.fixture
def events(tmp_path):
    def read(content):
        (tmp_path / "my lóg").write_bytes(content)
        return read_files([str(tmp_path / "my lóg")])

    return read


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_like_the_clean_log(events, form):
    clean = events(LOG.encode())
    assert [(e.kind, e.line) for e in clean if e.kind in FINDINGS] == [
        ("tensile-missing", 2),
        ("miopen-compile-failed", 3),
        ("gpu-fault", 7),
    ]
    assert events(FORMS[form]) == clean


def test_gzip_on_standard_input(cli, tmp_path):
    (tmp_path / "log").write_bytes(FORMS["gzip"])
    piped = ["sh", "-c", 'cat "$0" | "$@"', tmp_path / "log"]
    assert "standard input:7" in cli("diagnose", "--log", "-", "--json", prefix=piped).stdout


@given(
    st.lists(st.sampled_from([text for _, text in EVERY] + HARMLESS), max_size=8),
    st.integers(29_000, 35_000),
    st.integers(1, 700),
)
@example(
    ["x" * 73, "gzip: stdout: No space left on device\nE: mkinitramfs failure gzip 1"], 31_914, 1
)
@example(
    [
        "Fatal Python error: Aborted",
        "amdgpu 0000:03:00.0: amdgpu: PCIE atomic ops is not supported",
        "radv/amdgpu: Not enough memory for command submission.",
    ],
    32_479,
    571,
)
@pytest.mark.slow
def test_where_the_pieces_are_cut_makes_no_difference(messages, filler, step):
    log = ("\x1b[32mok\x1b[0m\n" * (filler // 3) + "\n".join(messages) + "\n." * 1500).encode()
    cuts = [0, *range(4 * filler - 2000, len(log), step), len(log)]
    pieces = (log[start:end] for start, end in pairwise(cuts))
    whole = scan(reading.without_decoration([log]), "log")
    assert scan(reading.without_decoration(pieces), "log") == whole


@given(st.binary(max_size=300), st.sampled_from(EVERY), st.binary(max_size=300))
def test_rubbish_around_a_message_never_hides_it_or_fails(events, before, known, after):
    kinds, message = known
    found = events(b"start\n" + before + b"\n" * 600 + message.encode() + b"\n" * 5 + after)
    assert set(kinds.split()) <= {event.kind for event in found}


@given(
    st.sampled_from([b"", b"\x1f\x8b\x08\0", b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff"]),
    st.binary(),
)
def test_any_bytes_are_read_or_refused(events, start, rest):
    try:
        assert not {event.kind for event in events(start + rest)} & set(FINDINGS)
    except BadInput as error:
        assert "my lóg" in error.message


@pytest.mark.parametrize("unit", [b"x", b"GPU reset begin! ", b"hipError", b"\x1b[", b"/boot/"])
def test_one_huge_line_takes_little_memory(tmp_path, unit):
    (tmp_path / "log").write_bytes(unit * ((6 << 20) // len(unit)) + b" Memory access fault by GPU")
    tracemalloc.start()
    found = read_files([str(tmp_path / "log")])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "gpu-fault" in {event.kind for event in found}
    assert max(len(event.text) for event in found) < 500
    assert peak < 4 << 20


def test_a_flood_of_one_kind_hides_no_other(events):
    flood = "".join(f"amdgpu 0000:{n % 256:02x}:00.0: GPU reset begin!\n" for n in range(50_000))
    found = events((flood + "hipErrorNoBinaryForGpu").encode())
    found = [event for event in found if event.kind in FINDINGS]
    assert [event.kind for event in found] == ["gpu-hang"] * MAX_EVENTS_OF_A_KIND + [
        "kernels-missing"
    ]
    assert found[-1].line == 50_001


def bomb():
    return gzip.compress(bytes(8 << 20)) * 1000


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (FORMS["gzip"][:-9], "cut short"),
        (FORMS["gzip"][:20] + bytes(200), "corrupt"),
        (gzip.compress(FORMS["gzip"]), "compressed twice"),
        (lzma.compress(b"x"), "xz"),
        (b"LPKSHHRH", "binary journal"),
        (b"\x7fELF", "not a log"),
        (bomb(), "decompression bomb"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_logs(events, content, words):
    with pytest.raises(BadInput, match=words):
        events(content)


def test_missing_endless_and_oversized_logs(cli, tmp_path, monkeypatch):
    huge = tmp_path / "huge"
    huge.touch()
    os.truncate(huge, reading.MAX_LOG_BYTES + 1)
    for path, words in (
        (huge, "limit of 2 GiB"),
        (tmp_path, "directory"),
        (tmp_path / "no", "No such"),
    ):
        done = cli("diagnose", "--log", path)
        assert done.returncode == 2
        assert words in " ".join(done.stderr.split())
    monkeypatch.setattr(reading, "MAX_LOG_BYTES", 1 << 20)
    with pytest.raises(BadInput, match="over the limit"):
        read_files(["/dev/zero"])


def _rows(width):
    return lambda line: "\n".join(line[at : at + width] for at in range(0, len(line), width))


RED = "\x1b[31m{}\x1b[0m"
SAVED = {
    "journalctl -o json": lambda line: json.dumps({"_PID": "7", "MESSAGE": line}),
    "journalctl -o json, as bytes": lambda line: json.dumps(
        {"MESSAGE": [*RED.format(line).encode()]}
    ),
    "docker": lambda line: json.dumps({"log": RED.format(line) + "\n", "stream": "stderr"}),
    "notebook": lambda line: json.dumps(
        {"traceback": [" ".join(map(RED.format, line.split(" ")))]}, indent=1
    ),
    "an API's error": lambda line: json.dumps({"error": json.dumps({"message": f"x\n{line}\n"})}),
    "Python's repr": lambda line: repr(RED.format(line).encode()),
    "cut at 37 columns": _rows(37),
    "cut at 80 columns": lambda line: _rows(80)(
        "Jan 05 10:00:00 a-long-name python[4021]: " + line
    ),
    "wrapped at words": lambda line: textwrap.fill(
        line, 30, break_long_words=False, break_on_hyphens=False
    ),
    "relayed": lambda line: f"Error: 500 Internal Server Error: runner has terminated: {line}",
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("gpu-fault", "RuntimeError: HIP error: an illegal memory access was encountered"),
        ("kernels-missing", "HIP error: no kernel image is available for execution on the device"),
        ("tensile-missing", "rocBLAS error: Cannot read /opt/rocm/lib/TensileLibrary.dat: Illegal"),
        ("kfd-permission", "Unable to open /dev/kfd read-write: Permission denied"),
        ("library-missing", "ImportError: libhipblas.so.2: cannot open shared object file"),
    ],
)
def test_a_log_as_people_save_it(events, way, kind, line):
    found = events(f"start\n{SAVED[way](line)}\nend\n".encode())
    assert {event.kind for event in found} & set(FINDINGS) == {kind}


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "a picture"),
        (bz2.compress(LOG.encode(), 1), "bzcat"),
        (random.Random(1).randbytes(9000), "binary data"),
        (lzma.compress(LOG.encode(), lzma.FORMAT_ALONE), "lzcat"),
    ],
    ids=["png", "bzip2", "noise", "lzma"],
)
def test_what_is_not_text_is_refused(cli, tmp_path, content, says):
    (tmp_path / "log").write_bytes(content)
    for option in ("--log", "--report"):
        done = cli("diagnose", option, tmp_path / "log")
        assert (done.returncode, says in " ".join(done.stderr.split())) == (2, True)


@pytest.mark.parametrize("lines", [1, 3, 40, 4000])
@pytest.mark.parametrize("header", [b"", b"A\0\0\0", b"\0A", b"A\0B\0", b"\xff\xfe", bytes(600)])
def test_packed_data_of_an_unknown_format_is_refused(events, header, lines):
    """A header with NULs in it looks like the start of UTF-16 or UTF-32."""
    numbers = random.Random(lines)
    log = "".join(f"Memory access fault by GPU on {numbers.random()}\n" for _ in range(lines))
    with pytest.raises(BadInput, match="binary data"):
        events(header + zlib.compress(log.encode()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk", "cp1251"])
def test_a_log_in_another_script_is_text(events, encoding):
    words = "\u041e\u0448\u0438\u0431\u043a\u0430" * 30
    found = events(f"{words}\nMemory access fault by GPU\n".encode(encoding))
    assert [event.kind for event in found] == ["gpu-fault"]

"""`audit` against AMD's `roc-obj-ls`, on Debian sid's 1.27 GB ggml HIP library."""

from benchmarks.measure import RDNA1FIX, Goal, compare
from tests.lab import debian


def ggml(work):
    """The goal is for the same work as `roc-obj-ls` does, which looks for no card."""
    library = next(debian.unpack("sid", "libggml0-backend-hip").rglob("libggml-hip.so"))
    script = debian.unpack("bookworm", "hipcc") / "usr/bin/roc-obj-ls"
    audit = [*RDNA1FIX, "audit", library]
    commands = {
        "`roc-obj-ls`, ggml": ["perl", script, library],
        "`audit --target gfx1010`, ggml": [*audit, "--target", "gfx1010"],
        "the same with `--json`": [*audit, "--target", "gfx1010", "--json"],
        "`audit`, ggml, looking for the card itself": audit,
    }
    theirs, *ours = compare(commands, 15)
    slowest, largest = max(one.seconds for one in ours), max(one.memory for one in ours)
    return [
        Goal("`roc-obj-ls` / `audit`", theirs.seconds / slowest, at_least=2),
        Goal(
            "The library's size / `audit`'s memory", library.stat().st_size / largest, at_least=13
        ),
    ]

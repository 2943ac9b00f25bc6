"""`audit` against AMD's `roc-obj-ls`, on Debian sid's 1.27 GB ggml HIP library."""

from benchmarks.measure import MB, RDNA1FIX, compare, verdict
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
    (theirs, _), *ours = compare(commands, 15)
    return verdict("`roc-obj-ls`", theirs, ours, 2, 100 * MB)

"""Run the command line of build.sh. DKMS, the kernel hook and `build-module` all use it."""

import argparse
import gc
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from rdna1fix import debug
from rdna1fix.builder import build, kbuild, locate, series
from rdna1fix.builder.recipe import MODULE, OUTCOME, OUTCOME_FILE, RECIPE, RECIPE_FILE, BuildResult
from rdna1fix.builder.source import mismatch, open_source
from rdna1fix.builder.target import Kernel
from rdna1fix.errors import Failed, Rdna1fixError, Refused
from rdna1fix.text import printable


def _log(line: str) -> None:
    print(printable(line), flush=True)


def _variable(word: str) -> str:
    if not re.match(r"\w+=", word):
        raise argparse.ArgumentTypeError(f"{word!r} is not a variable for make")
    return word


def _options(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="build.sh", description="Build the patched amdgpu.")
    parser.add_argument("package", type=Path, help=argparse.SUPPRESS)
    parser.add_argument(
        "action",
        choices=("check", "build"),
        help="check: is the exact source there, and does the series fit it?",
    )
    parser.add_argument("kernel", help="its release, as `uname -r` prints it")
    parser.add_argument("--headers", type=Path, help="default: /lib/modules/KERNEL/build")
    parser.add_argument("--source", type=Path, help="default: look for it")
    parser.add_argument("--stock", type=Path, help="the module to relink; default: look for it")
    parser.add_argument(
        "variables",
        nargs="*",
        type=_variable,
        metavar="NAME=VALUE",
        help="ignored; DKMS passes clang's variables, but we read them from the kernel's config",
    )
    return parser.parse_intermixed_args(argv)


def _job(options: argparse.Namespace, cache: Path) -> build.Job:
    recipe = RECIPE.load(options.package / RECIPE_FILE)
    headers = options.headers.absolute() if options.headers else None
    kernel = Kernel(options.kernel, headers_at=headers)
    kernel.require_buildable()
    if options.source:
        source = open_source(options.source, cache)
        if reason := mismatch(source, kernel):
            raise Refused(f"{source.origin} {reason}.", f"Give the source of {kernel.release}.")
    else:
        hints = [Path(recipe.source_hint)] if recipe.source_hint else []
        source = locate.find(kernel, cache, hints, guarded=os.geteuid() == 0)
    fits = series.fit(recipe.patches, source)
    if refusal := build.unsuited(recipe, kernel, source):
        raise refusal
    if problem := series.problem(fits, source):
        raise problem
    files = series.changed(fits)
    return build.Job(recipe, kernel, source, files, options.stock, series.parameters(fits))


def _run(options: argparse.Namespace) -> BuildResult:
    building = options.action == "build"
    preferred_folders = []
    if building:
        (options.package / MODULE).unlink(missing_ok=True)
        preferred_folders.append(options.package)
    with kbuild.scratch(*preferred_folders) as work:
        job = _job(options, Path(os.environ.get("RDNA1FIX_CACHE") or work))
        if not building:
            _log(f"The series fits {job.source.origin}.")
            return BuildResult()
        outcome = build.build(job, work, options.package / MODULE, _log)
    _log(f"Built {MODULE} ({outcome.strategy}): {'; '.join(outcome.proven)}")
    return outcome


def main(argv: Sequence[str]) -> int:
    """Check or build, and return one of rdna1fix's exit codes.

    After a failure, the last lines of output are the reason and then the next step.
    """
    options = _options(argv)
    os.umask(0o022)
    gc.disable()  # This short run makes many small objects and no reference cycles.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        try:
            outcome, code = _run(options), 0
        except OSError as error:
            raise Failed(f"{error.filename or 'Input or output'}: {error.strerror}.") from error
    except Rdna1fixError as error:
        outcome, code = BuildResult(error=error.message, hint=error.hint), error.exit_code
        label = "rdna1fix: error: " if options.action == "build" else ""
        _log(f"{label}{error.message}\n{error.hint}".rstrip())
    if options.action == "build":
        with debug.ignoring(OSError):
            OUTCOME.save(options.package / OUTCOME_FILE, outcome)
    return code

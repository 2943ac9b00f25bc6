"""Start a model's server on a loopback port of ours, and talk to a server."""

import contextlib
import http.client
import json
import os
import re
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rdna1fix import debug, runner
from rdna1fix.credentials import without_secrets
from rdna1fix.errors import Failed, NoVerdict
from rdna1fix.frozen import frozen
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.program import ending_with_us
from rdna1fix.text import size

LOOPBACK = "127.0.0.1"
#: What a server needs beside the model's weights, for its context and its work.
_WORKING_BYTES = 1 << 30
_SECONDS_BETWEEN_LOOKS = 0.1
#: llama.cpp begins a line of its log with the time, and with E for an error.
_TIME = re.compile(r"^[\d.]+ [A-Z] ")
_ERROR = re.compile(r"^[\d.]+ E |(?i:error|failed|\bfault\b)")


class ServerFailed(Failed):
    """A server ended, gave an error, or gave no answer in time."""


@frozen
class Api:
    """A server's HTTP interface. No proxy is used, and no redirect is followed."""

    host: str
    port: int
    timeout: float
    key: str = ""

    def call(self, path: str, request: Mapping[str, object] | None = None) -> Any:
        """Get the JSON at this path, or post a request to it."""
        headers = {"Content-Type": "application/json"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        connection = http.client.HTTPConnection(self.host, self.port, timeout=self.timeout)
        try:
            with contextlib.closing(connection):
                if request is None:
                    connection.request("GET", path, headers=headers)
                else:
                    connection.request("POST", path, json.dumps(request), headers)
                response = connection.getresponse()
                text = response.read().decode(errors="replace")
            if response.status != 200:
                raise ServerFailed(f"It answered with the error {response.status}: {text[:300]}")
            return json.loads(text)
        except TimeoutError:
            raise ServerFailed(
                f"It gave no answer in {self.timeout:g} seconds. --timeout allows more."
            ) from None
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise ServerFailed(f"It gave no usable answer: {error}.") from None

    def answers(self, path: str) -> bool:
        """Return whether the server is there, and answers at this path without an error."""
        with debug.ignoring(ServerFailed):
            self.call(path)
            return True
        return False


@contextlib.contextmanager
def understanding(program: str) -> Iterator[None]:
    """Turn an answer of an unknown shape into an error for the user."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise NoVerdict(
            f"rdna1fix does not understand the answer of {program} ({error!r}).",
            f"Update {program} and rdna1fix. If that does not help, please report it.",
        ) from None


@frozen
class OwnServer:
    """A server that we have started. All that it prints goes to the open file `log_descriptor`."""

    process: runner.Process
    log_descriptor: int

    @property
    def log(self) -> str:
        """Return all that the server has printed so far."""
        data = os.pread(self.log_descriptor, os.fstat(self.log_descriptor).st_size, 0)
        return data.decode(errors="replace")

    def last_words(self) -> str:
        """Return the first lines about an error near the end of its log, or else the last line."""
        lines = self.log.strip().splitlines()[-40:]
        errors = list(filter(_ERROR.search, lines))[:4] or lines[-1:]
        return "\n".join(without_secrets(_TIME.sub("", line))[:200] for line in errors)

    def wait_until_ready(self, api: Api, path: str) -> None:
        """Wait until it answers at this path. If it ends first, raise `ServerFailed`."""
        deadline = time.monotonic() + api.timeout
        while not api.answers(path):
            if self.process.poll() is not None:
                raise ServerFailed("It did not start.")
            if time.monotonic() > deadline:
                raise NoVerdict(
                    f"The server was not ready after {api.timeout:g} seconds.",
                    "A large model loads slowly. Allow more time with --timeout.",
                )
            time.sleep(_SECONDS_BETWEEN_LOOKS)


def free_port() -> int:
    """Find a loopback port that no program is using."""
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def serving(argv: Sequence[str], env: Mapping[str, str], cwd: str) -> Iterator[OwnServer]:
    """Run a server until this block ends. It also ends if we are killed."""
    with tempfile.TemporaryFile() as log:
        process = runner.start(argv, cwd=cwd, env=env, stdout=log.fileno(), stderr=runner.STDOUT)
        with ending_with_us(process):
            yield OwnServer(process, log.fileno())


def require_free_ram(model_bytes: int) -> None:
    """Refuse if the CPU's turn would not fit in RAM, since the machine could then stall."""
    found = re.search(r"MemAvailable: *(\d+) kB", Tree().text("/proc/meminfo") or "")
    if not found:
        raise NoVerdict("/proc/meminfo does not say how much RAM is free.", "Mount /proc.")
    free, needed = int(found[1]) << 10, model_bytes + _WORKING_BYTES
    if free < needed:
        raise NoVerdict(
            f"To run this model on the CPU takes about {size(needed)} of RAM, "
            f"and only {size(free)} is free.",
            "Close other programs, or check with a smaller model or context.",
        )

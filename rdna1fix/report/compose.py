"""Show the override file that moves a compose service to Vulkan."""

import os

import yaml

from rdna1fix import runner
from rdna1fix.diagnosis.evidence import shell_path
from rdna1fix.diagnosis.routes import VULKAN
from rdna1fix.fix.attempts import FixResult
from rdna1fix.fix.compose import ComposeMove
from rdna1fix.report.fix import result_json
from rdna1fix.report.layout import WARN, Block, Verbatim, offer, styled

_HEADING = "# From rdna1fix: use the card by Vulkan. To undo that, delete this file."


def _text(move: ComposeMove) -> str:
    if not move.changes:
        return ""
    return f"{_HEADING}\n{yaml.safe_dump({'services': move.changes}, sort_keys=False)}"


def _compose(move: ComposeMove, *words: str) -> str:
    """Return a compose command that reads the override file too."""
    named = move.files_to_name if move.changes else ()
    files = [word for path in named for word in ("-f", os.path.relpath(path, move.folder))]
    return runner.pasteable(["docker", "compose", *files, *words])


def _start(move: ComposeMove) -> list[str]:
    names = [service.name for service in move.services]
    return [
        f"cd {shell_path(move.folder)}",
        _compose(move, "pull", "--ignore-pull-failures", *names),
        _compose(move, "up", "-d"),
    ]


def _notes(move: ComposeMove) -> list[str]:
    return [note for service in move.services for note in service.notes]


def opening_view(move: ComposeMove) -> Block:
    """Say which services are meant, and where the file belongs."""
    block: Block = [f"The service {one.name} runs {one.program}." for one in move.services]
    if not move.changes:
        return [*block, "Your compose files have the settings for Vulkan already."]
    said = "This file moves it to Vulkan. Nothing was changed or tested. Save it as:"
    return [*block, said, Verbatim(move.path, indent=4), ""]


def file_view(move: ComposeMove) -> Block:
    """Show the file itself."""
    return [Verbatim(line) for line in _text(move).splitlines()]


def closing_view(move: ComposeMove) -> Block:
    """Say what is left for the owner to do: start the service, and check it."""
    block: Block = ["", *(styled(note, WARN) for note in _notes(move))]
    block += offer("Get the image, and start it:", *_start(move))
    if any(service.program == "ollama" for service in move.services):
        said = (
            "Then compare a model on the card with the CPU. The service must publish its port. "
            "If that is not 11434, set OLLAMA_HOST=127.0.0.1:PORT first."
        )
        block += ["", *offer(said, "rdna1fix check --ollama MODEL")]
    if names := [service.name for service in move.services if service.program == "llama.cpp"]:
        said = "`rdna1fix check` cannot reach llama.cpp in a container. To see which GPU it took:"
        block += ["", *offer(said, f"{_compose(move, 'logs', *names)} | grep -i vulkan")]
    return block


def _file_json(move: ComposeMove) -> dict[str, object]:
    services = [{"name": one.name, "program": one.program} for one in move.services]
    path = None
    if move.changes:
        path = move.path
    return {"path": path, "text": _text(move), "services": services, "notes": _notes(move)}


def plan_json(move: ComposeMove) -> dict[str, object]:
    """Return the keys of every dry run, and the file as `compose`."""
    title = "Move the compose service to Vulkan"
    step = {"id": VULKAN, "route": VULKAN, "title": title, "commands": _start(move)}
    return {
        "steps": [step | {"only_if_queue_refused": False}],
        "edits": [],
        "carry": [],
        "left_behind": [],
        "compose": _file_json(move),
    }


def ending_json(move: ComposeMove) -> dict[str, object]:
    """Return the keys of every `fix`, and the file as `compose`. Nothing has passed yet."""
    walk = result_json(FixResult("declined", (), start=" && ".join(_start(move))), None)
    return walk | {"ending": "printed", "route": VULKAN, "compose": _file_json(move)}

"""Read an owner's command for ollama or llama.cpp: which program it is, and which model."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

#: An option and its values.
Option = tuple[str, ...]

#: The subcommands of the one program `llama`, and the separate programs that do the same.
_SUBCOMMANDS = {
    "serve": "llama-server",
    "server": "llama-server",
    "cli": "llama-cli",
    "client": "llama-cli",
    "completion": "llama-completion",
    "complete": "llama-completion",
    "bench": "llama-bench",
    "perplexity": "llama-perplexity",
}
#: The options of `llama-cli` that decide how a model is computed. The server takes them too.
_SHARED_WITH_SERVER = re.compile(
    r"-(m|c|b|ub|t|fa|ctk|ctv|dev|ngl|ot|cmoe|ncmoe|nkvo|sm|ts|mg|fit)"
    r"|--(model|ctx-size|u?batch-size|threads|flash-attn|cache-type-[kv]|device|(n-)?gpu-layers"
    r"|override-tensor|(n-)?cpu-moe|no-kv-offload|split-mode|tensor-split|main-gpu|fit|lora)"
)
#: The options of `ollama run` that are followed by a value.
_OLLAMA_VALUED = ("--format", "--keepalive", "--dimensions")


def is_ollama(argv: Sequence[str]) -> bool:
    """Whether the command starts ollama."""
    return bool(argv) and os.path.basename(argv[0]) == "ollama"


def _tool(argv: Sequence[str]) -> str:
    """Name the program that the command starts. For `llama serve` that is `llama-server`."""
    name = os.path.basename(argv[0]) if argv else ""
    if name == "llama" and argv[1:]:
        return _SUBCOMMANDS.get(argv[1], name)
    return name


def is_llama_cpp(argv: Sequence[str]) -> bool:
    """Whether the command starts one of llama.cpp's programs."""
    return _tool(argv).startswith("llama-")


def is_single_program(program: str) -> bool:
    """Whether this is `llama`, which takes a subcommand such as `serve`."""
    return os.path.basename(program) == "llama"


def ollama_model(argv: Sequence[str]) -> str | None:
    """Give the MODEL of `ollama run MODEL`."""
    if not is_ollama(argv) or list(argv[1:2]) != ["run"]:
        return None
    for before, word in pairwise(argv[1:]):
        if not word.startswith("-") and before not in _OLLAMA_VALUED:
            return word
    return None


def _options(words: Sequence[str]) -> list[Option]:
    """Group the words. llama.cpp has only options, and reads `_` in a long one as `-`."""
    options: list[Option] = []
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            options.append((word.replace("_", "-"),))
        elif options:
            options[-1] += (word,)
        else:
            options.append((word,))
    return options


def as_server(argv: Sequence[str]) -> tuple[tuple[str, ...], list[Option]] | None:
    """Give the words that start the server of this llama.cpp, and the owner's options for it.

    The result is None for a tool whose options are its own, such as `llama-bench`.
    """
    tool, program = _tool(argv), argv[0]
    start: tuple[str, ...]
    if is_single_program(program):
        start, options = (program, "serve"), _options(argv[2:])
    elif tool.startswith("llama-server"):
        start, options = (program,), _options(argv[1:])
    else:
        start = (os.path.join(os.path.dirname(program), "llama-server"),)
        options = _options(argv[1:])
    if tool.startswith("llama-server"):
        return start, options
    if tool in ("llama-cli", "llama-completion"):
        return start, [one for one in options if _SHARED_WITH_SERVER.fullmatch(one[0])]
    return None


def value_of(options: Sequence[Option], *names: str) -> str | None:
    """Give an option's value. The last one holds, as in llama.cpp."""
    values = [option[1] for option in options if option[0] in names and option[1:]]
    return values[-1] if values else None

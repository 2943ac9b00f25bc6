"""Run the owner's llama.cpp with the owner's model, first on the card and then on the CPU."""

import glob
import os
import re
import secrets
import shutil
import signal
import time
from collections.abc import Mapping, Sequence
from functools import partial

from rdna1fix import runner
from rdna1fix.errors import NoVerdict
from rdna1fix.faults.catalogue import RDNA1_NAME
from rdna1fix.llm import prompts
from rdna1fix.llm.commands import as_server, value_of
from rdna1fix.llm.engine import NoModel, ask_all
from rdna1fix.llm.results import ModelPlacement, Reply, ServerTurn, prediction
from rdna1fix.llm.server import (
    LOOPBACK,
    Api,
    OwnServer,
    ServerFailed,
    free_port,
    serving,
    understanding,
)
from rdna1fix.progress import User

_DEFAULT_CONTEXT, _LEAST_CONTEXT = 4096, 2048
_EXAMPLE = "rdna1fix check -- llama-server -m MODEL.gguf"

#: The owner's options that are left out: those that we set, those that download or reach another
#: host, and those that let anything but the model itself choose a token.
_LEFT_OUT = re.compile(
    r"--(host|port|reuse-port|api-.*|ssl-.*|log-.*|verbos.*|ctx-size|parallel)|-(v|lv|c|np)"
    r"|--(hf-.*|.*-url|docker-repo|.*-default|rpc|models-.*|mmproj.*)|-(hf\w*|mu|dr|mmu?)"
    r"|--(tools.*|mcp-.*|agent|sleep-idle-seconds)|-ag"
    r"|--(spec-.*|.*draft.*|grammar.*|json-schema.*|backend-sampling|(n-)?predict)"
    r"|-(md|devd|ngld|otd|cd|j|jf|bs|n)"
)
#: The same settings as variables.
_VARIABLES_LEFT_OUT = re.compile(
    r"LLAMA_(ARG_)?(API_|SSL_|LOG_|HF\w*_|\w+_URL|DOCKER_|RPC|MODELS_|MMPROJ|TOOLS|MCP_|AGENT"
    r"|SPEC_|\w*DRAFT|BACKEND_SAMPLING|N_PREDICT).*"
)
#: The options that put something on a GPU, and the same as variables.
_FOR_GPUS = re.compile(
    r"-(dev|ngl|ot|sm|ts|mg)|--(device|(n-)?gpu-layers|override-tensor|split-mode|tensor-split"
    r"|main-gpu|moe-cache-mib)|LLAMA_ARG_(DEVICE|OVERRIDE_TENSOR|SPLIT_MODE|TENSOR_SPLIT|MAIN_GPU)"
)


def _gpu_names(log: str) -> dict[str, str]:
    """Map llama.cpp's name for each GPU, such as Vulkan0, to the GPU's own."""
    names = dict(re.findall(r"using device (\w+) \((.*?)\)(?: \([^()]*\))? - \d+ MiB free", log))
    for number, target in re.findall(r"Device (\d+): .*?, (gfx\w+)", log):
        if f"ROCm{number}" in names:  # ROCm may call a card just "AMD Radeon Graphics"
            names[f"ROCm{number}"] += f" ({target})"
    return names


def _buffers(log: str, kind: str) -> list[tuple[str, int]]:
    """List the place and bytes of each buffer. Only the last load counts: others are trials."""
    last_load = log[max(log.rfind("loading model tensors"), 0) :]
    found = re.findall(rf"(\w+) +{kind} buffer size = *(\d+)[.,](\d+) MiB", last_load)
    return [(place, round(float(f"{whole}.{part}") * 2**20)) for place, whole, part in found]


def read_placement(log: str, needs_rdna1: bool) -> ModelPlacement:
    """Read where the weights are. The count of layers is no proof: it is also given with no GPU."""
    buffers, names = _buffers(log, "model"), _gpu_names(log)
    if not buffers:
        raise NoVerdict(
            "llama.cpp's log does not say where it has put the model.",
            "Update llama.cpp and rdna1fix. If that does not help, please report it.",
        )
    on_gpus = [(names[place], count) for place, count in buffers if place in names and count]
    on_card = [count for name, count in on_gpus if re.search(RDNA1_NAME, name) or not needs_rdna1]
    layers = re.findall(r"offloaded (\d+)/(\d+) layers", log)
    return ModelPlacement(
        sum(on_card),
        sum(count for _, count in buffers),
        tuple(dict.fromkeys(name for name, _ in on_gpus)),
        (int(layers[-1][0]), int(layers[-1][1])) if layers and on_gpus else None,
    )


def _ask(api: Api, prompt: str) -> Reply:
    request = {
        "prompt": prompt,
        "n_predict": prompts.TOKENS,
        "n_probs": prompts.LIKELIEST,
        "temperature": 0,
        "cache_prompt": False,
        "ignore_eos": True,
    }
    answer = api.call("/completion", request)
    with understanding("llama.cpp"):
        predictions = tuple(
            prediction(str(one["id"]), ((str(t["id"]), t["logprob"]) for t in one["top_logprobs"]))
            for one in answer.get("completion_probabilities", ())
        )
        timings = answer["timings"]
        return Reply(predictions, timings["prompt_per_second"], timings["predicted_per_second"])


def _failure(server: OwnServer, error: ServerFailed) -> str:
    """Say how the server failed. A lack of memory is no verdict on the card."""
    time.sleep(0.5)  # a server that crashes closes its port just before it ends
    code = server.process.poll()
    if code is None:
        return error.message
    said = f"It {runner.ending(code)}:\n{server.last_words()}"
    if code == -signal.SIGKILL:
        raise NoVerdict(said, "The RAM has probably run out. Check with a smaller model.")
    return said


def _bytes_of(path: str) -> int:
    """Add up the files of a model, which may be split as NAME-00001-of-00003.gguf."""
    pattern = re.sub(r"-\d{5}(-of-\d{5}\.gguf)$", r"-?????\1", glob.escape(path))
    return sum(map(os.path.getsize, glob.glob(pattern)))


class LlamaCpp:
    """The `Engine` for llama.cpp. With `needs_rdna1`, no other GPU counts as the card."""

    program = "llama.cpp"

    def __init__(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        needs_rdna1: bool,
        timeout: float,
        user: User,
    ) -> None:
        self._cwd, self._env, self._user = cwd, env, user
        self._needs_rdna1, self._timeout = needs_rdna1, timeout
        if (server := as_server(argv)) is None:
            raise NoModel(
                f"`{runner.pasteable(argv[:2])}` does not give the probabilities of tokens.",
                f"Give llama.cpp's server and your model:\n    {_EXAMPLE}",
            )
        self._start, self._options = server
        self._require_server()
        path = self._model_file()
        self.model, self.model_bytes = os.path.basename(path), _bytes_of(path)

    def _require_server(self) -> None:
        name = self._start[0]
        place = os.path.join(self._cwd, name) if "/" in name else name
        if not shutil.which(place, path=self._env.get("PATH")):
            raise NoModel(
                f"{name} is not a program that can be run here.",
                "Install llama.cpp's server, or give its path:\n"
                "    rdna1fix check -- /path/to/llama-server -m MODEL.gguf",
            )

    def _model_file(self) -> str:
        named = value_of(self._options, "-m", "--model") or self._env.get("LLAMA_ARG_MODEL")
        if not named:
            raise NoModel(
                "The command names no model file, and rdna1fix downloads nothing.",
                "Name the file with -m. Models from -hf are below ~/.cache/huggingface/hub or "
                f"~/.cache/llama.cpp.\n    {_EXAMPLE}",
            )
        path = os.path.join(self._cwd, named)
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            raise NoModel(f"{named} is not a file that you can read.", "Give -m your .gguf file.")
        return path

    def _context(self) -> int:
        """Choose one size of context for both turns, since it can change a model's results."""
        given = value_of(self._options, "-c", "--ctx-size") or self._env.get("LLAMA_ARG_CTX_SIZE")
        if given and given.isdecimal() and int(given):
            return max(int(given), _LEAST_CONTEXT)
        return _DEFAULT_CONTEXT

    def _command(self, on_card: bool, api: Api) -> tuple[list[str], dict[str, str]]:
        """Give the server's arguments and variables."""
        options = [one for one in self._options if not _LEFT_OUT.fullmatch(one[0])]
        env = {n: v for n, v in self._env.items() if not _VARIABLES_LEFT_OUT.fullmatch(n)}
        if not on_card:
            options = [one for one in options if not _FOR_GPUS.fullmatch(one[0])]
            options += [("--device", "none"), ("-ngl", "0")]
            env = {name: value for name, value in env.items() if not _FOR_GPUS.fullmatch(name)}
        options += [("-c", str(self._context())), ("-np", "1"), ("-lv", "4")]
        options += [("--host", api.host), ("--port", str(api.port))]
        env |= {"LLAMA_API_KEY": api.key, "LLAMA_ARG_OFFLINE": "1", "LLAMA_OFFLINE": "1"}
        return [*self._start, *(word for option in options for word in option)], env

    def make_room(self) -> None:
        """Nothing is left to free: each turn has a server of its own."""

    def take_turn(self, on_card: bool) -> ServerTurn:
        api = Api(LOOPBACK, free_port(), self._timeout, secrets.token_hex(16))
        placement = ModelPlacement()
        with serving(*self._command(on_card, api), self._cwd) as server:
            try:
                server.wait_until_ready(api, "/health")
                placement = read_placement(server.log, self._needs_rdna1)
                if on_card and not placement.bytes_on_card:
                    return ServerTurn(placement)
                context_bytes = sum(count for _, count in _buffers(server.log, "KV"))
                self.model_bytes = placement.bytes_in_all + context_bytes
                return ServerTurn(placement, ask_all(partial(_ask, api), on_card, self._user))
            except ServerFailed as error:
                if on_card and "invalid device" in server.log:  # --device names none that is here
                    return ServerTurn()
                return ServerTurn(placement, failure=_failure(server, error))

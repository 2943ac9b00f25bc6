"""Have ollama run one of its models, first on the card and then on the CPU."""

import contextlib
import ipaddress
import shutil
import time
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from rdna1fix import debug, runner
from rdna1fix.errors import NoVerdict, Refused
from rdna1fix.llm import prompts
from rdna1fix.llm.engine import NoModel, ask_all
from rdna1fix.llm.results import ModelPlacement, Reply, ServerTurn, prediction
from rdna1fix.llm.server import LOOPBACK, Api, ServerFailed, free_port, serving, understanding
from rdna1fix.probes.hardware.pci import DEVICES
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import User

VERSION = "/api/version"
_PORTS = {"": 11434, "http": 80}
_SECONDS_BETWEEN_LOOKS = 0.2


def address(env: Mapping[str, str]) -> tuple[str, int]:
    """Read OLLAMA_HOST as ollama's own client does. It must name this machine."""
    given = env.get("OLLAMA_HOST", "").strip().strip("\"'")
    scheme, _, rest = given.rpartition("://")
    with debug.ignoring(ValueError, KeyError):  # a name, a bad port or another scheme
        usual_port = _PORTS[scheme]
        parts = urlsplit("//[::]" if rest == "::" else f"//{rest}")
        host = ipaddress.ip_address((parts.hostname or LOOPBACK).replace("localhost", LOOPBACK))
        if host.is_unspecified:
            return LOOPBACK, parts.port or usual_port
        if host.is_loopback:
            return str(host), parts.port or usual_port
    raise NoModel(
        f"OLLAMA_HOST is {given}, which is not plain HTTP on this machine's loopback address.",
        "Run this where ollama runs, with OLLAMA_HOST unset or set to 127.0.0.1:PORT.",
    )


@contextlib.contextmanager
def own_server(program: str, env: Mapping[str, str], timeout: float) -> Iterator[Api]:
    """Start an ollama on a port of ours. It deletes no unused file, and uses no cloud."""
    if not shutil.which(program, path=env.get("PATH")):
        raise Refused(
            f"No ollama is running, and {program} is not a program that can be run here.",
            "Start ollama. If it has a port of its own, set OLLAMA_HOST=127.0.0.1:PORT.",
        )
    api = Api(LOOPBACK, free_port(), timeout)
    ours = {"OLLAMA_HOST": f"{api.host}:{api.port}", "OLLAMA_NOPRUNE": "1", "OLLAMA_NO_CLOUD": "1"}
    with serving([program, "serve"], {**env, **ours}, ".") as server:
        try:
            server.wait_until_ready(api, VERSION)
        except ServerFailed:
            raise NoVerdict(
                f"ollama did not start: {server.last_words()}", "Try `ollama serve` by hand."
            ) from None
        yield api


def _speed(answer: Mapping[str, Any], work: str) -> float | None:
    count, nanoseconds = answer.get(f"{work}_count"), answer.get(f"{work}_duration")
    if count and nanoseconds:
        return float(count * 1e9 / nanoseconds)
    return None


def _can_be_on_card(slots: tuple[str, ...], model_bytes: int) -> bool:
    """Return whether the GPU that holds these bytes can be the card. ollama does not name the GPU.

    If the machine has other GPUs too, that much of the card's memory must be in use.
    """
    tree = Tree()
    gpus = [name for name in tree.names("/dev/dri") if name.startswith("renderD")]
    if not slots or (len(gpus) <= len(slots) and not tree.exists("/dev/nvidia0")):
        return True
    files = [f"{DEVICES}/{slot}/mem_info_{kind}_used" for slot in slots for kind in ("vram", "gtt")]
    return sum(tree.number(file) or 0 for file in files) >= model_bytes / 2


class Ollama:
    """The `Engine` for ollama. `slots` are the PCI slots of the RDNA1 cards."""

    program = "ollama"

    def __init__(self, api: Api, model: str, slots: tuple[str, ...], user: User) -> None:
        self._api, self._slots, self._user = api, slots, user
        with understanding(self.program):
            found = self._find(model)
            self.model, self.model_bytes = str(found["name"]), int(found["size"])

    def _models(self, path: str) -> list[dict[str, Any]]:
        try:
            return list(self._api.call(path)["models"] or ())
        except ServerFailed as error:
            hint = "See that ollama is running, and run this again."
            raise NoVerdict(f"ollama did not list its models. {error.message}", hint) from None

    def _find(self, model: str) -> dict[str, Any]:
        """Look the model up among those on this machine. Asking for it by name could go online."""
        local = [one for one in self._models("/api/tags") if not one.get("remote_host")]
        for one in local:
            if one["name"].lower() in (model.lower(), f"{model.lower()}:latest"):
                return one
        names = ", ".join(one["name"] for one in local[:20]) or "none"
        raise NoModel(
            f"ollama has no model {model} on this machine, and rdna1fix downloads nothing.",
            f"Its models are: {names}. To get this one:\n"
            f"    {runner.pasteable(['ollama', 'pull', model])}",
        )

    def _loaded(self) -> dict[str, dict[str, Any]]:
        with understanding(self.program):
            return {one["name"]: one for one in self._models("/api/ps")}

    def _unload(self, *names: str) -> None:
        for name in names:
            with debug.ignoring(ServerFailed):  # the list below shows whether it worked
                self._api.call("/api/generate", {"model": name, "keep_alive": 0})
        deadline = time.monotonic() + self._api.timeout
        while self._loaded().keys() & names:
            if time.monotonic() > deadline:
                raise NoVerdict(
                    f"ollama did not unload {', '.join(names)}.",
                    "Another program may be using it. Close that, and run this again.",
                )
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def make_room(self) -> None:
        """Unload the models that ollama has in memory, with the owner's consent."""
        if not (names := list(self._loaded())):
            return
        question = (
            f"ollama has {', '.join(names)} in memory. Unload it for the comparison? "
            "It stays on disk, and ollama loads it again when it is next used."
        )
        if not self._user.ask(question):
            raise Refused("Nothing was unloaded.", "Run this again when ollama is idle.")
        self._unload(*names)

    def _generate(self, on_card: bool, **request: object) -> Any:
        options: dict[str, int] = {"temperature": 0, "num_predict": prompts.TOKENS}
        if not on_card:
            options["num_gpu"] = 0
        # The model must stay between our requests. If we are killed, it must not stay long.
        usual = {"model": self.model, "stream": False, "keep_alive": "20s", "options": options}
        return self._api.call("/api/generate", usual | request)

    def _ask(self, on_card: bool, prompt: str) -> Reply:
        answer = self._generate(
            on_card, prompt=prompt, raw=True, logprobs=True, top_logprobs=prompts.LIKELIEST
        )
        with understanding(self.program):
            predictions = tuple(
                prediction(one["token"], ((t["token"], t["logprob"]) for t in one["top_logprobs"]))
                for one in answer.get("logprobs") or ()
            )
            return Reply(predictions, _speed(answer, "prompt_eval"), _speed(answer, "eval"))

    def _placement(self) -> ModelPlacement:
        with understanding(self.program):
            loaded = self._loaded()[self.model]
            on_gpu, in_all = int(loaded.get("size_vram", 0)), int(loaded["size"])
        if not on_gpu:
            return ModelPlacement(0, in_all)
        if not _can_be_on_card(self._slots, on_gpu):
            return ModelPlacement(0, in_all, ("another GPU",))
        return ModelPlacement(on_gpu, in_all, ("the card" if self._slots else "ollama's GPU",))

    def take_turn(self, on_card: bool) -> ServerTurn:
        """Load the model on the card or on the CPU, ask all prompts, and unload it."""
        placement = ModelPlacement()
        try:
            self._generate(on_card)  # with no prompt, this only loads the model
            placement = self._placement()
            if on_card and not placement.bytes_on_card:
                return ServerTurn(placement)
            self.model_bytes = max(self.model_bytes, placement.bytes_in_all)
            return ServerTurn(placement, ask_all(partial(self._ask, on_card), on_card, self._user))
        except ServerFailed as error:
            return ServerTurn(placement, failure=error.message)
        finally:  # if the CPU's copy stayed, ollama would use it for the owner's next question
            with debug.ignoring(NoVerdict):
                self._unload(self.model)

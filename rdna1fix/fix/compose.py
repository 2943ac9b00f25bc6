"""Plan the override file that moves a compose service of ollama or llama.cpp to Vulkan."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.hardware import target_version
from rdna1fix.errors import Refused
from rdna1fix.fix.vulkan import OLLAMA_LIBRARY, ollamas_variables, why_no_vulkan
from rdna1fix.frozen import frozen
from rdna1fix.probes.settings import compose
from rdna1fix.probes.settings.compose import ComposeService
from rdna1fix.probes.settings.variables import is_override
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.program import Program

_DEVICES = "/dev/dri"
_OLLAMA_IMAGE, _LLAMA_CPP_IMAGE = "ollama/ollama", "ghcr.io/ggml-org/llama.cpp"
#: The first release of ollama whose image has Vulkan.
_OLLAMA_WITH_VULKAN = (0, 12, 11)
#: How each program is known: by the last part of an image's name, or by a command.
_SIGNS = {
    "ollama": (r"(.*[-_])?ollama([-_](rocm|amd|gfx|vulkan).*)?", r"\bollama\W+serve\b"),
    "llama.cpp": (
        r"(.*[-_])?llama[-_.]?(cpp|server)(?!.python).*",
        r"\bllama(-server|-cli|\W+serve)\b",
    ),
}


@frozen
class ServiceMove:
    """What one service gets, in compose's own keys. `notes` say what an override cannot do."""

    name: str
    program: str
    settings: Mapping[str, object]
    notes: tuple[str, ...]


@frozen
class ComposeMove:
    """The override file for a folder. It is to be saved at `path`."""

    folder: str
    services: tuple[ServiceMove, ...]
    path: str
    files_to_name: tuple[str, ...]
    """The files that compose must be given with -f. It is empty if compose finds them itself."""
    obstacle: Refused | None

    @property
    def changes(self) -> dict[str, Mapping[str, object]]:
        """Return the settings of each service that does not have them all yet."""
        return {one.name: one.settings for one in self.services if one.settings}


def _split(image: str) -> tuple[str, str]:
    """Return an image's name and its tag, without any digest."""
    place, slash, last = image.partition("@")[0].rpartition("/")
    name, _, tag = last.partition(":")
    return place + slash + name, tag


def _program_of(service: ComposeService) -> str | None:
    images = [service.image, *re.findall(r"(?im)^FROM +(?:--\S+ +)?(\S+)", service.dockerfile)]
    commands = [service.command, *re.findall(r"(?m)^(?:CMD|ENTRYPOINT) .*", service.dockerfile)]
    names = [_split(image)[0].rpartition("/")[2] for image in images]
    for program, (name_pattern, command_pattern) in _SIGNS.items():
        if any(re.fullmatch(name_pattern, name) for name in names):
            return program
        if any(re.search(command_pattern, command) for command in commands):
            return program
    return None


def _ollama_image(image: str) -> str | None:
    """Return the image with Vulkan. It keeps a pinned version, unless that is too old."""
    name, tag = _split(image)
    if not name.endswith(_OLLAMA_IMAGE):
        return None
    version = re.match(r"(\d+)\.(\d+)\.(\d+)", tag)
    if version and tuple(map(int, version.groups())) < _OLLAMA_WITH_VULKAN:
        return f"{name}:latest"
    if not tag.endswith("rocm"):
        return image
    if version:
        return f"{name}:{tag.removesuffix('-rocm')}"
    return f"{name}:latest"


def _llama_cpp_image(image: str) -> str | None:
    """Return the image with Vulkan that has the same programs and the same entry point."""
    name, tag = _split(image)
    kind = re.match(r"full|light|server", tag)
    if not (kind and re.search(r"(ggml-org|ggerganov)/llama\.cpp$", name)):
        return None
    if "vulkan" in tag:
        return image
    return f"{_LLAMA_CPP_IMAGE}:{kind[0]}-vulkan"


def _image(service: ComposeService, program: str) -> tuple[str, str]:
    """Return the image that the service is to run, and a note if the owner must see to that."""
    if program == "ollama":
        official, with_vulkan = f"{_OLLAMA_IMAGE}:latest", _ollama_image(service.image)
    else:
        official, with_vulkan = f"{_LLAMA_CPP_IMAGE}:server-vulkan", _llama_cpp_image(service.image)
    if service.is_built:  # to name an image here would only rename what is built
        return service.image, f"is built from a Dockerfile. Base that on {official}, for Vulkan."
    if with_vulkan:
        return with_vulkan, ""
    if service.command:
        return service.image, (
            f"keeps the image {service.image}, since its command may fit no other. "
            f"If that image has no Vulkan, change to {official}."
        )
    return official, f"had the image {service.image}. See that its volumes fit the new one."


def _variables(service: ComposeService, program: str, gfx: str) -> dict[str, str]:
    """Return the variables to change. Compose cannot unset one, so it gets a harmless value."""
    has = service.variables
    own_version = ".".join(map(str, target_version(gfx)))
    wanted = {name: own_version for name in has if is_override(name)}
    if program == "ollama":
        wanted |= ollamas_variables(gfx)
    if has.get(OLLAMA_LIBRARY, "vulkan") != "vulkan":
        wanted[OLLAMA_LIBRARY] = ""
    if has.get("GGML_VK_VISIBLE_DEVICES") in ("", "-1"):
        wanted["GGML_VK_VISIBLE_DEVICES"] = "0"
    if not has.get("LLAMA_ARG_DEVICE", "Vulkan").startswith("Vulkan"):
        wanted["LLAMA_ARG_DEVICE"] = "Vulkan0"
    if has.get("LLAMA_ARG_N_GPU_LAYERS") == "0":
        wanted["LLAMA_ARG_N_GPU_LAYERS"] = "99"
    return {name: value for name, value in wanted.items() if has.get(name) != value}


def _move(service: ComposeService, program: str, gfx: str, groups: Sequence[str]) -> ServiceMove:
    """Return what one service needs for Vulkan.

    What it has already is left out, because some versions of compose refuse a repeated item.
    """
    image, about_image = _image(service, program)
    has_devices = any(one.partition(":")[0].rstrip("/") == _DEVICES for one in service.devices)
    settings = {
        "image": "" if image == service.image else image,
        "devices": [] if has_devices else [f"{_DEVICES}:{_DEVICES}"],
        "group_add": [group for group in groups if group not in service.groups],
        "environment": _variables(service, program, gfx),
    }
    notes = []
    if about_image:
        notes.append(about_image)
    if service.wants_nvidia:
        notes.append("asks for an NVIDIA GPU. Remove its `deploy`, `gpus` or `runtime` lines.")
    if option := re.search(r"(-dev|--device) (?!Vulkan)\w+|(-ngl|gpu-layers) 0\b", service.command):
        notes.append(f"has `{option[0]}` in its command. Remove that, or it will not use Vulkan.")
    return ServiceMove(
        service.name,
        program,
        {key: value for key, value in settings.items() if value},
        tuple(f"The service {service.name} {note}" for note in notes),
    )


def _render_groups(tree: Tree) -> list[str]:
    """Return the numbers of the groups that may use a GPU. Their names mean nothing in an image."""
    nodes = [f"{_DEVICES}/{name}" for name in tree.names(_DEVICES) if name.startswith("renderD")]
    return sorted({str(tree.locate(node).stat().st_gid) for node in nodes} - {"0"})


def _starts_compose(argv: Sequence[str]) -> bool:
    start = " ".join([os.path.basename(argv[0]), *argv[1:2]])
    return re.match(r"(docker|podman)[- ]compose\b", start) is not None


def _files_in_command(program: Program) -> list[str]:
    named = (word for option, word in pairwise(program.argv) if option in ("-f", "--file"))
    return [os.path.join(program.cwd, name) for name in named]


def _files(folder: str, env: Mapping[str, str]) -> list[str]:
    """Return the files that compose reads here: those of COMPOSE_FILE, or one and its override."""
    if named := env.get("COMPOSE_FILE"):
        return [os.path.join(folder, name) for name in named.split(os.pathsep)]
    # The shell makes an empty file before we start, if our output is sent to it.
    found = list(filter(os.path.getsize, compose.files_in(folder)))
    overrides = [path for path in found if ".override." in os.path.basename(path)]
    return [path for path in found if path not in overrides][:1] + overrides[:1]


def has_pytorch_of_its_own(diagnosis: Diagnosis) -> bool:
    """Return whether the folder is a PyTorch app, or holds an environment with PyTorch."""
    project, stack = diagnosis.situation.machine.project, diagnosis.situation.machine.stack
    if project is None:
        return False
    is_inside = Path(stack.python or "/").is_relative_to(project.folder)
    return bool(project.app or (stack.torch and is_inside))


def plan_move(diagnosis: Diagnosis, goal: Goal, env: Mapping[str, str]) -> ComposeMove | None:
    """Plan the file. The result is None unless the goal is a compose service of an LLM."""
    if goal.project is None or (goal.program and not _starts_compose(goal.program.argv)):
        return None
    folder = goal.project.folder
    env = compose.with_dotenv(folder, env)
    if goal.program and (named := _files_in_command(goal.program)):
        env["COMPOSE_FILE"] = os.pathsep.join(named)
    files = _files(folder, env)
    gfx = next((card.gfx for card in diagnosis.situation.rdna1), None) or "gfx1010"
    groups = _render_groups(Tree())
    services = tuple(
        _move(service, program, gfx, groups)
        for service in compose.read_services(files, env)
        if (program := _program_of(service))
    )
    if not services:
        return None
    first, obstacle = Path(files[0]), why_no_vulkan(diagnosis)
    if len(files) == 1 and not env.get("COMPOSE_FILE"):
        return ComposeMove(
            folder, services, str(first.with_stem(f"{first.stem}.override")), (), obstacle
        )
    path = str(first.with_stem(f"{first.stem}.vulkan"))
    return ComposeMove(folder, services, path, (*files, path), obstacle)

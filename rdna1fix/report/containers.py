"""A profile as `docker run` and a compose file take it."""

import json
import shlex

from rdna1fix.diagnosis.hardware import target_version
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import NEW_PYTHON, OLD_PREFIX, SITE, TORCH, is_override
from rdna1fix.profiles.changes import Changes
from rdna1fix.profiles.setups import MIOPEN_CACHE, MIOPEN_DB

#: The image has its own Python and MIOpen.
_OF_HOST = (
    MIOPEN_DB,
    MIOPEN_CACHE,
    "VIRTUAL_ENV",
    "PYTHONPATH",
    NEW_PYTHON,
    OLD_PREFIX,
    SITE,
    TORCH,
    "venv_dir",
    "UV_NO_SYNC",
)
_DEVICES = ("/dev/kfd", "/dev/dri")
_SHARED_MEMORY = "2g"  # PyTorch's data loaders soon fill Docker's 64 MB


@frozen
class Container:
    """`groups` are numbers, for `render` and `video` mean others inside, or none."""

    changes: Changes
    groups: tuple[int, ...]
    gfx: str | None
    torch_from: tuple[str, ...]

    @property
    def variables(self) -> dict[str, str]:
        return {n: v for n, v in self.changes.variables.items() if n not in _OF_HOST}

    @property
    def unset(self) -> list[str]:
        return [name for name in self.changes.unset if name not in _OF_HOST]

    @property
    def comment(self) -> list[str]:
        install = " ".join(shlex.join(["pip", "install", *self.torch_from]).splitlines())
        return ["# The image needs the PyTorch that passed:", f"#   {install}"] * bool(
            self.torch_from
        )


def docker(container: Container) -> list[str]:
    """`-e NAME` removes an image's variable only if the client lacks it too; hence `env -u`."""
    lines = [
        ["env", *(word for name in container.unset for word in ("-u", name))],
        ["docker", "run", *(word for device in _DEVICES for word in ("--device", device))],
        [
            *(word for gid in container.groups for word in ("--group-add", str(gid))),
            "--shm-size",
            _SHARED_MEMORY,
        ],
        *(["-e", name] for name in container.unset),
        *(["-e", f"{name}={value}"] for name, value in container.variables.items()),
    ]
    if hook := container.changes.prepend.get("PYTHONPATH"):
        lines += [["-v", f"{hook}:{hook}:ro"], ["-e", f"PYTHONPATH={hook}"]]
    return [*container.comment, " \\\n  ".join([*map(shlex.join, lines), '"$@"'])]


def _quoted(value: object) -> str:
    return json.dumps(str(value).replace("$", "$$"), ensure_ascii=False)


def compose(container: Container) -> list[str]:
    """Compose cannot unset a variable: one without a value takes the shell's. So an override
    becomes the card's own version, which changes nothing."""
    own = ".".join(map(str, target_version(container.gfx))) if container.gfx else None
    variables = {name: own for name in container.unset if own and is_override(name)}
    hook = container.changes.prepend.get("PYTHONPATH")
    variables |= container.variables | ({"PYTHONPATH": hook} if hook else {})
    lists = {
        "devices": _DEVICES,
        "group_add": container.groups,
        "volumes": [f"{hook}:{hook}:ro"] * bool(hook),
    }
    return [
        *container.comment,
        *(f"{key}: [{', '.join(map(_quoted, items))}]" for key, items in lists.items() if items),
        f"shm_size: {_SHARED_MEMORY}",
        "environment:" if variables else "environment: {}",
        *(f"  {name}: {_quoted(value)}" for name, value in variables.items()),
    ]

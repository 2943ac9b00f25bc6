"""Write a profile as a `docker run` command, or as lines for a compose file."""

import json
import shlex

from rdna1fix.diagnosis.hardware import target_version
from rdna1fix.frozen import frozen
from rdna1fix.probes.settings.variables import NEW_PYTHON, OLD_PREFIX, SITE, TORCH, is_override
from rdna1fix.profiles.changes import Changes
from rdna1fix.profiles.setups import MIOPEN_CACHE, MIOPEN_DB

#: These variables are left out, because the image has its own Python and MIOpen.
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
    """What a container needs to use the card under a profile.

    `groups` are numbers, because the names `render` and `video` may mean nothing in the image.
    """

    changes: Changes
    groups: tuple[int, ...]
    gfx: str | None
    torch_from: tuple[str, ...]

    @property
    def variables(self) -> dict[str, str]:
        """Return the variables to set in the container."""
        return {n: v for n, v in self.changes.variables.items() if n not in _OF_HOST}

    @property
    def unset(self) -> list[str]:
        """Return the names of the variables to remove in the container."""
        return [name for name in self.changes.unset if name not in _OF_HOST]

    @property
    def comment(self) -> list[str]:
        """Return the comment lines that name the PyTorch to install, if that is known."""
        if not self.torch_from:
            return []
        install = " ".join(shlex.join(["pip", "install", *self.torch_from]).splitlines())
        return ["# The image needs the PyTorch that passed:", f"#   {install}"]


def docker(container: Container) -> list[str]:
    """Return the lines of a script that runs its arguments with `docker run`."""
    # `-e NAME` removes an image's variable only if the client does not have it either.
    env = ["env"]
    for name in container.unset:
        env += ["-u", name]
    run = ["docker", "run"]
    for device in _DEVICES:
        run += ["--device", device]
    groups = []
    for gid in container.groups:
        groups += ["--group-add", str(gid)]
    lines = [env, run, [*groups, "--shm-size", _SHARED_MEMORY]]
    lines += [["-e", name] for name in container.unset]
    lines += [["-e", f"{name}={value}"] for name, value in container.variables.items()]
    if hook := container.changes.prepend.get("PYTHONPATH"):
        lines += [["-v", f"{hook}:{hook}:ro"], ["-e", f"PYTHONPATH={hook}"]]
    return [*container.comment, " \\\n  ".join([*map(shlex.join, lines), '"$@"'])]


def _quoted(value: object) -> str:
    return json.dumps(str(value).replace("$", "$$"), ensure_ascii=False)


def compose(container: Container) -> list[str]:
    """Return the lines for a service in a compose file.

    Compose cannot unset a variable. So an override is set to the card's own version, which changes
    nothing.
    """
    variables = {}
    if container.gfx:
        own_version = ".".join(map(str, target_version(container.gfx)))
        variables = {name: own_version for name in container.unset if is_override(name)}
    variables |= container.variables
    volumes = []
    if hook := container.changes.prepend.get("PYTHONPATH"):
        variables["PYTHONPATH"] = hook
        volumes.append(f"{hook}:{hook}:ro")
    lists = {"devices": _DEVICES, "group_add": container.groups, "volumes": volumes}
    return [
        *container.comment,
        *(f"{key}: [{', '.join(map(_quoted, items))}]" for key, items in lists.items() if items),
        f"shm_size: {_SHARED_MEMORY}",
        "environment:" if variables else "environment: {}",
        *(f"  {name}: {_quoted(value)}" for name, value in variables.items()),
    ]

"""Say what a fixed project still needs, and how to start it."""

import json

from rdna1fix.diagnosis.evidence import shell_path
from rdna1fix.fix.projects import runs_in_its_own_environment
from rdna1fix.probes.software.apps import Project
from rdna1fix.profiles.saved import Profile
from rdna1fix.report.layout import COMMAND, Block, Verbatim, offer


def uv_lines(profile: Profile) -> list[str]:
    """Return the lines of pyproject.toml that make uv install the profile's PyTorch.

    The index is not `explicit`, or torch's own dependencies would come from PyPI.

    With this strategy uv goes on to PyPI only if the index has no version that fits.
    """
    _, index, *packages = profile.torch_from
    return [
        "[tool.uv]",
        'index-strategy = "unsafe-first-match"',
        "override-dependencies = [",
        *(f"    {json.dumps(package)}," for package in packages),
        "]",
        "[[tool.uv.index]]",
        'name = "rdna1"',
        f"url = {json.dumps(index)}",
        "ignore-error-codes = [403]",
    ]


def project_view(project: Project, profile: Profile) -> Block:
    """Show what the project needs for uv, for compose, and for fp32."""
    block: Block = []
    if project.uses_uv and profile.torch_from and not runs_in_its_own_environment(profile):
        said = (
            "`uv sync` and a plain `uv run` would put the old PyTorch back. To have them install "
            "this one, add these lines to pyproject.toml, and remove any other source of torch:"
        )
        block += ["", said, *(Verbatim(line, indent=4) for line in uv_lines(profile))]
    if project.compose_file:
        said = f"This prints the lines for your service in {project.compose_file}:"
        line = f"rdna1fix env --format compose --project {shell_path(project.folder)}"
        block += ["", *offer(said, line)]
    if project.app and profile.fp32:
        said = f"fp16 is not proven right, so {project.app.name} needs {project.app.fp32}."
        if profile.link and project.app.known_by:
            said += " The link adds that."
        block += ["", said]
    return block


def start_view(line: str) -> Block:
    """Show the line that starts the program."""
    return ["", "Start it with:", Verbatim(line, COMMAND, 4)]

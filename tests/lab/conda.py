"""Programs of conda-forge's, kept between runs."""

import subprocess

from tests.lab.parts import CACHE, locked, need_program


def ollama():
    """Its folder. The build is for the CPU alone."""
    with locked(CACHE / "conda") as folder:
        if not (folder / "ollama/bin/ollama").exists():
            create = [need_program("micromamba"), "create", "-qy", "-p", folder / "ollama"]
            subprocess.run([*create, "-c", "conda-forge", "ollama=*=cpu*"], check=True)
    return folder / "ollama"

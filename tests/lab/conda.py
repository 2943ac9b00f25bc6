"""Programs of conda-forge's, kept between runs."""

import subprocess
import sys

from tests.lab.parts import CACHE, locked, need_program


def ollama():
    """Its folder. The build is for the CPU alone."""
    with locked(CACHE / "conda") as folder:
        if not (folder / "ollama/bin/ollama").exists():
            create = [need_program("micromamba"), "create", "-qy", "-p", folder / "ollama"]
            subprocess.run([*create, "-c", "conda-forge", "ollama=*=cpu*"], check=True)
    return folder / "ollama"


def with_jupyter(folder):
    """Make an environment with this version of Python and Jupyter's kernel. Gives its Python."""
    packages = ["python={}.{}".format(*sys.version_info), "ipykernel", "nbclient"]
    with locked(CACHE / "conda") as cache:
        create = [need_program("micromamba"), "create", "-qy", "-r", cache / "root", "-p", folder]
        subprocess.run([*create, "-c", "conda-forge", *packages], check=True)
    return folder / "bin/python"

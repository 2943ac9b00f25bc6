"""`fix` on a made-up RX 5600 XT, with a package index on loopback."""

import sys

import pytest

from tests.diagnosis.helpers import SPOOF
from tests.fix import index
from tests.fix.owner import Owner
from tests.lab import stacks
from tests.lab.lend_pip import lend_pip
from tests.lab.parts import ON_MACHINE, need_root


@pytest.fixture
def wheels(tmp_path):
    with index.serving(tmp_path / "wheels") as url:
        yield tmp_path / "wheels", url


@pytest.fixture
def fix(cli, make_machine, wheels, tmp_path):
    """Run `fix` on the card, with a python3.10 and a python3.12 that are really this Python."""
    need_root()
    for version in ("3.10", "3.12"):
        script = f'#!/bin/sh\n[ "$3" = -c ] && echo {version} || exec "{sys.executable}" "$@"\n'
        stacks.write(tmp_path / "bin", {f"python{version}": script})
        (tmp_path / f"bin/python{version}").chmod(0o755)
    (tmp_path / "bin/python3").symlink_to("python3.12")
    official = lend_pip(stacks.make_venv(tmp_path / "official"))
    prefix = [ON_MACHINE, make_machine("rx5600xt")]

    def run(*options, python=official, boot=(), env=None, **more):
        env = SPOOF | {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"} | (env or {})
        options = ["--python", python, "--index-url", wheels[1], "--need=inference", *options]
        return cli("fix", *options, env=env, prefix=[*boot, *prefix], **more)

    run.prefix = prefix
    return run


@pytest.fixture
def owner(tmp_path, make_machine, user_env, wheels):
    need_root()
    return Owner(tmp_path, make_machine("rx5700xt"), user_env, wheels[1], wheels[0])

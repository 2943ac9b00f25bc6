"""Each job, from a failing start to the program's own output. The apps here are made up.

tests/fix/test_real_apps.py has the real ones.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.diagnosis.helpers import OVERRIDE
from tests.fix import index
from tests.fix.owner import CONVOLVE, FAULT, RESULT, files_of
from tests.lab import conda, posing, stacks
from tests.lab.parts import need_program

pytestmark = pytest.mark.real

FP16_ATTENTION = dict(op="scaled_dot_product_attention", do="wrong", dtype="float16")


def journey(owner, start, fix, before=""):
    """Fail, fix, start by the very same line; and at the end, purge. Gives what each said."""
    theirs = files_of(owner.project)
    assert "Memory access fault" in owner.types(before + start, code=None)
    said = owner.fixes(f"--link {fix}", before=before)
    assert "rdna1fix" not in owner.last_line and RESULT in owner.types(before + owner.last_line)
    output = owner.types(before + start)
    assert RESULT in output
    yield said, output
    owner.types("rdna1fix rollback --purge --yes")
    assert files_of(owner.project) == theirs
    assert not list(Path(owner.env["HOME"]).rglob("rdna1fix"))


def test_a_yolo_training(owner):
    main = "def main():\n" + "".join(f"    {line}\n" for line in CONVOLVE.splitlines())
    index.add_wheel(
        owner.pypi,
        "ultralytics",
        "8.1",
        {"ultralytics/__init__.py": main},
        ["torch"],
        script="yolo = ultralytics:main",
    )
    owner.old_venv("venv", "ultralytics")
    owner.offer_native(FP16_ATTENTION)
    active = ". venv/bin/activate; "
    for said, output in journey(owner, "yolo train", "-- yolo train epochs=1", active):
        assert "fp16 attention is wrong" in " ".join(said.split())
        assert f"{RESULT} train epochs=1 amp=False" in said and "amp=False" in output
        assert RESULT in owner.types("rdna1fix run -- venv/bin/yolo")

        diagnosed = owner.types(f"{active}rdna1fix diagnose")
        assert "This is fixed" in diagnosed and "rdna1fix fix" not in diagnosed
        as_the_shell_reads_it = " ".join(diagnosed.replace("\\\n", "").split())
        assert "&& yolo train epochs=1" in as_the_shell_reads_it
        assert "This is fixed" in owner.types(f"{active}cd /; rdna1fix diagnose")
        assert "No profile" in owner.types("cd /; rdna1fix run -- true", code=3)


def test_comfyui(owner):
    stacks.write(owner.project, {"main.py": CONVOLVE, "comfy/x.py": ""})
    owner.old_venv(".venv")
    owner.offer_native()
    for said, output in journey(owner, ".venv/bin/python main.py", "--app ."):
        assert "--force-fp32" not in output
        sentences = " ".join(said.split())
        assert "fp16 works" in sentences and "fp16 was not tested" not in sentences
        assert "ComfyUI was not started" in " ".join(said.split()) and "Fixed" not in said


def test_a_case_that_is_right_once_and_then_wrong_fails_the_route(owner):
    """An app gets the smoke test twice. `unique` comes after matmul in the first one."""
    stacks.write(owner.project, {"main.py": CONVOLVE, "comfy/x.py": ""})
    owner.old_venv(".venv")
    last_case = dict(op="unique", do="slow", seconds=0, leaves="tested")
    owner.offer_native(last_case, dict(op="matmul", do="wrong", after="tested"))
    said = owner.fixes("--route=native-build --app .", code=1)
    assert "The test passed once, but then it is wrong in matmul." in " ".join(said.split())


def test_an_app_that_lacks_its_requirements_is_not_fixed(owner):
    files = {"main.py": f"import kornia\n{CONVOLVE}", "comfy/x.py": ""}
    stacks.write(owner.project, files | {"requirements.txt": "torch\nkornia>=0.7  # for masks\n"})
    index.add_wheel(owner.wheels, "kornia", "0.8", {"kornia.py": ""}, ["torch"])
    owner.old_venv(".venv")
    owner.offer_native(FP16_ATTENTION)
    said = owner.fixes("--link --app . --for=60", code=1)
    assert "lacks kornia" in said and "Fixed" not in said
    install = owner.last_line
    assert "app-incomplete" in owner.types("rdna1fix diagnose --app . --json", code=1)

    assert "Successfully installed kornia-0.8\n" in owner.types(owner.from_our_index + install)
    assert "Fixed" in owner.fixes("--app . --for=60")
    assert f"{RESULT} --force-fp32" in owner.types(".venv/bin/python main.py")


def test_a_web_ui(owner):
    launcher = f"""#!/bin/bash
. ./webui-user.sh
case "Navi 10" in *"Navi 1"*) export {OVERRIDE}=10.3.0 ;; esac
[ -n "$VIRTUAL_ENV" ] || . "${{venv_dir:-venv}}/bin/activate"
python launch.py $COMMANDLINE_ARGS
"""
    settings = 'export COMMANDLINE_ARGS="--medvram"'
    stacks.write(
        owner.project, {"webui.sh": launcher, "webui-user.sh": settings, "launch.py": CONVOLVE}
    )
    (owner.project / "webui.sh").chmod(0o755)
    owner.old_venv()
    owner.offer_native(FP16_ATTENTION)
    del owner.env[OVERRIDE]
    assert "webui.sh:3" in owner.types("rdna1fix diagnose --app . --json", code=1)
    for said, output in journey(owner, "./webui.sh", "--app ."):
        assert "+export TORCH_COMMAND=" in said
        assert f"{RESULT} --medvram --no-half" in output
        assert "This is fixed" in owner.types("rdna1fix diagnose --app .")
        once = (owner.project / "webui-user.sh").read_text()
        assert "saved-profile" in owner.fixes("--app . --json")
        assert (owner.project / "webui-user.sh").read_text() == once


def test_a_uv_project(owner):
    """uv keeps its own PyTorch beside ours, and deletes the link only with the whole venv."""
    about = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["torch==2.5.1"]\n'
    about += 'requires-python = "=={}.{}.*"\n'.format(*sys.version_info)
    stacks.write(owner.project, {"pyproject.toml": about, "train.py": CONVOLVE})
    fault = "raise SystemExit('Memory access fault by GPU node-1')"
    index.add_wheel(owner.wheels, "torch", "2.5.1", {"torch/__init__.py": fault})
    index.add_wheel(owner.wheels, "kornia", "0.8", {"kornia.py": ""}, ["torch"])
    owner.offer_native()
    (owner.bin / "uv").symlink_to(Path(sys.executable).with_name("uv"))
    assert "Memory access fault" in owner.types("uv run train.py", code=1)

    owner.fixes("--link -- uv run train.py")
    assert owner.last_line.endswith("&& uv run train.py")
    assert RESULT in owner.types("uv add kornia && uv sync --exact && uv run train.py")
    owner.types("uv run python -c 'import kornia'")

    owner.types("rm -r .venv && uv sync")
    assert "link-lost" in owner.types("rdna1fix diagnose --app . --json", code=1)
    assert "Its link is lost" in " ".join(owner.types("rdna1fix status").split())
    assert "saved-profile" in owner.fixes("--link --json --project .")
    assert RESULT in owner.types("uv run train.py")


def test_a_notebook_in_a_conda_environment(owner, tmp_path):
    """With the real conda environment, Jupyter and kernel. The first cell sets the override."""
    cells = [f"%env {OVERRIDE}=10.3.0", CONVOLVE]
    cells = [
        dict(cell_type="code", id=f"c{n}", source=one, metadata={}, outputs=[], execution_count=0)
        for n, one in enumerate(cells)
    ]
    notebook = dict(cells=cells, metadata={}, nbformat=4, nbformat_minor=5)
    stacks.write(owner.project, {"a.ipynb": json.dumps(notebook)})
    python = conda.with_jupyter(tmp_path / "env")
    posing.pose_in(python.parents[1], [FAULT])
    owner.offer_native()
    del owner.env[OVERRIDE]
    run = f"{need_program('micromamba')} run -p {tmp_path}/env "
    start = "jupyter execute --output=done a.ipynb"
    assert "a.ipynb" in owner.types(f"{run}rdna1fix diagnose --app . --json", code=1)
    assert "Kernel died" in owner.types(run + start, code=1)

    assert "Fixed" in owner.fixes(f"--link -- {start}", before=run)
    owner.types(f"rm done.ipynb; {run}{start}")
    assert RESULT in (owner.project / "done.ipynb").read_text()


def test_a_uv_project_with_a_container_and_no_link(owner):
    about = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["torch==2.5.1"]\n'
    about += 'requires-python = "=={}.{}.*"\n'.format(*sys.version_info)
    compose = f"services:\n  app:\n    image: mine\n    environment: [{OVERRIDE}=10.3.0]\n"
    script = f"import os\nos.environ['{OVERRIDE}'] = '10.3.0'\n{CONVOLVE}"
    stacks.write(
        owner.project, {"pyproject.toml": about, "compose.yaml": compose, "train.py": script}
    )
    owner.old_venv(".venv")
    owner.offer_native()
    (owner.bin / "uv").symlink_to(Path(sys.executable).with_name("uv"))
    theirs = files_of(owner.project)
    said = owner.fixes("-- uv run train.py")
    assert RESULT in owner.types(owner.last_line) and files_of(owner.project) == theirs
    lines = said[said.index("    [tool.uv]") : said.index("\n\nThis prints")]
    regroup = "chgrp 987 /dev/kfd; chgrp 44 /dev/dri/render*; "
    assert "--group-add 44 --group-add 987" in owner.types(f"{regroup}rdna1fix env --format docker")
    owner.types(f"{regroup}rdna1fix env --format compose")
    service = "".join(f"    {line}\n" for line in ["image: mine", *owner.stdout.splitlines()])

    about = about.replace('["torch==2.5.1"]', '["torch==2.5.1", "mirrored>=2", "elsewhere"]')
    index.add_wheel(owner.wheels, "mirrored", "1")
    index.add_wheel(owner.pypi, "mirrored", "2")
    index.add_wheel(owner.pypi, "elsewhere", "1")
    stacks.write(
        owner.project,
        {"pyproject.toml": about + lines, "compose.yaml": f"services:\n  app:\n{service}"},
    )
    owner.env["UV_PROJECT_ENVIRONMENT"] = "synced"
    with index.serving(owner.pypi) as pypi:
        owner.types(f"UV_DEFAULT_INDEX={pypi} uv sync")
    assert list(owner.project.glob("synced/lib/*/site-packages/amd_torch_device_gfx1010-*"))

    read = subprocess.check_output(
        [need_program("docker-compose"), "config"], cwd=owner.project, env=owner.env, text=True
    )
    assert f"{OVERRIDE}: 10.1.0" in read and "'987'" in read and "/dev/kfd" in read
    report = json.loads(owner.types("rdna1fix diagnose --app . --json --log /dev/null"))
    assert report["gpus"][0]["effective_gfx"] == "gfx1010"


def test_ollama(owner, home, no_ollama):
    """systemd and ollama are doubles here, and real in tests/vm/test_ollama.py."""
    owner.env |= no_ollama
    units = home / ".config/systemd/user"
    stacks.write(units, {"ollama.service": f"[Service]\nEnvironment={OVERRIDE}=10.3.0\n"})
    took = 'library=Vulkan name=Vulkan0 description=\\"AMD Radeon RX 5700 XT (RADV NAVI10)\\"'
    owner.program(
        "systemctl",
        f"""case "$*" in *restart*)
        grep -qs '^UnsetEnvironment={OVERRIDE} OLLAMA_LLM_LIBRARY' {units}/ollama.service.d/* &&
        took="{took}" || took=library=cpu
        echo 'msg="inference compute"' "$took" >~/log; esac""",
    )
    owner.env["XDG_DATA_DIRS"] = str(
        stacks.write(home / "share", {"vulkan/icd.d/radeon_icd.x86_64.json": ""})
    )
    owner.program("journalctl", 'case "$*" in *ollama*) cat ~/log; esac')
    owner.program("ollama", "grep -q Vulkan ~/log && echo Hello")
    owner.types("systemctl restart ollama; ollama run llama3", code=1)
    theirs = files_of(units)
    assert "  rdna1fix fix --route vulkan\n" in owner.types(
        f"env -u {OVERRIDE} rdna1fix diagnose", code=1
    )
    assert "ollama took the card" in owner.types("rdna1fix fix --yes -- ollama run llama3")
    assert owner.types(owner.last_line) == "Hello\n"
    assert "fix --route" not in owner.types(f"env -u {OVERRIDE} rdna1fix diagnose")
    owner.types("rdna1fix rollback --yes")
    assert files_of(units) == theirs and os.listdir(units) == ["ollama.service"]

"""The real apps, from checkouts that variables name. None of them is given a network."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.diagnosis.helpers import OVERRIDE
from tests.fix.test_jobs import FP16_ATTENTION
from tests.lab import stacks

pytestmark = pytest.mark.once

#: The app has only loopback, and it ends when the shell ends.
OFFLINE = "unshare --net --pid --fork --mount-proc sh -c 'ip link set lo up; eval \"$0\"' "
#: As a sitecustomize: say what has arrived where the app first imports torch, and end it there.
TRAP = """import json, os, sys
def trap(event, arguments):
    path = getattr(arguments[0], "co_filename", "") if event == "exec" else ""
    if path.endswith("/torch/__init__.py") and not os.path.exists(os.environ["ARRIVED"]):
        with open(os.environ["ARRIVED"], "w") as file:
            seen = dict(prefix=sys.prefix, argv=sys.argv, env=dict(os.environ), torch=path)
            json.dump(seen, file)
        os._exit(1)
sys.addaudithook(trap)
"""


def named(variable):
    return Path(os.environ.get(variable) or pytest.skip(f"set {variable}; see docs/developing.md"))


def check_out(owner, variable):
    shutil.copytree(named(variable), owner.project, symlinks=True, dirs_exist_ok=True)


def changed(owner):
    return subprocess.check_output(["git", "diff", "--name-only"], cwd=owner.project, text=True)


def offline(owner, line, code=0):
    owner.env["LINE"] = line
    return owner.types(f'{OFFLINE} "$LINE"', code)


def arrives(owner, line):
    trap = stacks.write(owner.project.parent / "trap", {"sitecustomize.py": TRAP})
    (arrived := trap / "arrived").unlink(missing_ok=True)
    said = offline(owner, f"export PYTHONPATH={trap} ARRIVED={arrived}; {line}; true")
    assert arrived.exists(), said
    return json.loads(arrived.read_text())


@pytest.mark.parametrize(
    ("variable", "flag"),
    [
        ("RDNA1FIX_A1111", "--no-half"),
        ("RDNA1FIX_FORGE", "--all-in-fp32"),
        ("RDNA1FIX_SDNEXT", "--no-half"),
    ],
)
def test_a_web_uis_launcher(owner, variable, flag):
    owner.project = owner.project.rename(owner.project.with_name("webui"))
    check_out(owner, variable)
    del owner.env[OVERRIDE]
    site = stacks.site_packages(old := owner.old_venv())
    for name in ("torch", "torchvision"):  # or the launcher would install them
        stacks.write(site, {f"{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: 1\n"})
    owner.offer_native(FP16_ATTENTION)

    as_it_was = (
        "./webui.sh -f --use-rocm" if "SDNEXT" in variable else "TORCH_COMMAND=x ./webui.sh -f"
    )
    before = arrives(owner, as_it_was)
    assert (before["prefix"], before["env"][OVERRIDE]) == (str(old.parents[1]), "10.3.0")
    owner.types("rdna1fix diagnose --app . --json", code=1)
    assert json.loads(owner.stdout)["gpus"][0]["effective_gfx"] == "gfx1030"

    owner.fixes("--link --app .")
    assert changed(owner) in ("", "webui-user.sh\n")
    after = arrives(owner, f"{owner.last_line} -f")  # -f lets root start it
    assert after["prefix"] == before["prefix"] and "/rdna1fix/torch/" in after["torch"]
    assert OVERRIDE not in after["env"] and after["env"]["AMDGCN_USE_BUFFER_OPS"] == "0"
    assert after["env"]["COMMANDLINE_ARGS"].split() == [flag]
    assert after["env"]["TORCH_COMMAND"].endswith("torch torchvision")
    assert any(f'"{flag}"' in path.read_text() for path in owner.project.glob("*/*args.py"))

    owner.types("rdna1fix rollback --yes")
    assert (
        changed(owner) == ""
        and ("SDNEXT" in variable) != (owner.project / "webui-user.sh").exists()
    )


@pytest.fixture
def real_venv(owner):
    """The project's venv has the real apps' packages, through a file that names their folder."""
    venv = named("RDNA1FIX_APPS_VENV")
    python, site = (
        stacks.make_venv(owner.project / "venv", None),
        stacks.site_packages(venv / "bin/python"),
    )
    stacks.write(stacks.site_packages(python), {"apps.pth": str(site)})
    yolo = f"#!/bin/sh\n'''exec' '{python}' \"$0\" \"$@\"\n' '''\n"
    yolo += "from ultralytics.cfg import entrypoint; entrypoint()"
    stacks.write(python.parent, {"yolo": yolo})
    (python.parent / "yolo").chmod(0o755)
    owner.offer_native(FP16_ATTENTION, real=site / "torch")


WORKFLOW = {
    "1": dict(class_type="EmptyImage", inputs=dict(width=64, height=64, batch_size=1, color=255)),
    "2": dict(class_type="ImageBlur", inputs=dict(image=["1", 0], blur_radius=2, sigma=1.0)),
    "3": dict(class_type="SaveImage", inputs=dict(images=["2", 0], filename_prefix="done")),
}


def test_comfyui(owner, real_venv):
    check_out(owner, "RDNA1FIX_COMFYUI")
    owner.fixes("--link --app .")
    line = owner.last_line
    arrived = arrives(owner, line)
    assert arrived["argv"] == ["main.py", "--force-fp32"] and OVERRIDE not in arrived["env"]

    (owner.project / "job.json").write_text(json.dumps({"prompt": WORKFLOW}))
    said = offline(
        owner,
        f"""({line} --cpu) & app=$!
        while kill -0 $app && ! curl -sf -d @job.json 127.0.0.1:8188/prompt; do sleep 1; done
        while kill -0 $app && ! ls output/done*; do sleep 1; done 2>/dev/null
        sleep 2""",
    )
    assert "Prompt executed" in said and "Forcing FP32" in said and "2.15.0+rocm10.2.0" in said
    assert list(owner.project.glob("output/done*.png"))


DATA = """import cv2, numpy, os
for n in range(4):
    for kind in ("images", "labels"):
        os.makedirs(f"set/{kind}", exist_ok=True)
    cv2.imwrite(f"set/images/{n}.png", numpy.random.randint(0, 255, (64, 64, 3), "uint8"))
    open(f"set/labels/{n}.txt", "w").write("0 0.5 0.5 0.4 0.4")
open("set.yaml", "w").write(f"path: {os.getcwd()}/set\\ntrain: images\\nval: images\\nnames: [x]")
"""


def test_ultralytics(owner, real_venv):
    subprocess.run([owner.project / "venv/bin/python", "-c", DATA], cwd=owner.project, check=True)
    owner.env["YOLO_OFFLINE"] = "True"
    train = "yolo train model=yolo11n.yaml data=set.yaml epochs=1 imgsz=64 device=cpu plots=False"
    said = owner.fixes(f"--link -- venv/bin/{train}")
    assert "torch-2.15.0+rocm10.2.0" in said and "amp=False" in said
    line = owner.last_line
    assert "1 epochs completed" in offline(owner, line)
    arrived = arrives(owner, line)
    assert arrived["argv"][-1] == "amp=False" and OVERRIDE not in arrived["env"]

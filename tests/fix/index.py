"""A package index on loopback, and made-up wheels to put in it."""

import contextlib
import functools
import http.server
import json
import threading
import zipfile
from pathlib import Path

from tests.lab import posing, stacks


def add_wheel(index, name, version, files=None, requires=(), extras=(), script=None):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
    metadata += [f"Provides-Extra: {extra}" for extra in extras]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    files = dict(files or {}) | {
        f"{stem}.dist-info/METADATA": "\n".join(metadata) + "\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if script:
        files[f"{stem}.dist-info/entry_points.txt"] = f"[console_scripts]\n{script}\n"
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{path},,\n" for path in files)
    (index / name).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(index / name / f"{stem}-py3-none-any.whl", "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)


_TORCH = """import sys as _sys

_sys.path.append({folder!r})
__path__.append({real!r})
__file__ = {real!r} + "/__init__.py"
exec(__import__("importlib.machinery").machinery.SourceFileLoader("torch", __file__).get_code(None))
__import__("pose_of_wheel").dress(_sys.modules["torch"])
"""


def _posing_files(version, faults, real=None):
    """A package that becomes the real CPU PyTorch when it is imported, posing as this build."""
    real, (release, _, rocm) = real or posing.real_torch(), version.partition("+rocm")
    return {
        "torch/__init__.py": _TORCH.format(real=str(real), folder=str(real.parent)),
        "torch/version.py": posing.version_text(rocm, release),
        "torch/lib/libhsa-runtime64.so": stacks.library(),
        "torch/lib/libMIOpen.so": stacks.library(),
        "pose_of_wheel.py": Path(posing.__file__).with_name("pose.py").read_text(),
        f"torch-{version}.data/data/pose.json": json.dumps(
            dict(faults=list(faults), gpus=[posing.RX5600XT])
        ),
    }


def add_native(index, faults=(), older=False, real=None, torch="2.15", requires=()):
    """AMD's newest wheels, or those from before the queue-size bug."""
    torch, vision, rocm = (
        ("2.11", "0.26", "7.13.0a20260515") if older else (torch, "0.30", "10.2.0")
    )
    version, extra = f"{torch}.0+rocm{rocm}", ["device-gfx1010"]
    device = [f'amd-torch-device-gfx1010=={version}; extra == "device-gfx1010"', *requires]
    add_wheel(index, "torch", version, _posing_files(version, faults, real), device, extra)
    add_wheel(index, "amd-torch-device-gfx1010", version)
    module = {} if real else {"torchvision/__init__.py": ""}  # or the one beside `real` is taken
    add_wheel(index, "torchvision", f"{vision}.0+rocm{rocm}", module, ["torch"], extra)
    add_wheel(index, "torchaudio", f"2.11.0+rocm{rocm}")


def add_rocm_52(index, faults=()):
    version = "1.13.1+rocm5.2"
    files = _posing_files(version, faults)
    files["torch/lib/libamdhip64.so"] = stacks.library(exec_stack=True)
    add_wheel(index, "torch", version, files)
    add_wheel(index, "torchvision", "0.14.1+rocm5.2")
    add_wheel(index, "torchaudio", "0.13.1+rocm5.2")
    add_wheel(index, "numpy", "1.26.4")
    add_wheel(index, "numpy", "2.3.0")


class _LikeAmds(http.server.SimpleHTTPRequestHandler):
    """It answers 403 for what it lacks."""

    def send_error(self, code, *arguments):
        super().send_error(403 if code == 404 else code)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(folder: Path):
    """Yield the folder's address."""
    folder.mkdir(exist_ok=True)
    handler = functools.partial(_LikeAmds, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()

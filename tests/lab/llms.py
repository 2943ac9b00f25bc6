"""Real LLM parts: Debian sid's llama.cpp on Mesa's software Vulkan, ollama, and a small model."""

import contextlib
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

from rdna1fix.llm.server import free_port
from tests.lab import conda, rocm
from tests.lab.parts import CACHE, cached, need_root

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PACKAGES = "llama.cpp-tools,libggml0-backend-vulkan,mesa-vulkan-drivers"
_DRIVER = "usr/lib/x86_64-linux-gnu/libvulkan_lvp.so"


def llama_root():
    return rocm.root("sid", _PACKAGES, "llama")


def install_llama_cpp(owner, as_the_card=True):
    """Put llama.cpp on the owner's PATH. The driver poses as the card by its name alone."""
    need_root()
    root, driver, models = llama_root(), owner.bin / "driver.so", CACHE / "llms"
    real = (root / _DRIVER).read_bytes()
    driver.write_bytes(real.replace(b"llvmpipe (", b"AMD NAVI10") if as_the_card else real)
    (models / "shaders").mkdir(parents=True, exist_ok=True)
    inside = (
        f"mount --bind . {root}/mnt; mount --bind {driver} {root}/{_DRIVER}; "
        f"mkdir -p {root}{models}; mount --bind {models} {root}{models}; "
        f'mount --rbind /proc {root}/proc; exec chroot {root} env -C /mnt "$0" "$@"'
    )
    for name in ("llama-server", "llama-cli", "llama-bench"):
        start = f"exec unshare --mount sh -ec {shlex.quote(inside)} /usr/bin/{name}"
        owner.program(name, f'unset LD_PRELOAD; {start} "$@"')
    owner.env |= {
        "VK_DRIVER_FILES": f"/{next(root.glob('usr/share/vulkan/icd.d/lvp*')).relative_to(root)}",
        "GGML_VK_VISIBLE_DEVICES": "0",  # or it passes over a driver that runs on the CPU
        "GGML_VK_DISABLE_COOPMAT": "1",  # RDNA1 has no matrix cores, and to emulate them is slow
        "MESA_SHADER_CACHE_DIR": str(models / "shaders"),
    }
    del owner.env["OMP_NUM_THREADS"]


@contextlib.contextmanager
def ollama_server(models):
    """Run the real ollama on a port of its own. Yields the variables by which clients find it."""
    port = free_port()
    with tempfile.TemporaryDirectory() as home, open(f"{home}/log", "w") as log:
        env = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": str(models)}
        argv = [conda.ollama() / "bin/ollama", "serve"]
        own = env | {"HOME": home, "OLLAMA_NO_CLOUD": "1"}
        with subprocess.Popen(argv, env=own, stdout=log, stderr=log) as server:
            try:
                while "inference compute" not in Path(log.name).read_text():
                    assert server.poll() is None, Path(log.name).read_text()
                    time.sleep(0.1)
                yield env
            finally:
                server.terminate()


def ollama_models():
    """A folder for OLLAMA_MODELS, in which the model is called `smol`."""

    def make(folder):
        from huggingface_hub import snapshot_download

        with tempfile.TemporaryDirectory() as source, ollama_server(folder) as env:
            files = ["*config.json", "*token*.json", "model.safetensors"]
            snapshot_download(MODEL, allow_patterns=files, local_dir=source)
            Path(source, "Modelfile").write_text("FROM .\n")
            create = [conda.ollama() / "bin/ollama", "create", "smol"]
            subprocess.run(create, cwd=source, env=env | {"HOME": source}, check=True)

    return cached(CACHE / "llms/ollama/models", make)


def gguf(quantisation):
    """The model's file. ollama converts it, and llama.cpp quantises it."""

    def make(folder):
        folder.mkdir()
        root = llama_root()
        blobs = sorted((ollama_models() / "blobs").iterdir(), key=lambda one: one.stat().st_size)
        converted = next(one for one in reversed(blobs) if one.read_bytes()[:4] == b"GGUF")
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            Path(scratch, "f16.gguf").write_bytes(converted.read_bytes())
            quantise = ["llama-quantize", "f16.gguf", "model.gguf", quantisation]
            inside = ["chroot", root, "env", "-C", Path(scratch).name]
            subprocess.run([*inside, *quantise], check=True, capture_output=True)
            Path(scratch, "model.gguf").rename(folder / f"smol-{quantisation}.gguf")

    return cached(CACHE / "llms" / quantisation, make) / f"smol-{quantisation}.gguf"

"""Loaded into a venv made by posing.py: dresses the real PyTorch up, and breaks it as told."""

import ctypes
import importlib.machinery
import json
import os
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

VENV = Path(__file__).resolve().parents[3]
SETTINGS = json.loads((VENV / "pose.json").read_text())


def record(**entry):
    with open(VENV / "record.jsonl", "a") as file:
        file.write(json.dumps(dict(entry, pid=os.getpid())) + "\n")


def holds(variables):
    """By the C library's variables, which are those that ROCm reads."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    return all(getenv(n.encode()) == (v and v.encode()) for n, v in variables.items())


def applies(fault, torch, tensor):
    return (
        tensor.dtype != torch.float64  # the reference is never touched
        and tensor.shape[-1] > fault.get("above", 0)
        and str(tensor.dtype).endswith(fault.get("dtype", ""))
        and tensor.requires_grad == fault.get("training", tensor.requires_grad)
        and torch.backends.cudnn.enabled == fault.get("miopen", torch.backends.cudnn.enabled)
        and holds(fault.get("when", {}))
        and not ("unless" in fault and holds(fault["unless"]))
        and (VENV / fault.get("after", "")).exists()
    )


def act(fault):
    """Whatever a fault does before there is a result."""
    kind = fault["do"]
    if "leaves" in fault:
        (VENV / fault["leaves"]).touch()
    if "say" in fault:
        os.write(2, fault["say"].encode() + b"\n")
    if kind == "raise":
        raise RuntimeError(fault.get("say", "miopenStatusUnknownError"))
    if kind == "slow":
        time.sleep(fault.get("seconds", 0.01))
    if kind == "abort":
        os.abort()
    if kind == "segfault":
        ctypes.string_at(0)
    if kind == "deaf":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if (child := os.fork()) != 0:
            record(event="child", child=child)
    if kind in ("spin", "deaf"):
        record(event="spin")
        while True:
            pass


def broken(function, fault, torch):
    def call(*arguments, **options):
        if not applies(fault, torch, arguments[0]):
            return function(*arguments, **options)
        act(fault)
        result = function(*arguments, **options)
        if fault["do"] in ("wrong", "nan"):
            result = result.clone()
            result.data[(-1,) * result.ndim] += 0.5 if fault["do"] == "wrong" else float("nan")
        return result

    return call


def visible_gpus():
    gpus = SETTINGS["gpus"]
    for name in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        if name in os.environ:
            numbers = [int(word) for word in os.environ[name].split(",") if word.isdecimal()]
            gpus = [gpus[number] for number in numbers if number < len(gpus)]
    return gpus


def properties(gpu):
    found = SimpleNamespace(name=gpu["name"])
    override = os.environ.get("HSA_OVERRIDE_GFX_VERSION")
    if "gfx" in gpu:
        found.gcnArchName = "gfx" + override.replace(".", "") if override else gpu["gfx"]
    if "bus" in gpu:
        found.pci_domain_id, found.pci_bus_id, found.pci_device_id = 0, gpu["bus"], 0
    return found


def dress(torch):
    gpus, real_to = visible_gpus(), torch.Tensor.to

    def to(tensor, *arguments, **options):
        if arguments and str(arguments[0]).startswith("cuda"):
            return tensor.clone()
        return real_to(tensor, *arguments, **options)

    def set_device(index):
        miopen = torch.backends.cudnn.enabled
        record(event="open", gpu=gpus[index]["name"], miopen=miopen, env=dict(os.environ))

    torch.Tensor.to = to
    torch.cuda.is_available = lambda: bool(gpus)
    torch.cuda.device_count = lambda: len(gpus)
    torch.cuda.get_device_properties = lambda index: properties(gpus[index])
    torch.cuda.mem_get_info = lambda index: (gpus[index].get("free", 300 << 20), 6 << 30)
    torch.cuda.set_device = set_device
    torch.cuda.synchronize = lambda: None
    torch.optim.Optimizer._accelerator_graph_capture_health_check = lambda self: None
    for fault in SETTINGS["faults"]:
        owners = (torch.nn.functional, torch, torch.Tensor)
        owner = next(owner for owner in owners if hasattr(owner, fault["op"]))
        setattr(owner, fault["op"], broken(getattr(owner, fault["op"]), fault, torch))


class AfterImport:
    def find_spec(self, name, path=None, target=None):
        if name != "torch":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name)
        if not Path(spec.origin).parent.resolve().is_relative_to(VENV):  # one is laid over it
            return None
        execute = spec.loader.exec_module

        def exec_module(module):
            execute(module)
            dress(module)

        spec.loader.exec_module = exec_module
        return spec


if __name__ == "pose":
    sys.meta_path.insert(0, AfterImport())

"""The operators that PyTorch has for a GPU only. They are called here by their schemas."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

torch = pytest.importorskip("torch")

import torchgen  # noqa: E402

from rdna1fix.check.inside import detours, operators, roles, twins  # noqa: E402
from tests.check.in_process import verdict  # noqa: E402

pytestmark = pytest.mark.real

aten, F, R = torch.ops.aten, torch.nn.functional, torch.randn


def gpu_only():
    """By PyTorch's own list of its kernels, which a build for the CPU has too."""
    path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    for entry in yaml.load(path.read_text(), yaml.CSafeLoader):
        keys = {key.strip() for keys in entry.get("dispatch", ()) for key in keys.split(",")}
        runs_on_cpu = "CPU" in keys or any(key.startswith("Composite") for key in keys)
        if "CUDA" in keys and not runs_on_cpu:
            yield operators.by_label("aten." + entry["func"].partition("(")[0])


GPU_ONLY = [operator for operator in gpu_only() if not roles.is_idle(operator)]
MIOPENS = [operator for operator in GPU_ONLY if operator.name().startswith("aten::miopen_")]


def test_each_has_a_way_to_compare_it_or_a_written_reason():
    assert len(GPU_ONLY) > 70
    assert [
        one.name() for one in GPU_ONLY if not (twins.twin_of(one) or roles.why_never(one))
    ] == []


def test_each_of_miopens_is_compared_and_has_a_detour():
    assert len(MIOPENS) >= 11
    for operator in MIOPENS:
        assert twins.twin_of(operator) and not roles.why_never(operator)
        assert detours.choices(operator, {}, "cuda")[0] == "vendor-off"


DETOURED = """
import sys, torch
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from rdna1fix.check.inside import detours

detours.apply("cpu " + " ".join(f"{name}=vendor-off" for name in sys.argv[1:]))
x, w, b, one, two = torch.randn(2, 4, 8, 8), torch.randn(4, 4, 3, 3), torch.randn(4), [1, 1], [2, 2]
for got, right in [
    (torch.miopen_convolution(x, w, b, one, two, one, 1, False, False), F.conv2d(x, w, b, 2, 1)),
    (torch.miopen_depthwise_convolution(x, w[:, :1], b, one, one, one, 4, False, False), F.conv2d(x, w[:, :1], b, 1, 1, 1, 4)),
    (torch.miopen_convolution_transpose(x, w, b, one, one, two, one, 1, False, False), F.conv_transpose2d(x, w, b, 2, 1, 1)),
    (torch.miopen_convolution_relu(x, w, b, two, one, one, 1), F.conv2d(x, w, b, 2, 1).relu()),
    (torch.miopen_convolution_add_relu(x, w, x, 2, b, one, one, one, 1), (F.conv2d(x, w, b, 1, 1) + 2 * x).relu()),
]:
    torch.testing.assert_close(got, right, atol=1e-4, rtol=1e-4)

class Look(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        print(operator, torch.backends.mkldnn.enabled)
        return operator(*args, **kwargs or {})

lstm, lengths = torch.nn.LSTM(8, 8), torch.tensor([8, 8, 8, 8])
with Look():
    F.batch_norm(x, b, b.abs()), lstm(x[0]), x.sin()
    F.ctc_loss(x[0].transpose(0, 1), torch.ones(4, 2).int(), lengths, lengths // 4)
"""


def test_miopens_detours_work():
    """The CPU's library stands for MIOpen: PyTorch asks its switch in the same operators."""
    argv = [sys.executable, "-c", DETOURED, *map(operators.label, MIOPENS)]
    said = subprocess.check_output(argv, text=True).splitlines()
    vendor_is_off = {line.split(".")[1] for line in said if line.endswith("False")}
    assert {"native_batch_norm", "sigmoid_", "_ctc_loss"} <= vendor_is_off
    assert "aten.sin.default True" in said


def _ctc():
    raw, targets = R(12, 2, 5, requires_grad=True), torch.tensor([1, 2, 3, 4, 2], dtype=torch.int32)
    loss = F.ctc_loss(raw.log_softmax(-1), targets, [12, 12], [3, 2], reduction="none")
    args = (raw.detach().log_softmax(-1), targets, [12, 12], [3, 2], 0, True, False)
    return (
        aten.miopen_ctc_loss.default,
        args,
        (loss.detach(), *torch.autograd.grad(loss.sum(), raw)),
    )


def _gradients(function, *inputs):
    leaves = [one.clone().requires_grad_() for one in inputs]
    upstream = torch.randn_like(out := function(*leaves))
    return upstream, torch.autograd.grad(out, leaves, upstream)


def _rms_norm():
    x, weight = R(3, 4, 6), R(6)
    up, result = _gradients(lambda x, w: F.rms_norm(x, [6], w, 1e-5), x, weight)
    rstd = (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
    return aten._fused_rms_norm_backward.default, (up, x, [6], rstd, weight, [True, True]), result


def _grid_sampler():
    x, grid = R(2, 3, 5, 5), torch.rand(2, 4, 4, 2) * 2 - 1
    up, result = _gradients(lambda x, g: F.grid_sample(x, g, align_corners=True), x, grid)
    return aten.cudnn_grid_sampler_backward.default, (x, grid, up), result


def _log_sigmoid():
    up, result = _gradients(F.logsigmoid, x := R(9))
    return aten.log_sigmoid_backward.default, (up, x, torch.empty(0)), result


def _gru_under_autocast():
    """Its weights arrive as single columns."""
    gru, x, hx = torch.nn.GRU(4, 6).requires_grad_(False), R(5, 3, 4), R(1, 3, 6)
    weights = [one.reshape(-1, 1) for one in gru.parameters()]
    args = (x, weights, 4, hx, None, 3, 6, 1, False, 0.0, True, False, [], None)
    return aten.miopen_rnn.default, args, gru(x, hx)


@pytest.mark.parametrize(
    "make", [_ctc, _rms_norm, _grid_sampler, _log_sigmoid, _gru_under_autocast]
)
def test_a_twin_tells_right_from_wrong(make):
    torch.manual_seed(0)
    operator, args, result = make()
    assert verdict(operator, *args, result=result, is_gpu=True) == "pass"
    spoilt = (*result[:-1], result[-1] * 1.01)
    assert verdict(operator, *args, result=spoilt, is_gpu=True) == "wrong"

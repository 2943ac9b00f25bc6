"""The comparison and the twins, in this process. MIOpen's operators are known by their schemas."""

import ast
import re
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from rdna1fix.check import inside  # noqa: E402
from rdna1fix.check.inside import detours, operators, twins  # noqa: E402
from rdna1fix.check.inside.compare import compare, outputs_of  # noqa: E402

pytestmark = pytest.mark.real

aten = torch.ops.aten


def verdict(operator, *args, result=None, **kwargs):
    """Of the operator's own result, or of `result`, which stands for it."""
    arguments = operators.bind(operator, args, kwargs)
    before = operators.on_cpu(arguments)
    result = (
        operator(*args, **kwargs) if result is None else result() if callable(result) else result
    )
    outputs = operators.each_tensor(outputs_of(operator, arguments, result), torch.Tensor.detach)
    return compare(operator, before, outputs, False).status


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_honest_results_that_look_wrong():
    x = torch.randn(1 << 16, 4)
    assert verdict(aten.sum.dim_IntList, x - x.mean(0), [0]) == "unchecked"
    assert verdict(aten.gt.Scalar, torch.tensor([0.1, 1]), 0.1) == "pass"
    assert (
        verdict(aten.div.Scalar_mode, torch.arange(1.0, 99) * 0.1, 0.1, rounding_mode="floor")
        == "pass"
    )
    assert verdict(aten.masked_fill.Scalar, x, x > 0, -torch.inf) == "pass"
    twice = (torch.zeros(3), [torch.tensor([1, 1])], torch.tensor([1.0, 2]))
    assert verdict(aten.index_put.default, *twice, result=torch.tensor([0.0, 1, 0])) == "unchecked"


@pytest.mark.parametrize(
    ("indices", "status"),
    [([1, 2], "pass"), ([2, 1], "pass"), ([0, 1], "wrong"), ([9, 1], "wrong")],
)
def test_a_tie_may_fall_either_way_but_an_index_must_point_at_its_value(indices, status):
    result = (torch.tensor([5.0, 5]), torch.tensor(indices))
    assert verdict(aten.topk.default, torch.tensor([1.0, 5, 5]), 2, result=result) == status


def test_attention_is_compared_though_the_program_turned_the_cpus_back_ends_off():
    given = [torch.randn(1, 2, 9, 8) for _ in "qkv"]
    operator = aten._scaled_dot_product_flash_attention_for_cpu.default
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        assert verdict(operator, *given) == "pass"
        assert verdict(operator, *given, result=(operator(*given)[0] * 1.01, None)) == "wrong"


def test_a_result_that_fp16_cannot_tell_from_zero_proves_nothing():
    tiny = torch.full((8,), 1e-4, dtype=torch.float16)
    assert verdict(aten.mul.Tensor, tiny, tiny, result=torch.zeros_like(tiny)) == "unchecked"


def test_a_wrong_shape_or_count():
    x = torch.tensor([0.0, 2, 2, 3])
    assert verdict(aten.nonzero.default, x, result=torch.tensor([[1], [2]])) == "wrong"
    assert verdict(aten._unique2.default, x, True, False, True) == "pass"


@pytest.mark.parametrize(("off", "status"), [(1, "pass"), (1.01, "wrong")])
def test_miopens_batch_norm(off, status):
    x, weight, bias, up = (
        torch.randn(4, 3, 5, 5),
        torch.randn(3),
        torch.randn(3),
        torch.randn(4, 3, 5, 5),
    )
    running = [torch.zeros(3), torch.ones(3)]

    def forward():
        out, *saved = aten.native_batch_norm(x, weight, bias, *running, True, 0.1, 1e-5)
        running[1] *= off
        return out, *(one * 7 for one in saved)  # what it saves is its own affair

    assert (
        verdict(
            aten.miopen_batch_norm.default,
            x,
            weight,
            bias,
            *running,
            True,
            0.1,
            1e-5,
            result=forward,
        )
        == status
    )
    leaves = [one.clone().requires_grad_() for one in (x, weight, bias)]
    grads = torch.autograd.grad(
        torch.batch_norm(*leaves, None, None, True, 0, 1e-5, False), leaves, up
    )
    args = (x, up, weight, *running, torch.ones(3), torch.ones(3), 1e-5)
    assert (
        verdict(
            aten.miopen_batch_norm_backward.default,
            *args,
            result=(grads[0], grads[1] * off, grads[2]),
        )
        == status
    )


@pytest.mark.parametrize(("off", "status"), [(1, "pass"), (1.01, "wrong")])
@pytest.mark.parametrize(
    ("mode", "kind", "packed"), [(2, "LSTM", False), (3, "GRU", True), (1, "RNN", False)]
)
def test_miopens_rnn(mode, kind, packed, off, status):
    layer = getattr(torch.nn, kind)(4, 6, 2, batch_first=True, bidirectional=True)
    x, sizes = (torch.randn(8, 4), [3, 3, 2]) if packed else (torch.randn(3, 5, 4), [])
    hx, cx = torch.randn(4, 3, 6), torch.randn(4, 3, 6) if kind == "LSTM" else None
    leaves = [one.requires_grad_() for one in (x, hx, cx) if one is not None]
    given = torch.nn.utils.rnn.PackedSequence(x, torch.tensor(sizes)) if packed else x
    out, state = layer(given, hx if cx is None else (hx, cx))
    out, state = out.data if packed else out, state if kind == "LSTM" else (state, torch.empty(0))
    weights, opaque = list(layer.parameters()), torch.zeros(9, dtype=torch.uint8)
    options = (mode, 6, 2, True, 0.0, True, True, sizes, None)
    result = (out, state[0] * off, state[1], opaque, torch.randn(9))
    assert (
        verdict(aten.miopen_rnn.default, x, weights, 4, hx, cx, *options, result=result) == status
    )

    up = torch.randn_like(state[0])
    grads = list(torch.autograd.grad(state[0], [*leaves, *weights], up))
    result = (
        *grads[: len(leaves)],
        *[None] * (cx is None),
        [*grads[len(leaves) : -1], grads[-1] * off],
    )
    args = (
        x,
        weights,
        4,
        torch.randn(9),
        hx,
        cx,
        out,
        None,
        up,
        None,
        *options,
        opaque,
        [True] * 4,
    )
    assert verdict(aten.miopen_rnn_backward.default, *args, result=result) == status


def test_every_vendor_pair_that_pytorch_differentiates_has_a_twin_and_a_detour():
    names = {name[6:].partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
    paired = [
        name
        for name in names
        if re.fullmatch(r"_?(miopen|cudnn)_(rnn|batch_norm)(_backward)?", name)
    ]
    assert len(paired) == 8
    for name in paired:
        assert twins.twin_of(name)[0] and detours.choices(
            getattr(aten, name).default, {}, "cuda"
        ) == ["vendor-off"]


@pytest.mark.parametrize(
    "path", sorted(Path(inside.__file__).parent.glob("*.py")), ids=lambda path: path.name
)
def test_it_is_python_38_and_imports_nothing_of_ours(path):
    tree = ast.parse(path.read_text(), feature_version=(3, 8))
    assert not [
        node for node in ast.walk(tree) if "rdna1fix" in (getattr(node, "module", "") or "")
    ]

"""The comparison and the twins, in this process. MIOpen's operators are known by their schemas."""

import ast
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from rdna1fix.check import inside  # noqa: E402
from tests.check.in_process import judged, verdict  # noqa: E402

pytestmark = pytest.mark.real

aten = torch.ops.aten
OWN = [path.stem for path in Path(inside.__file__).parent.glob("*.py")]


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
    assert verdict(aten.eq.Tensor, torch.tensor([0.1, 1]).half(), torch.tensor(0.1)) == "pass"
    assert verdict(aten.eq.Tensor, torch.arange(5000), torch.arange(5000).half()) == "pass"


def test_only_the_places_that_pytorch_leaves_open_are_excused():
    twice = (aten.index_put.default, torch.ones(3), [torch.tensor([1, 1])], torch.tensor([5.0, 6]))
    assert verdict(*twice, result=torch.tensor([1.0, 5, 1])) == "pass"
    assert verdict(*twice, result=torch.tensor([1.0, 5, 7])) == "wrong"
    cast = (aten._to_copy.default, torch.tensor([torch.inf, 3]))
    assert verdict(*cast, dtype=torch.int32, result=torch.tensor([99, 3]).int()) == "pass"
    assert verdict(*cast, dtype=torch.int32, result=torch.tensor([99, 4]).int()) == "wrong"


@pytest.mark.parametrize("wild", [torch.inf, torch.nan, torch.finfo().max])
def test_one_wild_input_excuses_no_other_element_of_a_pointwise_operator(wild):
    x = torch.tensor([wild, 1, 2])
    assert verdict(aten.tanh.default, x, result=torch.full([3], torch.nan)) == "wrong"


@pytest.mark.parametrize("is_gpu", [False, True])
def test_an_overflow_of_float32_in_a_run_that_diverges_is_not_blamed(is_gpu):
    many = torch.full([1 << 16], 2e17)  # each square fits, but their sum does not
    assert verdict(aten.linalg_vector_norm.default, many, is_gpu=is_gpu) == "unchecked"

    images = torch.randn(8, 2, 16) * 1e30
    images[:, 0] = torch.nan
    args = (aten.native_batch_norm.default, images, None, None, None, None, True, 0.1, 1e-5)
    assert verdict(*args, is_gpu=is_gpu) != "wrong"

    negative = (aten.native_layer_norm.default, torch.tensor([1, 2, -1e30]), [3], None, None, 1e-5)
    assert verdict(*negative, is_gpu=is_gpu) != "wrong"


def test_a_mask_is_not_taken_for_a_huge_input():
    mask = torch.full([4], torch.finfo().min)
    assert verdict(aten.cat.default, [mask, mask], result=torch.ones(8)) == "wrong"


def test_what_an_output_held_before_excuses_no_fault():
    x, wrong = torch.randn(4, 4), torch.ones(4, 4)

    def unused_memory():
        return torch.tensor([1e30, torch.nan]).repeat(4, 2)

    assert verdict(aten.copy_.default, unused_memory(), x, result=wrong) == "wrong"
    assert verdict(aten.mm.out, x, x, out=unused_memory(), result=wrong) == "wrong"


def test_nan_that_spreads_further_than_on_the_cpu_is_said():
    x, weight = torch.randn(1, 1, 9), torch.randn(1, 1, 3)
    x[0, 0, 0] = torch.nan
    args = (aten.convolution.default, x, weight, None, [1], [0], [1], False, [0], 1)
    spread = args[0](*args[1:]).index_fill(2, torch.tensor([1]), torch.nan)
    assert judged(*args, result=spread).is_excused


def test_what_is_saved_for_the_backward_pass_is_compared():
    args = (
        aten.native_batch_norm.default,
        torch.randn(8, 4),
        None,
        None,
        None,
        None,
        True,
        0.1,
        1e-5,
    )
    out, mean, invstd = args[0](*args[1:])
    assert verdict(*args, result=(out, mean, invstd * 3)) == "wrong"
    args = (aten.nll_loss_forward.default, torch.randn(8, 4), torch.arange(8) % 4, None, 1, -100)
    loss, total_weight = args[0](*args[1:])
    assert verdict(*args, result=(loss, total_weight * 2)) == "wrong"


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
    not_asked_for = (x.unique(), torch.empty(0), torch.empty(0))
    assert verdict(aten.unique_dim.default, x, 0, result=not_asked_for) == "pass"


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


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("term", [torch.rand, torch.randn, torch.ones])
def test_a_long_sum_that_is_rounded_at_each_term_is_no_fault(dtype, term):
    terms, places = term(3000, 16).to(dtype), torch.arange(3000).clamp(2980) - 2980
    as_a_gpu_adds = torch.zeros(20, 16, dtype=dtype)
    for place, row in zip(places.tolist(), terms, strict=True):
        as_a_gpu_adds[place] += row
    args = (aten.index_add.default, torch.zeros(20, 16, dtype=dtype), 0, places, terms)
    assert verdict(*args, result=as_a_gpu_adds) != "wrong"
    as_a_gpu_adds[5] += as_a_gpu_adds.abs().max()  # a sum of one term has no excuse
    assert verdict(*args, result=as_a_gpu_adds) == "wrong"


def test_terms_that_cancel_wholly_are_no_fault():
    x, weight, up = torch.randn(2, 3), torch.randn(3), torch.randn(2, 3)
    _, mean, rstd = aten.native_batch_norm(x, weight, None, None, None, True, 0.1, 1e-12)
    args = (up, x, weight, None, None, mean, rstd, True, 1e-12, [True] * 3)
    assert verdict(aten.batch_norm_backward.default, *args, torch.empty(0)) == "pass"

    sure = torch.tensor([[0.0, -15.0]]).log_softmax(1)
    args = (aten._log_softmax_backward_data.default, torch.tensor([[-1.0, 0]]), sure, 1, sure.dtype)
    off_by_one_bit = args[0](*args[1:]) + torch.tensor([2.0**-23, 0])
    assert verdict(*args, result=off_by_one_bit, is_gpu=True) != "wrong"


@pytest.mark.parametrize("is_gpu", [False, True])
def test_an_overflow_of_fp16_itself_is_told_from_a_fault(is_gpu):
    x = torch.tensor([1.0, -9, 300]).half()
    inside = judged(aten.soft_margin_loss.default, x, x.abs(), is_gpu=is_gpu)
    assert (inside.status, inside.overflow) == ("unchecked", "inside")
    in_result = judged(aten.mul.Tensor, x, x, is_gpu=is_gpu)
    assert (in_result.status, in_result.overflow) == ("pass", "result")
    spoilt = aten.gelu(x).masked_fill(x > 40, torch.nan)
    assert verdict(aten.gelu.default, x, result=spoilt, is_gpu=is_gpu) == "wrong"


@pytest.mark.parametrize("fill", [-torch.inf, torch.finfo().min, -1e9, torch.nan, torch.inf])
def test_a_mask_or_a_nan_hides_no_fault_in_the_other_elements(fill):
    x = torch.randn(64)
    args = (aten.masked_fill.Scalar, x, torch.arange(64) < 9, fill)
    result = args[0](*args[1:])
    assert verdict(*args, result=result) == "pass"
    result[20] += 1
    assert verdict(*args, result=result) == "wrong"


def test_a_mask_that_is_lost_is_a_fault():
    x = torch.randn(8)
    assert verdict(aten.masked_fill.Scalar, x, x > 0, -torch.inf, result=x) == "wrong"
    assert verdict(aten.where.self, x > 0, x, torch.tensor(-torch.inf), result=x) == "wrong"


def test_what_depends_on_the_type_keeps_its_meaning_in_float64():
    x = torch.tensor([0.1, torch.inf, 2]).half()
    assert verdict(aten.nan_to_num.default, x) == "pass"
    assert verdict(aten.eq.Scalar, x, 0.1, result=torch.zeros(3, dtype=torch.bool)) == "wrong"


def test_a_fault_in_any_entry_of_a_list_is_found():
    weights = [torch.randn(5) for _ in range(4)]

    def faulty():
        aten._foreach_add_.Scalar(weights, 1.0)
        weights[2].mul_(2)

    assert verdict(aten._foreach_add_.Scalar, weights, 1.0, result=faulty) == "wrong"


@pytest.mark.parametrize(
    "path", sorted(Path(inside.__file__).parent.glob("*.py")), ids=lambda path: path.name
)
def test_it_is_python_38_and_imports_nothing_of_ours(path):
    tree = ast.parse(path.read_text(), feature_version=(3, 8))
    from_abc = {"Callable", "Iterator", "Sequence"} - {
        alias.name
        for node in tree.body
        if getattr(node, "module", "") == "typing"
        for alias in node.names
    }
    evaluated = [
        part for node in tree.body if isinstance(node, ast.Assign) for part in ast.walk(node)
    ]
    generics = {ast.unparse(part.value) for part in evaluated if isinstance(part, ast.Subscript)}
    assert not generics & {"list", "tuple", "dict", "set", *from_abc}
    allowed = {"torch", *sys.stdlib_module_names, *(f".{name}" for name in OWN)}
    assert set(imported_packages(tree)) - allowed == set()


def imported_packages(tree):
    """Yield the top name of each import. A relative import keeps its leading dots."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield "." * node.level + node.module.partition(".")[0]
        elif isinstance(node, ast.ImportFrom):
            yield from ("." * node.level + alias.name for alias in node.names)

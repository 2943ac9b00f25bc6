"""A call that is cut into pieces is judged as it would be whole, in every element."""

import random

import pytest

torch = pytest.importorskip("torch")

from rdna1fix.check.inside import operators  # noqa: E402
from rdna1fix.check.inside.inputs import KeptInputs  # noqa: E402
from rdna1fix.check.inside.pieces import ELEMENTS_IN_A_PIECE, CallPiece, split  # noqa: E402
from rdna1fix.check.inside.reference import outputs_of  # noqa: E402
from tests.check.in_process import verdict  # noqa: E402

pytestmark = pytest.mark.real

aten, R = torch.ops.aten, torch.randn
torch.manual_seed(0)
ATTENTION = aten._scaled_dot_product_flash_attention_for_cpu.default
Q, K, V = R(2, 4, 24, 4), R(2, 2, 24, 4), R(2, 2, 24, 4)
X, ONES = R(4, 8, 6, 6), [1, 1]


def convolution(x, weight, stride=1, padding=1, dilation=1, transposed=False, groups=1):
    bias = R(weight.shape[1] * groups if transposed else weight.shape[0])
    options = ([stride] * 2, [padding] * 2, [dilation] * 2, transposed, [0, 0], groups)
    return aten.convolution.default, x, weight, bias, *options


def backward_of(operator, x, weight, bias, *options):
    upstream = torch.randn_like(operator(x, weight, bias, *options))
    return aten.convolution_backward.default, upstream, x, weight, [len(bias)], *options, [True] * 3


CONVOLUTIONS = [
    convolution(R(1, 2, 61, 5), R(1, 2, 3, 3)),
    convolution(R(1, 1, 90, 9), R(2, 1, 3, 3), stride=3, padding=2, dilation=2),
    convolution(R(1, 2, 64, 4), R(1, 2, 1, 1), stride=2, padding=0),
    convolution(X, R(8, 2, 3, 3), groups=4),
    convolution(X, R(8, 6, 3, 3), stride=2, transposed=True),
    convolution(X, R(12, 8, 3, 3)),
]
CALLS = [
    *CONVOLUTIONS,
    *(backward_of(*call) for call in CONVOLUTIONS[3:]),
    (ATTENTION, Q, K, V, 0.0, True),
    (ATTENTION, Q[:1, :1], K[:1, :1], V[:1, :1], 0.0, True),
    (aten._scaled_dot_product_flash_attention_for_cpu_backward.default, -Q, Q, K, V, *ATTENTION(Q, K, V), 0.0, False),
    (aten.addmm.default, R(30), R(20, 3), R(3, 30)),
    (aten.bmm.default, R(3, 9, 2), R(3, 2, 9)),
    (aten.add.Tensor, X, R(8, 1, 1)),
    (aten.native_group_norm.default, X, R(8), R(8), 4, 8, 36, 4, 1e-5),
    (aten.native_layer_norm.default, X, [6], R(6), R(6), 1e-5),
    (aten._softmax.default, X, 1, False),
    (aten.sum.dim_IntList, X, [0, 3]),
    (aten.cat.default, [X, X[:, :3]], 1),
    (aten.embedding.default, R(30, 16), torch.tensor([[3, 7]])),
    (aten.upsample_nearest2d_backward.default, X, [6, 6], [4, 8, 3, 3]),
    (aten._foreach_add.List, [X, R(5), R(99)], [X, R(5), R(99)]),
]  # fmt: skip


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].name()[6:])
def test_a_right_call_passes_and_any_wrong_element_is_found(call):
    operator, *args = call
    arguments, result = operators.bind(operator, args, {}), operator(*args)
    outputs = outputs_of(operator, arguments, result)
    options = dict(
        result=result, is_gpu=True, piece_size=CallPiece(arguments, outputs).elements // 9
    )
    assert len(split(operator, CallPiece(arguments, outputs), options["piece_size"])) > 3
    assert verdict(operator, *args, **options) == "pass"
    for output in outputs:
        places = torch.ones_like(output).nonzero().tolist()
        for place in [places[0], places[-1], *random.Random(0).choices(places, k=6)]:
            right = output[tuple(place)].item()
            output[tuple(place)] += 1 + output.abs().max()
            assert verdict(operator, *args, **options) == "wrong", place
            output[tuple(place)] = right


def meta(*shape):
    return torch.empty(shape, device="meta")


@pytest.mark.parametrize(
    "call",
    [
        (aten.convolution.default, meta(1, 256, 512, 512), meta(256, 256, 3, 3), None, ONES, ONES, ONES, False, [0, 0], 1),
        (ATTENTION, *[meta(2, 8, 4096, 40)] * 3),
        (aten.native_group_norm.default, meta(1, 256, 512, 512), None, None, 1, 256, 512 * 512, 32, 1e-6),
        (aten.mm.default, meta(1, 2048), meta(2048, 128256)),
        (aten.embedding.default, meta(128256, 2048), meta(1, 64).long()),
    ],
    ids=lambda call: call[0].name()[6:],
)  # fmt: skip
def test_the_largest_calls_of_diffusion_and_language_models_become_small_pieces(call):
    operator, *args = call
    arguments = operators.bind(operator, args, {})
    whole = CallPiece(arguments, outputs_of(operator, arguments, operator(*args)))
    assert whole.elements > 1 << 27
    assert max(piece.elements for piece in split(operator, whole)) <= 1.1 * ELEMENTS_IN_A_PIECE


@pytest.mark.parametrize("elements", [10, 3 << 20])
def test_a_changed_input_is_noticed_with_a_copy_and_with_a_checksum(elements):
    x = torch.randn(elements)
    x[0] = torch.nan
    kept = KeptInputs(aten.gelu.default, {"self": x}, operators.on_cpu)
    assert kept.changed() == ""
    x[-1] = x[-1].nextafter(torch.tensor(99.0))
    assert kept.changed() == "self"

"""The test without PyTorch: its references against real PyTorch, and how it judges a result."""

import math
import random
import struct

import pytest

from rdna1fix.smoke import rocm_calls, rocm_reference, rocm_worker, rocm_workloads, worker

CASES = {case.name: case for case in rocm_workloads.CASES}
CONVOLUTIONS = [
    rocm_reference.ConvShape(batch=2, channels=3, filters=4, pixels=7),
    rocm_reference.ConvShape(batch=1, channels=5, filters=2, pixels=6, kernel=1),
    rocm_reference.ConvShape(batch=2, channels=2, filters=3, pixels=8, stride=2),
    rocm_reference.ConvShape(batch=1, channels=2, filters=3, pixels=9, kernel=5, stride=2),
]


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def tensors(torch, *shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def flat(*some):
    return [tensor.flatten().tolist() for tensor in some]


def assert_same(ours, theirs):
    assert [pytest.approx(values, abs=1e-9) for values in ours] == flat(*theirs)


@pytest.mark.real
@pytest.mark.parametrize("shape", CONVOLUTIONS)
def test_the_reference_convolution_equals_pytorchs(torch, shape):
    x, weights, dy = tensors(torch, shape.of_input, shape.of_weights, shape.of_output)
    y = torch.nn.functional.conv2d(x, weights, stride=shape.stride, padding=shape.padding)
    y.backward(dy)
    assert_same([rocm_reference.conv_forward(shape, *flat(x, weights))], [y])
    assert_same(rocm_reference.conv_backward(shape, *flat(x, weights, dy)), [x.grad, weights.grad])


@pytest.mark.real
def test_the_reference_batchnorm_equals_pytorchs(torch):
    shape = (2, 3, 4, 5)
    x, scale, bias, dy = tensors(torch, shape, 3, 3, shape)
    y, mean, inverse = torch.native_batch_norm(x, scale, bias, None, None, True, 0.1, 1e-5)
    y.backward(dy)
    ours = rocm_reference.batchnorm_training(shape, *flat(x, scale, bias, dy))
    assert_same(ours, [y, mean, inverse, x.grad, scale.grad, bias.grad])


@pytest.mark.real
def test_the_reference_matmul_equals_pytorchs(torch):
    a, b = tensors(torch, (3, 5), (5, 4))
    assert_same([rocm_reference.matmul(*flat(a.T, b.T), rows=3, inner=5)], [(a @ b).T])


@pytest.mark.parametrize("name", [name for name in CASES if name != "queue"])
def test_rounding_passes_and_one_wrong_element_does_not(name):
    work = CASES[name].build(random.Random(name))
    is_half = work.kind == rocm_calls.HALF
    allowed = worker.allowed_error(work.terms, half_stages=int(is_half))
    for expected in work.expected:
        expected = list(expected[:20_000])
        stored = rocm_calls.pack(expected, work.kind)
        rounded = [value for (value,) in struct.iter_unpack(work.kind, stored)]
        assert rocm_worker.compare(tuple(rounded), expected, allowed)[0] == ""

        typical = math.sqrt(sum(value * value for value in expected) / len(expected))
        step = (0.02 if is_half else 0.001) * max(typical, abs(expected[-1]))
        for wrong in (rounded[-1] + step, math.nan, math.inf):
            fault, _ = rocm_worker.compare((*rounded[:-1], wrong), expected, allowed)
            assert fault.startswith(f"1 of {len(expected)} elements wrong")

"""Define the cases of the test without PyTorch, from the lowest layer of ROCm to the highest.

To add one, write a function that returns its `RocmWork`, and give it a row in `CASES`.
"""

from __future__ import annotations

import math
import random
import struct
from collections.abc import Callable, Sequence
from ctypes import c_double, c_size_t, c_void_p
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING or __package__:
    from rdna1fix.smoke import rocm_calls as calls
    from rdna1fix.smoke import rocm_reference as reference
else:
    import rocm_calls as calls
    import rocm_reference as reference

#: The layers, from the lowest. The last two are also the names of their libraries.
RUNTIME, QUEUE, COPIES, KERNELS = "the runtime", "the queue", "copies", "kernels"
ROCBLAS, MIOPEN = "rocBLAS", "MIOpen"
LAYERS = (RUNTIME, QUEUE, COPIES, KERNELS, ROCBLAS, MIOPEN)

if TYPE_CHECKING:  # Python 3.8 cannot evaluate this
    Launch = Callable[[], None]

_BATCHNORM_SHAPE = (2, 8, 32, 32)
_BATCHNORM_CHANNELS = (1, 8, 1, 1)
_FOR_EACH_CHANNEL = 1  # miopenBNSpatial


class RocmWork(NamedTuple):
    """What the card is given, and what it must give back.

    `prepare` takes the libraries, then the card's memory for each input and for each result. It
    returns the function that starts the work.
    """

    prepare: Callable[..., Launch]
    inputs: Sequence[reference.Numbers] = ()
    expected: Sequence[reference.Numbers] = ()
    terms: int = 0  # the length of the longest sum; 0 demands an exact result
    kind: str = calls.FLOAT


def numbers(source: random.Random, *shape: int, kind: str = calls.FLOAT) -> reference.Numbers:
    """Return random numbers that the type `kind` holds exactly."""
    values = [source.gauss(0, 1) for _ in range(math.prod(shape))]
    return struct.unpack(f"{len(values)}{kind}", calls.pack(values, kind))


def queue(source: random.Random) -> RocmWork:
    """Have the kernel make a queue, and the card take one empty job from it."""

    def prepare(rocm: calls.Rocm) -> Launch:
        stream = rocm.create("hipStreamCreate")
        event = rocm.create("hipEventCreate")
        return lambda: rocm.call("hipEventRecord", event, stream)

    return RocmWork(prepare)


def copy(source: random.Random, count: int) -> RocmWork:
    """Copy `count` numbers to the card."""
    values = range(1, count + 1)

    def prepare(rocm: calls.Rocm, result: c_void_p) -> Launch:
        return partial(rocm.write, result, calls.pack(values, calls.FLOAT))

    return RocmWork(prepare, expected=[values])


def fill(source: random.Random) -> RocmWork:
    """Fill memory with one value. HIP has its own kernel for that, so no compiler is needed."""
    count = 100_003
    (value,) = numbers(source, 1)
    (bits,) = struct.unpack("i", calls.pack([value], calls.FLOAT))

    def prepare(rocm: calls.Rocm, result: c_void_p) -> Launch:
        return partial(rocm.call, "hipMemsetD32", result, bits, c_size_t(count))

    return RocmWork(prepare, expected=[[value] * count])


def matmul(source: random.Random, kind: str = calls.FLOAT) -> RocmWork:
    """Multiply two matrices with rocBLAS."""
    rows, columns, inner = 96, 80, 128
    a = numbers(source, rows, inner, kind=kind)
    b = numbers(source, inner, columns, kind=kind)

    def prepare(rocm: calls.Rocm, *matrices: c_void_p) -> Launch:
        return partial(rocm.multiply, (rows, columns, inner), kind, *matrices)

    return RocmWork(prepare, [a, b], [reference.matmul(a, b, rows, inner)], inner, kind)


def conv(source: random.Random, shape: reference.ConvShape, kind: str = calls.FLOAT) -> RocmWork:
    """Compute a convolution with MIOpen."""
    shapes = (shape.of_input, shape.of_weights, shape.of_output)
    inputs = [numbers(source, *one, kind=kind) for one in shapes[:2]]

    def prepare(rocm: calls.Rocm, *memory: c_void_p) -> Launch:
        tensors = map(partial(rocm.tensor, kind=kind), memory, shapes)
        return calls.Convolution(rocm, "Forward", shape.padding, shape.stride, *tensors).run

    terms = shape.channels * shape.kernel**2
    return RocmWork(prepare, inputs, [reference.conv_forward(shape, *inputs)], terms, kind)


def conv_backward(source: random.Random, shape: reference.ConvShape) -> RocmWork:
    """Compute the gradients of a convolution's input and weights with MIOpen."""
    shapes = (shape.of_input, shape.of_weights, shape.of_output)
    inputs = [numbers(source, *one) for one in shapes]

    def prepare(rocm: calls.Rocm, *memory: c_void_p) -> Launch:
        x, weights, dy, dx, dweights = map(rocm.tensor, memory, shapes * 2)
        steps = (shape.padding, shape.stride)
        for_input = calls.Convolution(rocm, "BackwardData", *steps, dy, weights, dx)
        for_weights = calls.Convolution(rocm, "BackwardWeights", *steps, dy, x, dweights)

        def launch() -> None:
            for_input.run()
            for_weights.run()

        return launch

    terms = math.prod(shape.of_output) // shape.filters
    return RocmWork(prepare, inputs, reference.conv_backward(shape, *inputs), terms)


def batchnorm_inference(source: random.Random) -> RocmWork:
    """Compute BatchNorm with a given mean and variance."""
    scale, bias, mean, spread = (numbers(source, *_BATCHNORM_CHANNELS) for _ in range(4))
    variance = [abs(value) + 0.5 for value in spread]
    inputs = [numbers(source, *_BATCHNORM_SHAPE), scale, bias, mean, variance]

    def prepare(rocm: calls.Rocm, *memory: c_void_p) -> Launch:
        x, scale, bias, mean, variance, y = memory
        return partial(
            rocm.miopen,
            "miopenBatchNormalizationForwardInference",
            *(_FOR_EACH_CHANNEL, calls.ONE, calls.ZERO),
            *rocm.tensor(x, _BATCHNORM_SHAPE),
            *rocm.tensor(y, _BATCHNORM_SHAPE),
            *rocm.tensor(scale, _BATCHNORM_CHANNELS),
            *(bias, mean, variance, c_double(reference.EPSILON)),
        )

    return RocmWork(prepare, inputs, [reference.batchnorm(_BATCHNORM_SHAPE, *inputs)], terms=4)


def batchnorm_training(source: random.Random) -> RocmWork:
    """Compute BatchNorm in training, forward and backward."""
    shapes = (_BATCHNORM_SHAPE, _BATCHNORM_CHANNELS, _BATCHNORM_CHANNELS, _BATCHNORM_SHAPE)
    inputs = [numbers(source, *shape) for shape in shapes]

    def prepare(rocm: calls.Rocm, *memory: c_void_p) -> Launch:
        x, scale, bias, dy, y, mean, inverse, dx, dscale, dbias = memory
        image = partial(rocm.tensor, shape=_BATCHNORM_SHAPE)
        scales = rocm.tensor(scale, _BATCHNORM_CHANNELS)
        start = (_FOR_EACH_CHANNEL, calls.ONE, calls.ZERO)
        end = (c_double(reference.EPSILON), mean, inverse)
        no_running_statistics = (c_double(1), None, None)
        forward = (*start, *image(x), *image(y), *scales, bias, *no_running_statistics, *end)
        images = (*image(x), *image(dy), *image(dx))
        backward = (*start, calls.ONE, calls.ZERO, *images, *scales, dscale, dbias, *end)

        def launch() -> None:
            rocm.miopen("miopenBatchNormalizationForwardTraining", *forward)
            rocm.miopen("miopenBatchNormalizationBackward", *backward)

        return launch

    terms = math.prod(_BATCHNORM_SHAPE) // math.prod(_BATCHNORM_CHANNELS)
    return RocmWork(prepare, inputs, reference.batchnorm_training(_BATCHNORM_SHAPE, *inputs), terms)


class RocmCase(NamedTuple):
    """One case of the test. `capability` is the kind of work, and `layer` the part of ROCm."""

    name: str
    title: str
    capability: str
    layer: str
    build: Callable[[random.Random], RocmWork]


#: Owners report faults from 44 pixels on.
_LARGE = reference.ConvShape(batch=1, channels=8, filters=8, pixels=44)
_SMALL = reference.ConvShape(batch=2, channels=8, filters=8, pixels=16)
_1X1 = reference.ConvShape(batch=2, channels=16, filters=8, pixels=16, kernel=1)
_STRIDED = reference.ConvShape(batch=2, channels=3, filters=8, pixels=32, stride=2)
#: 12 MiB. A runtime under an override sends more at once than the 4 MiB that RDNA1 takes.
_MANY = (3 << 20) + 1

CASES = (
    RocmCase("queue", "making a queue", "inference", QUEUE, queue),
    RocmCase("copy-small", "a small copy", "inference", COPIES, partial(copy, count=1000)),
    RocmCase("copy-large", "a large copy", "inference", COPIES, partial(copy, count=_MANY)),
    RocmCase("fill", "a small kernel", "inference", KERNELS, fill),
    RocmCase("matmul", "matmul", "inference", ROCBLAS, matmul),
    RocmCase("conv2d-44", "Conv2d at 44 pixels", "inference", MIOPEN, partial(conv, shape=_LARGE)),
    RocmCase("conv2d-1x1", "1x1 Conv2d", "inference", MIOPEN, partial(conv, shape=_1X1)),
    RocmCase(
        "conv2d-strided", "strided Conv2d", "inference", MIOPEN, partial(conv, shape=_STRIDED)
    ),
    RocmCase("batchnorm-inference", "BatchNorm", "inference", MIOPEN, batchnorm_inference),
    RocmCase(
        "conv2d-backward",
        "Conv2d backward",
        "training",
        MIOPEN,
        partial(conv_backward, shape=_SMALL),
    ),
    RocmCase("batchnorm-training", "BatchNorm", "training", MIOPEN, batchnorm_training),
    RocmCase("fp16-matmul", "matmul", "fp16", ROCBLAS, partial(matmul, kind=calls.HALF)),
    RocmCase("fp16-conv2d", "Conv2d", "fp16", MIOPEN, partial(conv, shape=_SMALL, kind=calls.HALF)),
)

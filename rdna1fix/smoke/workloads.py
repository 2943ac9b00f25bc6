"""Define the smoke test's cases. To add one, write its `Work` and give it a row in `CASES`.

The user's own Python runs this beside worker.py: it may use Python 3.8's standard library and
PyTorch from 1.13, and nothing else, not even NumPy.
"""

from __future__ import annotations

import importlib.util
import math
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

torch: Any = None  # set by the worker, so that the table can be read without PyTorch
F: Any = None
Tensor = Any

#: Each need includes those before it.
NEEDS = ("inference", "training", "fp16")
STARTUP = "startup"
DEFAULT_TIMEOUT = 180.0
MIB = 1 << 20
LONGEST_DETAIL = 300  # keeps a reply within the size that a pipe delivers in one piece


class Absent(Exception):
    """An optional package that a case tests is not there."""


class Unsupported(Exception):
    """This PyTorch does not offer the case's operation on this device."""


class Work(NamedTuple):
    """A function and its inputs. Run on the CPU in float64, it is its own reference."""

    function: Callable[..., Any]
    inputs: Sequence[Tensor]
    terms: int = 0  # the length of the longest sum; 0 demands an exact result
    half_stages: int = 0  # how many layers in a row store their result as float16
    is_copy: bool = False  # the function takes the device and a CPU tensor, and returns the same


class Data:
    """Makes a case's random inputs. They are the same in each run, and fit the free memory."""

    def __init__(self, name: str, free_memory: int | None) -> None:
        self.generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        self.batch = 4
        if free_memory is not None:
            self.batch = max(1, min(4, free_memory // (256 * MIB)))

    def normal(self, *shape: int, fan_in: int = 1) -> Tensor:
        """Return normal random numbers, scaled so that a sum of `fan_in` of them is about 1."""
        return torch.randn(shape, generator=self.generator) / math.sqrt(fan_in)

    def images(self, channels: int, pixels: int) -> Tensor:
        """Return a batch of square images."""
        return self.normal(self.batch, channels, pixels, pixels)

    def filters(self, count: int, channels: int, kernel: int) -> Tensor:
        """Return the weights of a convolution."""
        return self.normal(count, channels, kernel, kernel, fan_in=channels * kernel**2)

    def whole(self, below: int, *shape: int) -> Tensor:
        """Return random whole numbers as floats."""
        return torch.randint(below, shape, generator=self.generator).float()


def round_trip(device: str, values: Tensor) -> Tensor:
    """Copy a tensor to the device and back."""
    return values.to(device, copy=True).cpu()


def copy_small(data: Data) -> Work:
    """Copy a small tensor to the card and back."""
    return Work(round_trip, [data.normal(1000)], is_copy=True)


def copy_large(data: Data) -> Work:
    """Copy a large tensor to the card and back.

    Under an override, the runtime sends packets larger than the 4 MiB that RDNA1 takes.
    """
    return Work(round_trip, [data.normal((2 + data.batch) * MIB + 1)], is_copy=True)


def elementwise(data: Data) -> Work:
    """Multiply, add and apply ReLU, element by element."""
    return Work(lambda a, b: F.relu(a * b + a), [data.normal(100_003) for _ in "ab"], terms=2)


def matmul(data: Data) -> Work:
    """Multiply two matrices."""
    return Work(torch.matmul, [data.normal(96 * data.batch, 512), data.normal(512, 320)], terms=512)


def conv(
    data: Data, pixels: int = 56, channels: int = 32, out: int = 32, kernel: int = 3, **options: int
) -> Work:
    """Compute a convolution with `out` filters."""
    reach = channels // options.get("groups", 1)
    padding = options.get("dilation", 1) * (kernel // 2)
    inputs = [data.images(channels, pixels), data.filters(out, reach, kernel), data.normal(out)]
    return Work(partial(F.conv2d, padding=padding, **options), inputs, terms=reach * kernel**2)


def conv_transposed(data: Data) -> Work:
    """Compute a transposed convolution."""
    inputs = [data.images(32, 28), data.filters(32, 16, 4), data.normal(16)]
    return Work(partial(F.conv_transpose2d, stride=2, padding=1), inputs, terms=32 * 4**2)


def gradients(function: Callable[..., Tensor], upstream: Tensor, *inputs: Tensor) -> list[Tensor]:
    """Return a function's result, then its gradient for each input."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    result = function(*leaves)
    result.backward(upstream.to(result.dtype))
    return [result.detach(), *(leaf.grad for leaf in leaves)]


def conv_backward(data: Data, kernel: int = 3, stride: int = 1) -> Work:
    """Compute a convolution and its gradients."""
    forward = conv(data, pixels=48, kernel=kernel, stride=stride)
    upstream = data.images(32, 48 // stride)
    terms = upstream[:, 0].numel()
    return Work(partial(gradients, forward.function), [upstream, *forward.inputs], terms)


def batchnorm_inference(data: Data) -> Work:
    """Compute BatchNorm with a given mean and variance."""
    mean = data.normal(32)
    variance = data.normal(32).abs() + 0.5
    inputs = [data.images(32, 48), mean, variance, data.normal(32), data.normal(32)]
    return Work(F.batch_norm, inputs, terms=4)


def batchnorm_training(data: Data) -> Work:
    """Compute BatchNorm in training, with its gradients and running statistics."""

    def step(upstream: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        running = [torch.zeros_like(weight), torch.ones_like(weight)]

        def normalise(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
            return F.batch_norm(x, *running, weight, bias, training=True)

        return gradients(normalise, upstream, x, weight, bias) + running

    inputs = [data.images(32, 32), data.images(32, 32) * 2 + 1, data.normal(32), data.normal(32)]
    return Work(step, inputs, terms=data.batch * 32**2)


def groupnorm(data: Data) -> Work:
    """Compute GroupNorm and SiLU, as diffusion models do."""
    inputs = [data.images(64, 32) * 2 + 1, data.normal(64), data.normal(64)]
    return Work(lambda x, *affine: F.silu(F.group_norm(x, 32, *affine)), inputs, terms=2 * 32**2)


def layernorm(data: Data) -> Work:
    """Compute LayerNorm, as a text encoder does."""
    inputs = [data.normal(data.batch, 77, 768) * 2 + 1, data.normal(768), data.normal(768)]
    return Work(lambda x, *affine: F.layer_norm(x, (768,), *affine), inputs, terms=768)


def lstm(data: Data) -> Work:
    """Compute one layer of an LSTM."""

    def layer(x: Tensor, *weights: Tensor) -> Any:
        start = [x.new_zeros(1, data.batch, 64)] * 2
        return torch.lstm(x, start, weights, True, 1, 0.0, False, False, False)

    weights = [data.normal(256, *width, fan_in=64) for width in ([64], [64], [], [])]
    return Work(layer, [data.normal(16, data.batch, 64), *weights], terms=16 * 128)


def conv_640(data: Data) -> Work:
    """Compute the first layer of a YOLO."""
    data.batch = 1
    return conv(data, pixels=640, channels=3, out=16, stride=2)


def attention(data: Data) -> Work:
    """Compute attention. An old PyTorch has no function for it, and gets the formula."""

    def by_hand(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return torch.softmax(query @ key.transpose(-1, -2) / math.sqrt(64), -1) @ value

    function = getattr(F, "scaled_dot_product_attention", by_hand)
    return Work(function, [data.normal(data.batch, 4, 256, 64) for _ in "qkv"], terms=256)


def resample(data: Data) -> Work:
    """Enlarge images in two ways, and pool them."""

    def each_way(x: Tensor) -> list[Tensor]:
        larger = [F.interpolate(x, scale_factor=2.0, mode=mode) for mode in ("nearest", "bilinear")]
        return [*larger, F.max_pool2d(x, 5, stride=1, padding=2)]

    return Work(each_way, [data.images(16, 32)], terms=4)


def nonzero(data: Data) -> Work:
    """Find the elements that are not zero."""
    return Work(torch.nonzero, [data.whole(2, 300, 301)])


def unique(data: Data) -> Work:
    """Find and count the distinct values."""
    return Work(partial(torch.unique, return_counts=True), [data.whole(5000, 50_000)])


def nms(data: Data) -> Work:
    """Remove overlapping boxes with torchvision, as object detectors do."""
    if importlib.util.find_spec("torchvision") is None:
        raise Absent("torchvision is not installed")
    try:
        operations = importlib.import_module("torchvision.ops")
    except Exception as error:
        raise Absent(f"torchvision does not load: {describe(error)}") from error
    # Whole corners and distinct scores leave no tie that rounding could decide.
    corners = data.whole(200, 1000, 2)
    boxes = torch.cat([corners, corners + data.whole(30, 1000, 2) + 10], 1)
    scores = torch.randperm(1000, generator=data.generator).float()
    return Work(lambda boxes, scores: operations.nms(boxes, scores, 0.4501), [boxes, scores])


def in_half(build: Callable[[Data], Work], data: Data, stages: int = 1) -> Work:
    """Return the same work with its inputs in float16."""
    work = build(data)
    return work._replace(inputs=[tensor.half() for tensor in work.inputs], half_stages=stages)


def autocast_step(data: Data) -> Work:
    """Take one training step of two layers under autocast."""

    def layers(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return F.conv2d(F.silu(F.conv2d(x, first, padding=1)), second)

    def mixed(x: Tensor, *weights: Tensor) -> Tensor:
        if x.dtype == torch.float64:
            return layers(x, *weights)
        with torch.autocast(x.device.type, dtype=torch.float16):
            result = layers(x, *weights)
        if result.dtype != torch.float16:
            raise Unsupported("autocast does not compute in float16")
        return result

    def step(upstream: Tensor, x: Tensor, *weights: Tensor) -> list[Tensor]:
        result, *slopes = gradients(partial(mixed, x), upstream, *weights)
        return [result, *(weights[n] - 0.01 * slope for n, slope in enumerate(slopes))]

    weights = [data.filters(16, 8, 3), data.filters(8, 16, 1)]
    inputs = [data.images(8, 16), data.images(8, 16), *weights]
    return Work(step, inputs, terms=data.batch * 16**2, half_stages=2)


class Case(NamedTuple):
    """One case of the test. `capability` is the kind of work that it belongs to."""

    name: str
    title: str
    capability: str
    build: Callable[[Data], Work]
    uses_miopen: bool = False
    decides: bool = True
    """Whether it counts towards a pass. A new case must not, or `verify` would fail what works."""


def extra(
    name: str, title: str, build: Callable[[Data], Work], miopen: bool = False, half_stages: int = 0
) -> Case:
    """Return a case that is reported, but does not decide whether the test passes."""
    if half_stages:
        in_fp16 = partial(in_half, build, stages=half_stages)
        return Case(name, title, "fp16", in_fp16, uses_miopen=miopen, decides=False)
    return Case(name, title, "inference", build, uses_miopen=miopen, decides=False)


def forward(name: str, title: str, **shape: int) -> Case:
    """Return the case for a forward convolution of this shape."""
    return Case(f"conv2d-{name}", title, "inference", lambda data: conv(data, **shape), True)


CASES = (
    Case("copy-small", "a small copy", "inference", copy_small),
    Case("copy-large", "a large copy", "inference", copy_large),
    Case("elementwise", "an element-wise kernel", "inference", elementwise),
    Case("matmul", "matmul", "inference", matmul),
    *(
        forward(str(size), f"Conv2d at {size} pixels", pixels=size, channels=16)
        for size in (32, 42, 44, 64)
    ),
    forward("224", "Conv2d at 224 pixels", pixels=224, channels=3, out=16),
    forward("1x1", "1x1 Conv2d", channels=64, kernel=1),
    forward("3x3", "3x3 Conv2d", channels=64, out=64),
    forward("7x7", "7x7 Conv2d", channels=3, kernel=7),
    forward("strided", "strided Conv2d", stride=2),
    forward("dilated", "dilated Conv2d", dilation=2),
    forward("grouped", "grouped Conv2d", groups=4),
    forward("depthwise", "depthwise Conv2d", groups=32),
    Case("conv2d-transposed", "transposed Conv2d", "inference", conv_transposed, True),
    Case("batchnorm-inference", "BatchNorm", "inference", batchnorm_inference, True),
    Case("conv2d-backward", "Conv2d backward", "training", conv_backward, True),
    Case(
        "conv2d-backward-strided",
        "strided Conv2d backward",
        "training",
        partial(conv_backward, stride=2),
        True,
    ),
    Case("batchnorm-training", "BatchNorm", "training", batchnorm_training, True),
    Case("groupnorm", "GroupNorm", "inference", groupnorm),
    Case("attention", "attention", "inference", attention),
    Case("upsample", "upsampling or pooling", "inference", resample),
    Case("nonzero", "nonzero", "inference", nonzero),
    Case("unique", "unique", "inference", unique),
    Case("nms", "torchvision's NMS", "inference", nms),
    Case("fp16-matmul", "matmul", "fp16", partial(in_half, matmul)),
    Case("fp16-conv2d", "Conv2d", "fp16", partial(in_half, partial(conv, pixels=48)), True),
    Case("fp16-autocast-step", "an autocast step", "fp16", autocast_step, True),
    extra("layernorm", "LayerNorm", layernorm),
    extra("conv2d-640", "Conv2d at 640 pixels", conv_640, miopen=True),
    extra("lstm", "LSTM", lstm, miopen=True),
    extra("fp16-groupnorm", "GroupNorm", groupnorm, half_stages=2),
    extra("fp16-layernorm", "LayerNorm", layernorm, half_stages=1),
    extra("fp16-attention", "attention", attention, half_stages=2),
)


def is_needed(capability: str, need: str) -> bool:
    """Return whether `--need` includes this kind of work."""
    return NEEDS.index(capability) <= NEEDS.index(need)


def needed_cases(need: str) -> list[Case]:
    """Return the cases that decide whether the test passes."""
    return [case for case in CASES if case.decides and is_needed(case.capability, need)]


def describe(error: BaseException) -> str:
    """Return an error's type and the first line of its message."""
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[0]}"[:LONGEST_DETAIL]

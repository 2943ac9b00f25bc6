"""Compute the right answers for the test without PyTorch, in plain Python and so in float64.

A tensor is a flat list, in the order image, channel, row, column.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # Python 3.8 cannot evaluate this
    Numbers = Sequence[float]
EPSILON = 1e-5


class ConvShape(NamedTuple):
    """A convolution of square images, padded by half of its kernel."""

    batch: int
    channels: int
    filters: int
    pixels: int
    kernel: int = 3
    stride: int = 1

    @property
    def padding(self) -> int:
        """Return the number of zeros that are added on each side."""
        return self.kernel // 2

    @property
    def of_input(self) -> tuple[int, ...]:
        """Return the shape of the input."""
        return self.batch, self.channels, self.pixels, self.pixels

    @property
    def of_weights(self) -> tuple[int, ...]:
        """Return the shape of the weights."""
        return self.filters, self.channels, self.kernel, self.kernel

    @property
    def of_output(self) -> tuple[int, ...]:
        """Return the shape of the output."""
        pixels = (self.pixels - 1) // self.stride + 1
        return self.batch, self.filters, pixels, pixels


def matmul(a: Numbers, b: Numbers, rows: int, inner: int) -> list[float]:
    """Return the product of two matrices that are stored column by column."""
    rows_of_a = [a[row::rows] for row in range(rows)]
    columns_of_b = [b[start : start + inner] for start in range(0, len(b), inner)]
    return [
        sum(value * column[place] for place, value in enumerate(row))
        for column in columns_of_b
        for row in rows_of_a
    ]


def _products(shape: ConvShape) -> Iterator[tuple[int, int, int]]:
    """Yield each multiplication of a convolution as its places in input, weights and output."""
    size = shape.pixels
    weights_per_filter = math.prod(shape.of_weights[1:])
    taps = list(product(*map(range, shape.of_weights[1:])))
    for output, (image, filter_, row, column) in enumerate(product(*map(range, shape.of_output))):
        top = row * shape.stride - shape.padding
        left = column * shape.stride - shape.padding
        for weight, (channel, down, right) in enumerate(taps, filter_ * weights_per_filter):
            if 0 <= top + down < size and 0 <= left + right < size:
                plane = image * shape.channels + channel
                yield (plane * size + top + down) * size + left + right, weight, output


def conv_forward(shape: ConvShape, x: Numbers, weights: Numbers) -> list[float]:
    """Return the output of a convolution."""
    y = [0.0] * math.prod(shape.of_output)
    for in_x, in_weights, in_y in _products(shape):
        y[in_y] += x[in_x] * weights[in_weights]
    return y


def conv_backward(shape: ConvShape, x: Numbers, weights: Numbers, dy: Numbers) -> list[Numbers]:
    """Return the gradients of the input and of the weights."""
    dx, dweights = [0.0] * len(x), [0.0] * len(weights)
    for in_x, in_weights, in_y in _products(shape):
        dx[in_x] += dy[in_y] * weights[in_weights]
        dweights[in_weights] += dy[in_y] * x[in_x]
    return [dx, dweights]


def _places_by_channel(shape: Sequence[int]) -> list[list[int]]:
    channels, area = shape[1], shape[2] * shape[3]
    places = range(math.prod(shape))
    return [[one for one in places if one // area % channels == c] for c in range(channels)]


def batchnorm(
    shape: Sequence[int], x: Numbers, scale: Numbers, bias: Numbers, mean: Numbers, var: Numbers
) -> list[float]:
    """Return BatchNorm's output for a given mean and variance."""
    y = [0.0] * len(x)
    for c, places in enumerate(_places_by_channel(shape)):
        for place in places:
            y[place] = (x[place] - mean[c]) / math.sqrt(var[c] + EPSILON) * scale[c] + bias[c]
    return y


def batchnorm_training(
    shape: Sequence[int], x: Numbers, scale: Numbers, bias: Numbers, dy: Numbers
) -> list[Numbers]:
    """Return the output, mean and 1 / deviation, then the gradients of input, scale and bias."""
    channels = _places_by_channel(shape)
    mean = [statistics.fmean(x[place] for place in places) for places in channels]
    var = [statistics.pvariance([x[place] for place in places]) for places in channels]
    inverse = [1 / math.sqrt(value + EPSILON) for value in var]
    normal = batchnorm(shape, x, [1.0] * len(mean), [0.0] * len(mean), mean, var)
    dscale = [sum(dy[place] * normal[place] for place in places) for places in channels]
    dbias = [sum(dy[place] for place in places) for places in channels]
    dx = [0.0] * len(x)
    for c, places in enumerate(channels):
        for place in places:
            shared = (dbias[c] + normal[place] * dscale[c]) / len(places)
            dx[place] = scale[c] * inverse[c] * (dy[place] - shared)
    return [batchnorm(shape, x, scale, bias, mean, var), mean, inverse, dx, dscale, dbias]

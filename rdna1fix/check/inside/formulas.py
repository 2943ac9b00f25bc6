"""Compute by plain formulas the GPU's operators that have no single match on the CPU.

Each function takes the arguments of its operator, in their order, and returns its outputs.
"""

from __future__ import annotations

import math
from typing import Any

import torch

from .operators import Tensor


def lstm_layer(x: Tensor, state: Any, weights: Any, reverse: bool) -> list[Tensor]:
    """Compute one layer of an LSTM in one direction."""
    start = [one.reshape(1, x.shape[1], -1) for one in state]
    flipped = [0] if reverse else []
    has_biases = len(weights) == 4
    out, *ends = torch.lstm(x.flip(flipped), start, weights, has_biases, 1, 0.0, True, False, False)
    return [out.flip(flipped), *(end.reshape(state[0].shape) for end in ends)]


def _gates(given: Tensor, bias: Tensor, count: int) -> Any:
    if bias is not None:
        given = given + bias
    return given.chunk(count, 1)


def lstm_cell(
    given: Tensor, hidden: Tensor, cx: Tensor, bias: Tensor = None, more: Tensor = None
) -> list[Tensor]:
    """Compute one LSTM step, and return the hidden state, the cell state and the gates."""
    i, f, g, o = (x + h for x, h in zip(_gates(given, bias, 4), _gates(hidden, more, 4)))
    gates = [i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()]
    cy = gates[1] * cx + gates[0] * gates[2]
    return [gates[3] * cy.tanh(), cy, torch.cat(gates, 1)]


def lstm_cell_backward(
    d_hy: Tensor, d_cy: Tensor, cx: Tensor, cy: Tensor, saved: Tensor, _: bool
) -> list[Tensor]:
    """Return the gradients of an LSTM step's gates, cell state and bias."""
    i, f, g, o = saved.chunk(4, 1)
    d_hy, d_cy = (torch.zeros_like(cy) if one is None else one for one in (d_hy, d_cy))
    d_c = d_hy * o * (1 - cy.tanh() ** 2) + d_cy
    gates = [d_c * g * i * (1 - i), d_c * cx * f * (1 - f), d_c * i * (1 - g * g)]
    d_gates = torch.cat([*gates, d_hy * cy.tanh() * o * (1 - o)], 1)
    return [d_gates, d_c * f, d_gates.sum(0)]


def gru_cell(
    given: Tensor, hidden: Tensor, hx: Tensor, bias: Tensor = None, more: Tensor = None
) -> list[Tensor]:
    """Compute one GRU step, and return the hidden state and what the backward pass needs."""
    x, h = _gates(given, bias, 3), _gates(hidden, more, 3)
    reset = (x[0] + h[0]).sigmoid()
    update = (x[1] + h[1]).sigmoid()
    new = (x[2] + reset * h[2]).tanh()
    return [new + update * (hx - new), torch.cat([reset, update, new, hx, h[2]], 1)]


def gru_cell_backward(d_hy: Tensor, saved: Tensor, _: bool) -> list[Tensor]:
    """Return the gradients of a GRU step's two sets of gates, hidden state and two biases."""
    reset, update, new, hx, hidden = saved.chunk(5, 1)
    d_new = d_hy * (1 - update) * (1 - new * new)
    both = [d_new * hidden * reset * (1 - reset), d_hy * (hx - new) * update * (1 - update)]
    d_x, d_h = (torch.cat([*both, last], 1) for last in (d_new, d_new * reset))
    return [d_x, d_h, d_hy * update, d_x.sum(0), d_h.sum(0)]


def convolution_relu(
    x: Tensor, weight: Tensor, bias: Tensor, stride: Any, padding: Any, dilation: Any, groups: int
) -> Tensor:
    """Compute a convolution followed by ReLU."""
    return convolution_add_relu(x, weight, 0, 1, bias, stride, padding, dilation, groups)


def convolution_add_relu(
    x: Tensor, weight: Tensor, z: Tensor, alpha: Any, bias: Tensor, *options: Any
) -> Tensor:
    """Compute a convolution, add `alpha * z`, and apply ReLU."""
    stride, padding, dilation, groups = options
    out = torch.convolution(x, weight, bias, stride, padding, dilation, False, [0], groups)
    if alpha is None:
        alpha = 1
    return (out + z * alpha).relu()


def ctc_loss(
    scores: Tensor, targets: Tensor, lengths: Any, target_lengths: Any, blank: int, *_: Any
) -> list[Tensor]:
    """Return the loss and its gradient.

    cuDNN and MIOpen both apply a softmax of their own first.
    """
    lengths, target_lengths = (torch.as_tensor(one).tolist() for one in (lengths, target_lengths))
    given = (scores.log_softmax(-1), targets.long(), lengths, target_lengths)
    loss, alpha = torch.ops.aten._ctc_loss(*given, blank)
    gradient = torch.ops.aten._ctc_loss_backward(torch.ones_like(loss), *given, loss, alpha, blank)
    return [loss, gradient]


def affine_grid_backward(upstream: Tensor, *size: int) -> Tensor:
    """Return the gradient of `affine_grid`."""
    return torch.ops.aten.affine_grid_generator_backward(upstream, size, True)


def affine_grid(theta: Tensor, *size: int) -> Tensor:
    """Compute a sampling grid with aligned corners, as cuDNN does."""
    return torch.affine_grid_generator(theta, size, True)


def rms_norm_backward(
    upstream: Tensor, x: Tensor, shape: Any, rstd: Tensor, weight: Tensor, _: Any
) -> list[Tensor]:
    """Return the gradients of RMSNorm's input and weight."""
    width = math.prod(shape)
    rows = upstream.reshape(-1, width)
    rstd = rstd.reshape(-1, 1)
    normal = x.reshape(-1, width) * rstd
    scaled = rows if weight is None else rows * weight.flatten()
    d_x = rstd * (scaled - normal * (scaled * normal).mean(1, keepdim=True))
    return [d_x.reshape(x.shape), (rows * normal).sum(0).reshape(shape)]


def log_sigmoid_backward(upstream: Tensor, x: Tensor, *_: Any) -> Tensor:
    """Return the gradient of log-sigmoid.

    The CPU's own kernel reads a buffer that a GPU leaves empty.
    """
    return upstream * torch.sigmoid(-x)


def masked_scale(x: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Apply a dropout mask, and scale what is left."""
    return x * mask * scale


def attention(*args: Any, **options: Any) -> Tensor:
    """Compute attention with PyTorch's plain back end, even if the program has turned that off."""
    return torch.ops.aten._scaled_dot_product_attention_math(*args, **options)[0]

"""The operators that have no float64 kernel on the CPU, or that keep their state to themselves.

Each has a twin: the plain operator that chose it. A backward one is compared with its twin's
gradients, which are worked out afresh, so that nothing of its saved state has to be understood.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .operators import Arguments, Operator, Tensor, by_label, tensors_in

#: cuDNN and MIOpen number the kinds alike.
_RNNS = ("rnn_relu", "rnn_tanh", "lstm", "gru")


class Twin(NamedTuple):
    """`inputs` are those whose gradients a backward operator gives, in its order."""

    operator: str
    args: list[Any]
    inputs: list[Any]
    upstream: list[Any]
    options: Any = None


def _batch_norm(a: Arguments) -> Twin:
    is_backward = "save_mean" in a
    training = a.get("training", a.get("update", True))
    bias = torch.zeros_like(a["weight"]) if is_backward else a["bias"]
    running = [None, None] if is_backward and training else [a["running_mean"], a["running_var"]]
    momentum, eps = (
        a.get("exponential_average_factor", a.get("momentum", 0.1)),
        a.get("epsilon", a.get("eps")),
    )
    args = [a["input"], a["weight"], bias, *running, training, momentum, eps, True]
    return Twin("aten.batch_norm", args, args[:3], [a.get("grad_output", a.get("grad_out"))])


def _rnn(a: Arguments) -> Twin:
    kind, weights = _RNNS[a["mode"]], list(a["weight"])
    state = [a["hx"], a["cx"]] if kind == "lstm" else a["hx"]
    options = [weights, a["weight_stride0"] >= 4, a["num_layers"], 0.0, True, a["bidirectional"]]
    if a["batch_sizes"]:
        form, args = (
            "data",
            [a["input"], torch.tensor(a["batch_sizes"], device="cpu"), state, *options],
        )
    else:
        form, args = "input", [a["input"], state, *options, a["batch_first"]]
    upstream = [a.get(name) for name in ("grad_output", "grad_hy", "grad_cy")]
    return Twin(f"aten.{kind}.{form}", args, [a["input"], a["hx"], a["cx"], *weights], upstream)


def _attention(a: Arguments) -> Twin:
    inputs = [a["query"], a["key"], a["value"], a.get("attn_bias", a.get("attn_mask"))]
    options = {"scale": a.get("scale")}
    if a["query"].shape[-3] != a["key"].shape[-3]:
        options["enable_gqa"] = True
    args, upstream = (
        [*inputs, 0.0, a.get("is_causal", False)],
        a.get("grad_out", a.get("grad_out_")),
    )
    return Twin("aten.scaled_dot_product_attention", args, inputs, [upstream], options)


def _lstm_layer(a: Arguments) -> Twin:
    """The CPU's own, with one layer in one direction."""
    weights = [a[name] for name in sorted(a) if name.startswith("weight")]
    state = [a["hx_"], a.get("cx_", a.get("cx_tmp"))]
    args = [a["input"], state, weights[: 4 if a["has_biases"] else 2], a["reverse"]]
    inputs = [a["input"], *args[2], *[None] * (4 - len(args[2])), *state]
    return Twin("lstm_layer", args, inputs, [a.get(f"grad_{n}") for n in ("output", "hy", "cy")])


def lstm_layer(x: Tensor, state: Any, weights: Any, reverse: bool) -> list[Tensor]:
    start, order = [one.reshape(1, x.shape[1], -1) for one in state], [0] * reverse
    out, *ends = torch.lstm(
        x.flip(order), start, weights, len(weights) == 4, 1, 0.0, True, False, False
    )
    return [out.flip(order), *(end.reshape(state[0].shape) for end in ends)]


def _gates(given: Tensor, bias: Tensor, count: int) -> Any:
    return (given if bias is None else given + bias).chunk(count, 1)


def lstm_cell(
    given: Tensor, hidden: Tensor, cx: Tensor, bias: Tensor = None, more: Tensor = None
) -> list[Tensor]:
    i, f, g, o = (x + h for x, h in zip(_gates(given, bias, 4), _gates(hidden, more, 4)))
    gates = [i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()]
    cy = gates[1] * cx + gates[0] * gates[2]
    return [gates[3] * cy.tanh(), cy, torch.cat(gates, 1)]


def lstm_cell_backward(
    d_hy: Tensor, d_cy: Tensor, cx: Tensor, cy: Tensor, saved: Tensor, _: bool
) -> list[Tensor]:
    i, f, g, o = saved.chunk(4, 1)
    d_hy, d_cy = (torch.zeros_like(cy) if one is None else one for one in (d_hy, d_cy))
    d_c = d_hy * o * (1 - cy.tanh() ** 2) + d_cy
    gates = [d_c * g * i * (1 - i), d_c * cx * f * (1 - f), d_c * i * (1 - g * g)]
    d_gates = torch.cat([*gates, d_hy * cy.tanh() * o * (1 - o)], 1)
    return [d_gates, d_c * f, d_gates.sum(0)]


def gru_cell(
    given: Tensor, hidden: Tensor, hx: Tensor, bias: Tensor = None, more: Tensor = None
) -> list[Tensor]:
    x, h = _gates(given, bias, 3), _gates(hidden, more, 3)
    reset, update = (x[0] + h[0]).sigmoid(), (x[1] + h[1]).sigmoid()
    new = (x[2] + reset * h[2]).tanh()
    return [new + update * (hx - new), torch.cat([reset, update, new, hx, h[2]], 1)]


def gru_cell_backward(d_hy: Tensor, saved: Tensor, _: bool) -> list[Tensor]:
    reset, update, new, hx, hidden = saved.chunk(5, 1)
    d_new = d_hy * (1 - update) * (1 - new * new)
    both = [d_new * hidden * reset * (1 - reset), d_hy * (hx - new) * update * (1 - update)]
    d_x, d_h = (torch.cat([*both, last], 1) for last in (d_new, d_new * reset))
    return [d_x, d_h, d_hy * update, d_x.sum(0), d_h.sum(0)]


def _formula(name: str) -> Callable[[Arguments], Twin]:
    return lambda a: Twin(name, list(a.values()), [], [])


#: By a pattern of their names: the twin, and the detour that avoids the pair.
_TWINS = {
    r"(cudnn_|miopen_)batch_norm(_backward)?|_batch_norm_with_update|batch_norm_backward": (
        _batch_norm,
        "batch_norm",
    ),
    r"(_cudnn|miopen)_rnn(_backward)?": (_rnn, "rnn"),
    r"mkldnn_rnn_layer(_backward)?": (_lstm_layer, "rnn"),
    r"_scaled_dot_product_(flash|efficient|cudnn)_attention(_for_cpu)?(_backward)?": (
        _attention,
        "attention",
    ),
    r"_thnn_fused_lstm_cell": (_formula("lstm_cell"), ""),
    r"_thnn_fused_lstm_cell_backward_impl": (_formula("lstm_cell_backward"), ""),
    r"_thnn_fused_gru_cell": (_formula("gru_cell"), ""),
    r"_thnn_fused_gru_cell_backward": (_formula("gru_cell_backward"), ""),
}


def twin_of(name: str) -> tuple[Callable[[Arguments], Twin] | None, str]:
    return next((row for names, row in _TWINS.items() if re.fullmatch(names, name)), (None, ""))


def _plain_attention(*args: Any, **options: Any) -> Tensor:
    """The program may have turned off every back end that the CPU has."""
    return torch.ops.aten._scaled_dot_product_attention_math(*args, **options)[0]


def _outputs(twin: Twin) -> list[Tensor]:
    name = twin.operator.replace("aten.scaled_dot_product_attention", "_plain_attention")
    function: Operator = by_label(name) if "." in name else globals()[name]
    return list(tensors_in(function(*twin.args, **(twin.options or {}))))


def _gradients(twin: Twin) -> list[Tensor]:
    wanted = [
        one.requires_grad_() for one in twin.inputs if one is not None and one.is_floating_point()
    ]
    pairs = [
        (out, up.reshape(out.shape))
        for out, up in zip(_outputs(twin), twin.upstream)
        if up is not None
    ]
    found = torch.autograd.grad(
        [p[0] for p in pairs], wanted, [p[1] for p in pairs], allow_unused=True
    )
    by_id = {id(one): gradient for one, gradient in zip(wanted, found)}
    return [by_id.get(id(one)) for one in twin.inputs]


class Unwatched(threading.Thread):
    """Autograd is off below a dispatch mode, and on in a new thread."""

    def __init__(self, twin: Twin) -> None:
        super().__init__(daemon=True)
        self.twin, self.result = twin, RuntimeError("no result")

    def run(self) -> None:
        try:
            self.result = _gradients(self.twin)  # type: ignore[assignment]
        except Exception as error:
            self.result = RuntimeError(str(error))


def run_twin(twin: Twin) -> list[Tensor]:
    """What stands for the first outputs of its operator. None stands for no output."""
    if not any(one is not None for one in twin.upstream):
        return _outputs(twin)
    thread = Unwatched(twin)
    thread.start()
    thread.join()
    if isinstance(thread.result, list):
        return thread.result
    raise thread.result

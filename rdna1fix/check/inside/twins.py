"""Give each operator that only a GPU has a twin, which the CPU computes in its place.

The twin of a vendor's operator is the plain operator that chose it. A backward operator is compared
with its twin's gradients, worked out afresh, so its saved state does not have to be understood.
"""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from . import formulas
from . import operators as ops
from .operators import Arguments, Operator, Tensor

#: By the number that cuDNN and MIOpen give each kind: its name, and how many gates it has.
_RNNS = (("rnn_relu", 1), ("rnn_tanh", 1), ("lstm", 4), ("gru", 3))
_ATTENTION = "aten.scaled_dot_product_attention"


class TwinCall(NamedTuple):
    """A call for the CPU to make.

    `function` is an operator's label, or a formula.

    For a backward operator, `upstream` has the gradients of the outputs, and `inputs` the tensors
    whose gradients it gives, in its order.
    """

    function: Any
    args: list[Any]
    inputs: Any = ()
    upstream: Any = ()
    options: Any = None

    @property
    def is_backward(self) -> bool:
        """Return whether the call's gradients are wanted, and not its outputs."""
        return any(one is not None for one in self.upstream)


class Twin(NamedTuple):
    """The way to make a twin's call from an operator's arguments.

    `family` names the plain operators in which PyTorch chooses the vendor's, if there are any.
    """

    make: Callable[[Arguments], TwinCall]
    family: str = ""


def _batch_norm(arguments: Arguments) -> TwinCall:
    is_backward = "save_mean" in arguments
    training = arguments.get("training", arguments.get("update", True))
    bias = torch.zeros_like(arguments["weight"]) if is_backward else arguments["bias"]
    running = [None, None]
    if not (is_backward and training):
        running = [arguments["running_mean"], arguments["running_var"]]
    momentum = arguments.get("exponential_average_factor", arguments.get("momentum", 0.1))
    eps = arguments.get("epsilon", arguments.get("eps"))
    args = [arguments["input"], arguments["weight"], bias, *running, training, momentum, eps, True]
    return TwinCall(
        "aten.batch_norm", args, args[:3], [arguments.get("grad_output", arguments.get("grad_out"))]
    )


def _rnn_weights(arguments: Arguments, gates: int) -> list[Tensor]:
    """Return the weights in their usual shapes. Under autocast they arrive as single columns."""
    rows = gates * arguments["hidden_size"]
    count = arguments["weight_stride0"]
    shapes: list[tuple[int, ...]] = [(rows, -1), (rows, -1)]
    if count >= 4:
        shapes += [(rows,), (rows,)]
    if arguments.get("proj_size"):
        shapes += [(arguments["proj_size"], -1)]
    return [
        one.reshape(shapes[place % count]).detach() for place, one in enumerate(arguments["weight"])
    ]


def _rnn(arguments: Arguments) -> TwinCall:
    kind, gates = _RNNS[arguments["mode"]]
    weights = _rnn_weights(arguments, gates)
    state = [arguments["hx"], arguments["cx"]] if kind == "lstm" else arguments["hx"]
    options = [
        weights,
        arguments["weight_stride0"] >= 4,
        arguments["num_layers"],
        0.0,
        True,
        arguments["bidirectional"],
    ]
    if arguments["batch_sizes"]:
        sizes = torch.tensor(arguments["batch_sizes"], device="cpu")
        form = "data"
        args = [arguments["input"], sizes, state, *options]
    else:
        form = "input"
        args = [arguments["input"], state, *options, arguments["batch_first"]]
    upstream = [arguments.get(name) for name in ("grad_output", "grad_hy", "grad_cy")]
    return TwinCall(
        f"aten.{kind}.{form}",
        args,
        [arguments["input"], arguments["hx"], arguments["cx"], *weights],
        upstream,
    )


def _lstm_layer(arguments: Arguments) -> TwinCall:
    """Return the twin of the CPU's own LSTM kernel, which has one layer in one direction."""
    weights = [arguments[name] for name in sorted(arguments) if name.startswith("weight")]
    state = [arguments["hx_"], arguments.get("cx_", arguments.get("cx_tmp"))]
    if arguments["has_biases"]:
        inputs = [arguments["input"], *weights, *state]
    else:
        weights = weights[:2]
        inputs = [arguments["input"], *weights, None, None, *state]
    upstream = [arguments.get(name) for name in ("grad_output", "grad_hy", "grad_cy")]
    args = [arguments["input"], state, weights, arguments["reverse"]]
    return TwinCall(formulas.lstm_layer, args, inputs, upstream)


def _attention(arguments: Arguments) -> TwinCall:
    """Return attention's twin. pieces.py sets `first_row` in a piece of a larger call."""
    query, key = arguments["query"], arguments["key"]
    bias = arguments.get("attn_bias", arguments.get("attn_mask"))
    is_causal = arguments.get("is_causal", False)
    if is_causal and ("first_row" in arguments or bias is not None):
        later = query.new_full((query.shape[-2], key.shape[-2]), -torch.inf)
        later = later.triu(arguments.get("first_row", 0) + 1)
        bias = later if bias is None else bias + later
        is_causal = False
    options = {"scale": arguments.get("scale")}
    if query.shape[-3] != key.shape[-3]:
        options["enable_gqa"] = True
    inputs = [query, key, arguments["value"], bias]
    upstream = arguments.get("grad_out", arguments.get("grad_out_"))
    return TwinCall(_ATTENTION, [*inputs, 0.0, is_causal], inputs, [upstream], options)


def _convolution(arguments: Arguments) -> TwinCall:
    is_transposed = "output_padding" in arguments
    groups = arguments.get("groups", arguments["self"].shape[1])  # the depthwise ones do not say
    args = [
        arguments["self"],
        arguments["weight"],
        arguments.get("bias"),
        arguments["stride"],
        arguments["padding"],
        arguments["dilation"],
    ]
    args += [is_transposed, arguments.get("output_padding", [0]), groups]
    return TwinCall("aten.convolution", args)


def _grid_sampler(arguments: Arguments) -> TwinCall:
    inputs = [arguments["self"], arguments["grid"]]
    return TwinCall(
        "aten.grid_sampler", [*inputs, 0, 0, True], inputs, [arguments.get("grad_output")]
    )


def _matrix_product(name: str) -> Twin:
    """Return the twin for the overloads that take an `out_dtype`."""

    def make(arguments: Arguments) -> TwinCall:
        options = {key: arguments[key] for key in ("alpha", "beta") if key in arguments}
        tensors = ops.tensors_in({key: value for key, value in arguments.items() if key != "out"})
        return TwinCall(f"aten.{name}", tensors, options=options)

    return Twin(make)


def _formula(function: Callable[..., Any]) -> Twin:
    return Twin(lambda arguments: TwinCall(function, list(arguments.values())))


#: The twins, by a pattern of the operators' names.
_TWINS = {
    r"(cudnn|miopen)_batch_norm(_backward)?": Twin(_batch_norm, "batch_norm"),
    r"_batch_norm_with_update|batch_norm_backward": Twin(_batch_norm, "batch_norm"),
    r"(_cudnn|miopen)_rnn(_backward)?": Twin(_rnn, "rnn"),
    r"mkldnn_rnn_layer(_backward)?": Twin(_lstm_layer, "rnn"),
    r"_scaled_dot_product_(flash|efficient|cudnn)_attention(_for_cpu)?(_backward)?": Twin(
        _attention, "attention"
    ),
    r"(_cudnn|miopen)_ctc_loss": Twin(_formula(formulas.ctc_loss).make, "ctc_loss"),
    r"cudnn_grid_sampler(_backward)?": Twin(_grid_sampler, "grid_sampler"),
    r"(cudnn|miopen)_(depthwise_)?convolution(_transpose)?": Twin(_convolution),
    r"_conv_depthwise2d|conv_depthwise3d": Twin(_convolution),
    r"(cudnn|miopen)_convolution_relu": _formula(formulas.convolution_relu),
    r"(cudnn|miopen)_convolution_add_relu": _formula(formulas.convolution_add_relu),
    r"cudnn_affine_grid_generator": _formula(formulas.affine_grid),
    r"cudnn_affine_grid_generator_backward": _formula(formulas.affine_grid_backward),
    r"_thnn_fused_lstm_cell": _formula(formulas.lstm_cell),
    r"_thnn_fused_lstm_cell_backward_impl": _formula(formulas.lstm_cell_backward),
    r"_thnn_fused_gru_cell": _formula(formulas.gru_cell),
    r"_thnn_fused_gru_cell_backward": _formula(formulas.gru_cell_backward),
    r"_fused_rms_norm_backward": _formula(formulas.rms_norm_backward),
    r"log_sigmoid_backward": _formula(formulas.log_sigmoid_backward),
    r"_masked_scale": _formula(formulas.masked_scale),
    **{
        rf"{name}\.dtype(_out)?": _matrix_product(name)
        for name in ("mm", "bmm", "addmm", "baddbmm")
    },
}


@functools.lru_cache(maxsize=None)
def twin_of(operator: Operator) -> Twin | None:
    """Return an operator's twin, or None if the CPU has the operator itself."""
    for names, twin in _TWINS.items():
        if re.fullmatch(rf"aten\.({names})(\.\w+)?", ops.label(operator)):
            return twin
    return None


def family_of(operator: Operator) -> str:
    """Return the family of a vendor's operator, such as "attention", or ""."""
    twin = twin_of(operator)
    return twin.family if twin else ""


def _outputs(call: TwinCall) -> list[Tensor]:
    function = call.function
    if function == _ATTENTION:
        function = formulas.attention
    if isinstance(function, str):
        function = ops.by_label(function)
    return ops.tensors_in(function(*call.args, **(call.options or {})))


def _gradients(call: TwinCall) -> list[Tensor]:
    wanted = [one.requires_grad_() for one in ops.tensors_in(call.inputs) if ops.is_real(one)]
    pairs = [(out, up) for out, up in zip(_outputs(call), call.upstream) if up is not None]
    outputs = [out for out, _ in pairs]
    upstream = [up.reshape(out.shape) for out, up in pairs]
    found = torch.autograd.grad(outputs, wanted, upstream, allow_unused=True)
    by_id = {id(one): gradient for one, gradient in zip(wanted, found)}
    return [by_id.get(id(one)) for one in call.inputs]


class Unwatched(threading.Thread):
    """Works out a twin's gradients. Autograd is off below a mode, but on in a new thread."""

    def __init__(self, call: TwinCall) -> None:
        super().__init__(daemon=True)
        self.call = call
        self.gradients: list[Tensor] = []
        self.error: Exception | None = None

    def run(self) -> None:
        """Compute the gradients, and keep any error for the thread that waits."""
        try:
            self.gradients = _gradients(self.call)
        except Exception as error:
            self.error = error


def run_twin(call: TwinCall) -> list[Tensor]:
    """Run a twin, and return the first outputs of its operator. None stands for no output."""
    if not call.is_backward:
        return _outputs(call)
    thread = Unwatched(call)
    thread.start()
    thread.join()
    if thread.error:
        raise thread.error
    return thread.gradients

"""Cut a large call into pieces that the CPU can repeat one at a time, in little memory.

The card has run the whole call. A piece has views of its inputs and of the card's outputs. A cut is
made only along a dimension whose parts do not depend on each other, such as the batch.
"""

from __future__ import annotations

import re
from functools import partial
from typing import Any, Callable, Iterator, NamedTuple, Sequence, Tuple

import torch

from . import operators as ops
from .operators import Arguments, Operator, Tensor
from .twins import family_of

#: A piece of this many elements stays in memory that malloc reuses, which is much the quickest.
ELEMENTS_IN_A_PIECE = 1 << 22
#: A cut must make a piece at least this much smaller, or the halves would repeat too much work.
_WORTH_CUTTING = 0.85


class CallPiece(NamedTuple):
    """A part of a call. An output that is None is not judged in this piece.

    `rows` says which rows of the CPU's output count: the first one, and how many. The others lie
    too near a cut.
    """

    arguments: Arguments
    outputs: list[Any]
    rows: tuple[int, int] | None = None

    @property
    def elements(self) -> int:
        """Return the number of elements that the CPU needs in memory to repeat this piece."""
        count = sum(one.numel() for one in ops.tensors_in([self.arguments, self.outputs]))
        if "query" in self.arguments and "key" in self.arguments:  # attention's scores
            count += self.arguments["query"].shape[:-1].numel() * self.arguments["key"].shape[-2]
        return int(count)


Halves = Tuple[CallPiece, CallPiece]
Cuts = Iterator[Halves]


def _cut(
    piece: CallPiece,
    length: int,
    inputs: dict[str, int],
    outputs: Sequence[int | None],
    counts: Sequence[str] = (),
) -> Cuts:
    """Halve one dimension, which has `length` independent parts.

    `inputs` and `outputs` say which dimension that is in each tensor. A tensor that lacks it, or is
    broadcast along it, stays whole. `counts` are arguments that state its length.
    """

    def half(start: int, count: int) -> CallPiece:
        def narrow(tensor: Tensor, dim: int | None) -> Tensor:
            if tensor is None or dim is None or not -tensor.ndim <= dim < tensor.ndim:
                return tensor
            width = tensor.shape[dim] // length
            if width:
                return tensor.narrow(dim, start * width, count * width)
            return tensor

        arguments = dict(piece.arguments)
        for name in inputs.keys() & arguments.keys():
            arguments[name] = ops.each_tensor(arguments[name], partial(narrow, dim=inputs[name]))
        for name in counts:
            arguments[name] = arguments[name] // length * count
        narrowed = [narrow(one, dim) for one, dim in zip(piece.outputs, outputs)]
        for name in {"size", "input_size"} & arguments.keys():  # the shape of the output
            arguments[name] = list(narrowed[0].shape)
        return CallPiece(arguments, narrowed, piece.rows)

    if length > 1:
        yield half(0, length // 2), half(length // 2, length - length // 2)


def _broadcast(piece: CallPiece, but: Sequence[int] = ()) -> Cuts:
    """Cut along each dimension of the output, with all tensors lined up at their last dimension."""
    first = next(iter(ops.tensors_in(piece.outputs)), None)
    if first is None:
        return
    for dim in range(-first.ndim, 0):
        if dim not in but and dim + first.ndim not in but:
            inputs = {name: dim for name in piece.arguments if name != "index"}
            yield from _cut(piece, first.shape[dim], inputs, [dim] * len(piece.outputs))


def _all_but_the_last(count: int) -> Callable[[CallPiece], Cuts]:
    return lambda piece: _broadcast(piece, range(-count, 0))


def _all_but_dim(default: int) -> Callable[[CallPiece], Cuts]:
    """Return the cutter for an operator that works along its argument `dim`.

    The operator may drop that dimension from its output.
    """

    def cuts(piece: CallPiece) -> Cuts:
        arguments = piece.arguments
        dims = arguments.get("dim", default)
        if isinstance(dims, int):
            dims = [dims]
        source = arguments.get("self")
        if not dims or (
            source is None and "tensors" not in arguments and "grad_output" not in arguments
        ):
            return
        if source is not None and piece.outputs[0].ndim < source.ndim:
            dropped = {dim % source.ndim for dim in dims}
            kept = [dim for dim in range(source.ndim) if dim not in dropped]
            for place, dim in enumerate(kept):
                yield from _cut(
                    piece, source.shape[dim], {"self": dim}, [place] * len(piece.outputs)
                )
        else:
            yield from _broadcast(piece, dims)

    return cuts


def _reduction(piece: CallPiece) -> Cuts:
    if piece.arguments.get("dim") is not None:
        yield from _all_but_dim(0)(piece)


def _layer_norm(piece: CallPiece) -> Cuts:
    return _broadcast(piece, range(-len(piece.arguments["normalized_shape"]), 0))


def _padding(piece: CallPiece) -> Cuts:
    widths = piece.arguments.get("pad", piece.arguments.get("padding"))
    return _broadcast(piece, range(-(len(widths) // 2), 0))


def _matrix_product(piece: CallPiece) -> Cuts:
    arguments, out = piece.arguments, piece.outputs[0]
    matrices = [
        name for name in arguments if isinstance(arguments[name], torch.Tensor) and name != "out"
    ]
    left, right = matrices[-2:]
    for dim, factors in ((-3, [left, right]), (-2, [left]), (-1, [right])):
        if dim >= -out.ndim:
            inputs = dict.fromkeys([*matrices[:-2], *factors], dim)
            yield from _cut(piece, out.shape[dim], inputs, [dim])


def _rows_of_convolution(piece: CallPiece) -> Cuts:
    """Cut a convolution into upper and lower rows.

    Each half gets the input rows that it needs. The CPU pads at the cut, so it makes more.
    """
    arguments, out = piece.arguments, piece.outputs[0]
    stride = arguments["stride"][0]
    padding = arguments["padding"][0]
    reach = (arguments["weight"].shape[2] - 1) * arguments["dilation"][0] + 1
    offset = piece.rows[0] if piece.rows else 0

    def half(start: int, count: int) -> CallPiece:
        first, last = offset + start, offset + start + count - 1
        skipped = max((first * stride - padding) // stride, 0)
        end = max(last * stride - padding + reach, skipped * stride + 1)
        rows = arguments["input"][:, :, skipped * stride : end]
        return CallPiece(
            {**arguments, "input": rows}, [out.narrow(2, start, count)], (first - skipped, count)
        )

    if out.shape[2] > 1 and padding < reach:
        middle = out.shape[2] // 2
        yield half(0, middle), half(middle, out.shape[2] - middle)


def _convolution(piece: CallPiece) -> Cuts:
    arguments, out = piece.arguments, piece.outputs[0]
    yield from _cut(piece, out.shape[0], {"input": 0}, [0])
    yield from _cut(
        piece, arguments["groups"], {"input": 1, "weight": 0, "bias": 0}, [1], ["groups"]
    )
    if not arguments["transposed"]:
        yield from _rows_of_convolution(piece)
    if arguments["groups"] == 1:
        weight_dim = 1 if arguments["transposed"] else 0
        yield from _cut(piece, out.shape[1], {"weight": weight_dim, "bias": 0}, [1])


def _convolution_backward(piece: CallPiece) -> Cuts:
    """Cut a convolution's backward pass.

    The gradients of the weights sum over the batch, and that of the input over the channels.
    """
    arguments: Arguments = {**piece.arguments, "bias_sizes": None}
    piece = piece._replace(arguments=arguments)
    wants_input = arguments["output_mask"][0]
    wants_weights = any(arguments["output_mask"][1:])
    by_group = {"grad_output": 1, "input": 1, "weight": 0}
    yield from _cut(piece, arguments["groups"], by_group, [1, 0, 0], ["groups"])
    if not wants_weights:
        yield from _cut(
            piece, arguments["input"].shape[0], {"grad_output": 0, "input": 0}, [0, None, None]
        )
    if arguments["groups"] == 1:
        outward, inward = (1, 0) if arguments["transposed"] else (0, 1)
        yield from _cut(
            piece, arguments["input"].shape[1], {"input": 1, "weight": inward}, [1, inward, None]
        )
        if not wants_input:
            inputs = {"grad_output": 1, "weight": outward}
            yield from _cut(piece, arguments["grad_output"].shape[1], inputs, [None, outward, 0])


def _each_gradient_alone(piece: CallPiece) -> Iterator[CallPiece]:
    """Yield a convolution's input gradient and weight gradients as separate pieces.

    They are cut in different ways.
    """
    wants_input, *wants_weights = piece.arguments["output_mask"]
    if wants_input:
        arguments = {**piece.arguments, "output_mask": [True, False, False]}
        yield CallPiece(arguments, [piece.outputs[0], None, None])
    if any(wants_weights):
        arguments = {**piece.arguments, "output_mask": [False, *wants_weights]}
        yield CallPiece(arguments, [None, *piece.outputs[1:]])


def _attention(piece: CallPiece) -> Cuts:
    arguments = piece.arguments
    rowwise = ("query", "attn_bias", "attn_mask")
    names = (*rowwise, "key", "value", "grad_out", "grad_out_", "out")
    for dim in (-4, -3):  # the batch, and the heads
        if arguments["key"].ndim >= -dim:
            inputs = dict.fromkeys(names, dim)
            yield from _cut(piece, arguments["key"].shape[dim], inputs, [dim] * len(piece.outputs))
    if "out" not in arguments:  # the forward pass
        for top, bottom in _cut(
            piece, arguments["query"].shape[-2], dict.fromkeys(rowwise, -2), [-2]
        ):
            bottom.arguments["first_row"] = arguments.get("first_row", 0) + top.outputs[0].shape[-2]
            yield top, bottom


def _batch_norm(piece: CallPiece) -> Cuts:
    """Cut by channel. That is dimension 1 of the images, and the only dimension of the rest."""
    inputs = {
        name: min(value.ndim - 1, 1)
        for name, value in piece.arguments.items()
        if isinstance(value, torch.Tensor) and not name.startswith("reserve")
    }
    outputs = [None if one is None else min(one.ndim - 1, 1) for one in piece.outputs]
    return _cut(piece, piece.arguments["input"].shape[1], inputs, outputs)


def _group_norm(piece: CallPiece) -> Cuts:
    arguments = piece.arguments
    per_sample = ("input", "grad_out", "mean", "rstd")
    inputs = {**dict.fromkeys(per_sample, 1), "weight": 0, "bias": 0}
    if "grad_out" in arguments:
        yield from _cut(piece, arguments["group"], inputs, [1, 0, 0], ["C", "group"])
    else:
        yield from _cut(piece, arguments["N"], {"input": 0}, [0, 0, 0], ["N"])
        yield from _cut(piece, arguments["group"], inputs, [1, 1, 1], ["C", "group"])


def _embedding(piece: CallPiece) -> Cuts:
    inputs = {"weight": -1, "grad_output": -1}
    return _cut(piece, piece.outputs[0].shape[-1], inputs, [-1])


def _loss_backward(piece: CallPiece) -> Cuts:
    if piece.outputs[0].ndim > 1:
        inputs = dict.fromkeys(("grad_output", "self", "target"), 0)
        yield from _cut(piece, piece.outputs[0].shape[0], inputs, [0])


def list_length(operator: Operator, arguments: Arguments) -> int:
    """Return how many tensors a foreach operator or a fused optimizer works on.

    0 for other operators.
    """
    if not re.match(r"_foreach_|_amp_foreach_|_fused_(adam|sgd|adagrad)", ops.name_of(operator)):
        return 0
    return max(len(value) for value in arguments.values() if isinstance(value, (list, tuple)))


def some_entries(piece: CallPiece, length: int, start: int, stop: int) -> CallPiece:
    """Return the call for only these entries of its lists."""
    arguments = dict(piece.arguments)
    for name, value in arguments.items():
        if name == "scalars" or isinstance(value, (list, tuple)):
            arguments[name] = value[start:stop]
    outputs, flag = list(piece.outputs), []
    if "inv_scale" in arguments and outputs:  # GradScaler's flag is about all entries together
        found_inf = outputs.pop()
        flag = [found_inf]
        if found_inf is not None and found_inf.item():
            flag = [None]
    kept = [one for place, one in enumerate(outputs) if start <= place % length < stop]
    return CallPiece(arguments, [*kept, *flag])


def _lists(operator: Operator, piece: CallPiece, length: int) -> Cuts:
    if length > 1:
        middle = length // 2
        yield some_entries(piece, length, 0, middle), some_entries(piece, length, middle, length)
    elif not re.match(r"_foreach_(norm|max$|powsum|mm)", ops.name_of(operator)):
        yield from _broadcast(some_entries(piece, 1, 0, 1))


#: How to cut, by a pattern of the operators' names. PyTorch tags most pointwise ones itself.
_CUTS: dict[str, Callable[[CallPiece], Cuts]] = {
    r"_to_copy|(copy|fill|zero|masked_fill)_?|(new_)?(zeros|ones|full)(_like)?|floor_divide_?"
    r"|(hardswish|hardsigmoid|hardtanh|leaky_relu|elu|softplus|mish|_prelu_kernel)(_|_backward)?": (
        _broadcast
    ),
    r"(add|b|badd)?mm_?|baddbmm_?": _matrix_product,
    r"convolution": _convolution,
    r"convolution_backward": _convolution_backward,
    r"(cudnn_|miopen_|_?native_|_)?batch_norm(_legit\w*|_\w+_update|_backward)?": _batch_norm,
    r"native_group_norm(_backward)?": _group_norm,
    r"native_layer_norm|_fused_rms_norm": _layer_norm,
    r"_(log_|safe_)?softmax(_backward_data)?|cum(sum|prod)|sort|topk|glu": _all_but_dim(-1),
    r"cat|index_select|index_add_?": _all_but_dim(0),
    r"sum|mean|prod|a(rg)?(max|min)|max|min|any|all|var|std|logsumexp|linalg_vector_norm": (
        _reduction
    ),
    r"embedding(_dense_backward)?": _embedding,
    r"nll_loss(2d)?_backward": _loss_backward,
    r"constant_pad_nd|(reflection|replication)_pad\dd(_backward)?": _padding,
    r"tri[lu]_?": _all_but_the_last(2),
    **{
        rf"_?(adaptive_)?(upsample_\w+|avg_pool|max_pool){count}d\w*": _all_but_the_last(count)
        for count in (1, 2, 3)
    },
}


def _cuts(operator: Operator, piece: CallPiece) -> Cuts:
    if length := list_length(operator, piece.arguments):
        return _lists(operator, piece, length)
    if family_of(operator) == "attention":
        return _attention(piece)
    if torch.Tag.pointwise in operator.tags:
        return _broadcast(piece)
    for names, cuts in _CUTS.items():
        if re.fullmatch(names, ops.name_of(operator)):
            return cuts(piece)
    return iter(())


def _halved(operator: Operator, piece: CallPiece, most: int) -> Iterator[CallPiece]:
    elements = piece.elements
    if elements > most:
        for halves in _best_first(_cuts(operator, piece)):
            is_list = list_length(operator, piece.arguments) > 1
            if is_list or max(half.elements for half in halves) <= _WORTH_CUTTING * elements:
                for half in halves:
                    yield from _halved(operator, half, most)
                return
    yield piece


def _best_first(cuts: Cuts) -> list[Halves]:
    """Return the cuts that repeat the least work, in their order, the outermost first."""
    found = [(sum(half.elements for half in halves), halves) for halves in cuts]
    least = min((size for size, _ in found), default=0)
    return [halves for size, halves in found if size <= 1.05 * least]


def split(operator: Operator, whole: CallPiece, most: int = ELEMENTS_IN_A_PIECE) -> list[CallPiece]:
    """Cut a call into pieces of at most `most` elements, as far as it can be cut."""
    if whole.elements > most and ops.name_of(operator) == "convolution_backward":
        starts = list(_each_gradient_alone(whole))
    else:
        starts = [whole]
    return [piece for start in starts for piece in _halved(operator, start, most)]

"""Judge one call against the CPU's float64. docs/check.md has the allowance and its evidence."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from . import operators as ops
from .operators import Arguments, Operator, Tensor
from .twins import run_twin, twin_of

NARROW = (torch.float32, *ops.HALF)
#: By the precision: the error allowed in any output, and how far inputs are moved, in its eps.
MARGINS = {False: (1024, 256), True: (8, 1)}
#: The margins over what moved inputs do to the output, and over the error of the CPU's float32.
OVER_MOVED, OVER_CPU = 4, 16
TF32_EPS = 2.0**-10


class Verdict(NamedTuple):
    """`again` is set if the values of this call prove nothing, and a later call's may."""

    status: str
    detail: str = ""
    used: float = 0.0
    again: bool = False


def _flat(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return [one for item in value for one in _flat(item)]
    return [torch.tensor(value, device="cpu") if isinstance(value, (bool, int, float)) else value]


def outputs_of(operator: Operator, arguments: Arguments, result: Any) -> list[Any]:
    """The results that mean the same everywhere, and the arguments that it changed."""
    returned = _flat(result)[: ops.PUBLIC_OUTPUTS.get(ops.name_of(operator))]
    changed = ops.tensors_in([arguments[name] for name in ops.written(operator, arguments)])
    known = set(map(id, returned))
    return [*(one for one in changed if id(one) not in known), *returned]


def _chosen(operator: Operator, arguments: Arguments, outputs: list[Any]) -> list[Any]:
    """With the values that its indices point at, in their place."""
    kind = ops.CHOOSING.fullmatch(ops.name_of(operator))
    if not kind or not (len(outputs) == 2 or kind[0].startswith("arg")):
        return outputs
    source, indices, dim = arguments["self"], outputs[-1], arguments.get("dim", -1)
    if pooled := int(kind["pool"] or kind["adaptive"] or 0):
        source, indices, dim = source.flatten(-pooled), indices.flatten(-pooled), -1
    elif (kind[0].startswith("arg") and arguments.get("dim") is None) or not source.ndim:
        source, indices, dim = source.flatten(), indices.flatten(), 0
    elif indices.ndim < source.ndim:
        indices = indices.unsqueeze(dim)
    inside = (indices >= 0) & (indices < source.shape[dim])
    picked = source.gather(dim, indices * inside).double().masked_fill(~inside, math.nan)
    both = [*outputs[:-1], picked]
    return both if arguments.get("sorted", True) else [one.sort(dim)[0] for one in both]


def on_the_cpu(operator: Operator, arguments: Arguments, dtype: Any = torch.float64) -> list[Any]:
    """Its outputs for these copies of its arguments, which stay as they are."""
    arguments = ops.as_type(arguments, dtype, NARROW)
    changed = ops.written(operator, arguments)
    arguments.update(ops.on_cpu({name: arguments[name] for name in changed}))
    if (
        "dtype" not in arguments
        and "device" in arguments
        and ops.name_of(operator) in ("linspace", "logspace")
    ):
        arguments["dtype"] = dtype
    if make := twin_of(ops.name_of(operator))[0]:
        result = run_twin(make(ops.each_tensor(arguments, torch.Tensor.detach)))
    else:
        result = ops.call(operator, arguments)
    outputs = outputs_of(operator, arguments, result)
    return _chosen(operator, arguments, ops.each_tensor(outputs, torch.Tensor.detach))


def _precision(operator: Operator, tensors: list[Tensor], is_gpu: bool) -> tuple[float, bool]:
    """The eps of the coarsest type in the call, and whether that is a short one."""
    eps = max((torch.finfo(one.dtype).eps for one in tensors if ops.is_real(one)), default=0.0)
    name, backends = ops.name_of(operator), torch.backends
    if is_gpu and not torch.version.hip:  # an NVIDIA card may round float32 to TF32
        with contextlib.suppress(RuntimeError):
            in_cudnn = ("conv" in name or "rnn" in name) and backends.cudnn.allow_tf32
            if in_cudnn or (name.endswith(("mm", "mv")) and backends.cuda.matmul.allow_tf32):
                eps = max(eps, TF32_EPS)
    return eps, eps >= TF32_EPS


def _moved(arguments: Arguments, share: float) -> Arguments:
    """Each real input larger or smaller by this share, by the same signs every time."""
    signs = torch.Generator().manual_seed(1)

    def move(tensor: Tensor) -> Tensor:
        if not ops.is_real(tensor):
            return tensor
        up = torch.randint(2, tensor.shape, generator=signs, dtype=torch.int8, device="cpu")
        return tensor * up.double().mul_(2 * share).add_(1 - share)

    result: Arguments = ops.each_tensor(ops.as_type(arguments, torch.float64, NARROW), move)
    return result


class Allowance:
    """Further runs on the CPU are made only for an output that strains the plain allowance."""

    def __init__(
        self, operator: Operator, arguments: Arguments, eps: tuple[float, bool], is_gpu: bool
    ) -> None:
        self.operator, self.arguments, self.is_gpu = operator, arguments, is_gpu
        self.eps, (self.plain, self.move) = eps[0], MARGINS[eps[1]]
        self._runs: dict[str, list[Any]] = {}

    def _distance(self, name: str, number: int, expected: Tensor) -> Tensor:
        """How far another honest run is from the reference, in each element."""
        makers: dict[str, Callable[[], list[Any]]] = {
            "up": lambda: on_the_cpu(self.operator, _moved(self.arguments, self.move * self.eps)),
            "down": lambda: on_the_cpu(
                self.operator, _moved(self.arguments, -self.move * self.eps)
            ),
            "scalars": lambda: on_the_cpu(self.operator, self._with_rounded_scalars()),
            "float32": lambda: on_the_cpu(self.operator, self.arguments, torch.float32),
        }
        if name not in self._runs:
            self._runs[name] = []
            with contextlib.suppress(Exception):
                self._runs[name] = makers[name]()
        other = next(iter(self._runs[name][number : number + 1]), None)
        if other is None or other.shape != expected.shape:
            return torch.zeros((), dtype=torch.float64, device="cpu")
        return (_wide(other) - expected).abs().nan_to_num(0.0, 0.0)

    def _reals(self) -> list[Tensor]:
        return [one for one in ops.tensors_in(self.arguments) if one.is_floating_point()]

    def _with_rounded_scalars(self) -> Arguments:
        dtype = self._reals()[0].dtype

        def rounded(value: Any) -> Any:
            is_float = isinstance(value, float)
            return (
                torch.tensor(value, dtype=torch.float64, device="cpu").to(dtype).item()
                if is_float
                else value
            )

        result: Arguments = ops.each(self.arguments, rounded)
        return result

    def widths(self, number: int, got: Tensor, expected: Tensor) -> Iterator[Tensor]:
        """Each is wider than the one before, and costs more."""
        size = expected.abs().nan_to_num(0.0, 0.0)
        allowed = torch.zeros_like(size)
        if ops.is_real(got):
            step = torch.finfo(got.dtype).tiny * torch.finfo(got.dtype).eps
            if twin_of(ops.name_of(self.operator))[1]:  # it sums terms that may each underflow
                step *= max(max(one.shape, default=1) for one in self._reals()) ** 0.5
            typical = size.square().mean().sqrt().item()
            allowed = self.plain * (self.eps * size.clamp(min=typical) + step)
        yield allowed
        if ops.is_real(got):  # at a step, as of `floor`, the output jumps in one direction alone
            up, down = (self._distance(name, number, expected) for name in ("up", "down"))
            allowed = allowed + OVER_MOVED * torch.minimum(up, down).max() + torch.maximum(up, down)
            yield allowed
        if self.is_gpu:
            own = self._distance("float32", number, expected)
            allowed = allowed + (OVER_CPU * own.max() if ops.is_real(got) else own)
            yield allowed
        if any(isinstance(value, float) for value in self.arguments.values()):
            yield allowed + self._distance("scalars", number, expected)

    def judge(self, number: int, got: Tensor, reference: Tensor) -> Verdict:
        if got.shape != reference.shape:
            return Verdict("wrong", f"its shape is {list(got.shape)}, not {list(reference.shape)}")
        stored = reference.to(got.dtype) if ops.is_real(got) else reference
        if ops.is_real(stored) and (stored.isnan() | (stored == math.inf)).any():
            return Verdict("unchecked", "the right result is not finite", again=True)
        expected, actual = _wide(reference), _wide(got)
        error = (actual - expected).abs().masked_fill_(got == stored, 0.0)  # a mask has -inf
        for allowed in self.widths(number, got, expected):
            shares = (error / allowed).masked_fill_(error == 0, 0.0).nan_to_num_(math.inf)
            if (used := shares.max().item()) <= 0.5:
                break
        if used <= 1:
            return Verdict("pass", "", used, again=not (expected.abs() > allowed).any())
        bad = shares > 1
        worst = error[bad].max().item() / max(
            expected.abs().nan_to_num(0.0, 0.0).max().item(), 1e-300
        )
        how = (
            f"by up to {worst * 100:.2g}% of the largest" if math.isfinite(worst) else "not finite"
        )
        return Verdict(
            "wrong",
            f"{int(bad.sum()):,} of {bad.numel():,} elements are wrong, {how}",
            min(used, 1e9),
        )


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _writes_twice(operator: Operator, arguments: Arguments) -> bool:
    """Of two values for one place, either may stay."""
    name, counts = (
        ops.name_of(operator).strip("_"),
        torch.zeros_like(arguments.get("self", torch.zeros(())), dtype=torch.float64),
    )
    if name in ("index_put", "index_put_impl") and not arguments.get("accumulate"):
        counts = torch.ops.aten.index_put(counts, arguments["indices"], counts.new_ones(()), True)
    elif name == "scatter" and "src" in arguments:
        counts.scatter_add_(
            arguments["dim"], arguments["index"], arguments["index"].double().fill_(1)
        )
    elif name == "index_copy":
        counts = arguments["index"].bincount()
    return bool((counts > 1).any())


def compare(operator: Operator, before: Arguments, outputs: list[Any], is_gpu: bool) -> Verdict:
    """`before` are the arguments as they were, and `outputs` what the card made: all on the CPU."""
    inputs, got = list(ops.tensors_in(before)), _chosen(operator, before, outputs)
    if not is_gpu and not any(one.dtype in NARROW for one in ops.tensors_in([inputs, outputs])):
        return Verdict("unchecked", "float64 would be the same kernel")
    try:
        reference = on_the_cpu(operator, before)
    except Exception:
        if not is_gpu:
            raise
        reference = on_the_cpu(operator, before, torch.float32)
    allowance = Allowance(
        operator, before, _precision(operator, [*inputs, *ops.tensors_in(outputs)], is_gpu), is_gpu
    )
    verdicts = [
        allowance.judge(number, one, expected)
        for number, (one, expected) in enumerate(zip(got, reference))
        if one is not None and expected is not None and (one.numel() or expected.numel())
        if ops.name_of(operator).endswith("_backward")
        <= bool(one.numel())  # one that was not asked for
    ]
    for status in ("wrong", "unchecked"):
        for verdict in (one for one in verdicts if one.status == status):
            if _writes_twice(operator, before):
                return Verdict("unchecked", "it writes twice to one place", again=True)
            return verdict
    if all(one.again for one in verdicts):
        return Verdict("unchecked", "the right result is zero, or too near it", again=True)
    return Verdict("pass", "", max(one.used for one in verdicts))

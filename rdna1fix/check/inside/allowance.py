"""Work out how far a correct result may be from the CPU's. docs/check.md gives the rule."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any, Callable, Iterator

import torch

from . import operators as ops
from .excuses import is_pointwise
from .operators import Arguments, Operator, Tensor
from .reference import NoReference
from .rounding import known_rounding
from .twins import family_of

TF32_EPS = 2.0**-10
#: The error that is allowed in any output, in eps: for float32, and for the shorter types.
_MARGIN, _SHORT_MARGIN = 1024, 8
#: How far the inputs are moved to see what their rounding can do, in eps.
_MOVE, _SHORT_MOVE = 256, 1
#: The margins over what moved inputs do to the output, and over the error of the CPU's float32.
_OVER_MOVED, _OVER_CPU = 4, 16

#: Repeats the call on the CPU, with these arguments and in this type.
Repeat = Callable[[Any, Any], Any]


def eps_of(operator: Operator, tensors: list[Tensor], is_gpu: bool) -> float:
    """Return the precision of the coarsest type in a call."""
    types = {one.dtype for one in tensors if ops.is_real(one)}
    eps = max((float(torch.finfo(dtype).eps) for dtype in types), default=0.0)
    if is_gpu and eps < TF32_EPS and torch.float32 in types and _may_use_tf32(operator):
        return TF32_EPS
    return eps


def _may_use_tf32(operator: Operator) -> bool:
    """Return whether an NVIDIA card may round this operator's float32 to TF32."""
    name = ops.name_of(operator)
    if torch.version.hip or not torch.version.cuda:
        return False
    try:
        if "conv" in name or "rnn" in name:
            return bool(torch.backends.cudnn.allow_tf32)
        return name.rstrip("_").endswith(("mm", "mv")) and torch.backends.cuda.matmul.allow_tf32
    except RuntimeError:  # the program has used the newer settings, so it has chosen TF32
        return True


class Allowance:
    """The error that is allowed in one piece of a call. Its `arguments` are on the CPU."""

    def __init__(
        self, operator: Operator, arguments: Arguments, repeat: Repeat, eps: float, is_gpu: bool
    ) -> None:
        self._operator = operator
        self._arguments = arguments
        self._repeat = repeat
        self._eps, self._is_gpu = eps, is_gpu
        self._margin, self._move = _MARGIN, eps * _MOVE
        if eps >= TF32_EPS:
            self._margin = _SHORT_MARGIN
            self._move = eps * _SHORT_MOVE
        self._runs: dict[str, list[Any]] = {}

    def least(self, dtype: Any, typical: float) -> float:
        """Return the error allowed in a real element that is no larger than `typical`."""
        underflow = float(torch.finfo(dtype).tiny * torch.finfo(dtype).eps)
        if family_of(self._operator):  # it sums terms that may each underflow
            underflow *= math.sqrt(max(max(one.shape, default=1) for one in self._reals()))
        return self._margin * (self._eps * typical + underflow)

    def plain(self, dtype: Any, size: Tensor, typical: float) -> Tensor:
        """Return the basic error allowed in each element. `size` is that of the right result."""
        if not (dtype.is_floating_point or dtype.is_complex):
            return torch.zeros_like(size)
        return size.clamp(min=typical).mul_(self._margin * self._eps).add_(self.least(dtype, 0.0))

    def extras(self, number: int, dtype: Any, expected: Tensor) -> Iterator[Tensor]:
        """Yield further errors that may be allowed in output `number`.

        Each one costs runs on the CPU, so the caller stops as soon as the result fits.
        """
        is_real = dtype.is_floating_point or dtype.is_complex

        def distance(name: str, make: Callable[[], Arguments], wide: Any = torch.float64) -> Tensor:
            other = self._other_run(name, make, wide, number, expected)
            return (other - expected).abs().nan_to_num(0.0, 0.0)

        if is_real:  # at a step, as of `floor`, the output jumps in one direction alone
            up = distance("up", lambda: self._moved(self._move))
            down = distance("down", lambda: self._moved(-self._move))
            both_ways = torch.minimum(up, down)
            if not self._has_one_input_for_each_output():
                both_ways = both_ways.max()  # in a sum, the moves may cancel by chance
            yield _OVER_MOVED * both_ways + torch.maximum(up, down)
        if is_real and "grid" in self._arguments:
            # Each of the two coordinates may cross into another cell.
            for seed in range(2, 8):
                yield distance(f"seed {seed}", functools.partial(self._moved, self._move, seed))
        if self._is_gpu:
            own = distance("float32", lambda: self._arguments, torch.float32)
            yield _OVER_CPU * own.max() if is_real else own
        if self._is_gpu and dtype in ops.HALF:  # PyTorch may round each step of it to this type
            yield _OVER_MOVED * distance("own type", lambda: self._arguments, None).max()
        if self._reals() and any(isinstance(one, float) for one in self._arguments.values()):
            yield distance("scalars", self._with_rounded_scalars)
        if is_real and (rounding := known_rounding(ops.name_of(self._operator))):
            extra = rounding(self._wide(), number, self._eps, self._rerun)
            yield (torch.zeros_like(expected.real) + extra).nan_to_num(0.0, 0.0)

    def _has_one_input_for_each_output(self) -> bool:
        name, reals = ops.name_of(self._operator), self._reals()
        is_unary = is_pointwise(self._operator) and len(reals) == 1
        is_nearest = "grid_sampler" in name and self._arguments.get("interpolation_mode") == 1
        return is_unary or is_nearest

    def _wide(self) -> Arguments:
        return ops.as_type(self._arguments, torch.float64, ops.NARROW)

    def _rerun(self, changes: Arguments) -> Any:
        try:
            return self._repeat({**self._wide(), **changes}, torch.float64)
        except NoReference:
            return []

    def _other_run(
        self, name: str, make: Callable[[], Arguments], dtype: Any, number: int, expected: Tensor
    ) -> Tensor:
        """Return one output of a run with other arguments, or `expected` if the CPU refuses it."""
        if name not in self._runs:
            self._runs[name] = []
            with contextlib.suppress(NoReference):
                self._runs[name] = self._repeat(make(), dtype)
        outputs = self._runs[name]
        if number >= len(outputs):
            return expected
        other = outputs[number]
        if other is None or other.shape != expected.shape:
            return expected
        return other.to(expected.dtype)

    def _reals(self) -> list[Tensor]:
        return [one for one in ops.tensors_in(self._arguments) if one.is_floating_point()]

    def _moved(self, share: float, seed: int = 1) -> Arguments:
        """Return the arguments with each real input made larger or smaller by this share.

        The same seed gives the same directions.
        """
        generator = torch.Generator().manual_seed(seed)

        def move(tensor: Tensor, size: Any) -> Tensor:
            if tensor.dtype not in (torch.float64, torch.complex128):
                return tensor
            up = torch.randint(2, tensor.shape, generator=generator, dtype=torch.int8, device="cpu")
            return tensor + size * up.double().mul_(2 * share).sub_(share)

        wide = self._wide()
        moved = ops.each_tensor(wide, lambda tensor: move(tensor, tensor.nan_to_num(0.0, 0.0, 0.0)))
        if "grid" in wide:  # a sampler adds 1 to each coordinate, and rounds that
            moved["grid"] = move(wide["grid"], wide["grid"].abs() + 2 * self._eps / self._move)
        return moved

    def _with_rounded_scalars(self) -> Arguments:
        dtype = self._reals()[0].dtype

        def rounded(value: Any) -> Any:
            if not isinstance(value, float):
                return value
            return torch.tensor(value, dtype=torch.float64, device="cpu").to(dtype).double().item()

        return ops.each(self._arguments, rounded)

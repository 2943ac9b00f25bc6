"""Keep a call's inputs as they were, and see afterwards that the card has left them alone."""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import Any, Callable, Iterator

import torch

from . import operators as ops
from .operators import Arguments, Operator, Tensor

#: Brings the tensors in a value to the CPU. With True, it also copies those that are there.
Fetch = Callable[[Any, bool], Any]

#: The inputs that a call changes must be copied first. This is the most that we copy.
MOST_BYTES_CHANGED = 1 << 30
#: Inputs that are only read are copied if they are this small together. Larger ones stay on the
#: card, and we keep a checksum.
_MOST_BYTES_READ = 4 << 20
_ELEMENTS_AT_A_TIME = 1 << 20
_MOST_WRITES_KEPT = 20_000
_WHOLE_TYPES = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
#: Vendors' libraries keep their own state in these arguments.
_SCRATCH = ("reserve", "reserveSpace", "workspace", "dropout_state", "weight_buf", "noise")
#: They replace all of `self`, so its old values do not matter.
_REPLACING = ("copy_", "fill_", "zero_", "_foreach_zero_", "_foreach_copy_")


def size_in_bytes(tensors: list[Tensor]) -> int:
    """Return the total size of the tensors' elements."""
    return sum(one.numel() * one.element_size() for one in tensors)


def in_parts(tensor: Tensor, most: int = _ELEMENTS_AT_A_TIME) -> Iterator[Tensor]:
    """Yield views that together cover the tensor, each small enough to bring to the CPU."""
    if tensor.numel() <= most:
        yield tensor
        return
    long_dims = [dim for dim, length in enumerate(tensor.shape) if length > 1]
    outermost = max(long_dims, key=tensor.stride)
    for half in tensor.chunk(2, outermost):
        yield from in_parts(half, most)


def _bits(tensor: Tensor) -> Tensor:
    """Return the same memory as integers, so that a NaN equals itself."""
    tensor = tensor.resolve_conj().resolve_neg()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor)
    return tensor.view(_WHOLE_TYPES[tensor.element_size()])


def _checksum(tensor: Tensor, fetch: Fetch) -> list[int]:
    sums = []
    for part in in_parts(tensor):
        bits = _bits(fetch(part, False))
        sums.append(int(bits.sum(dtype=bits.dtype)))  # it may wrap around
    return sums


def overwritten(operator: Operator, arguments: Arguments) -> list[Tensor]:
    """Return the inputs whose old values a call needs and destroys, also through another view."""
    names = ops.written(operator, arguments)
    if not names:
        return []
    storages = {ops.storage_of(one) for one in ops.tensors_in([arguments[n] for n in names])}
    unread = set(ops.out_names(operator))
    if ops.name_of(operator) in _REPLACING:
        unread.add("self")
    read = ops.tensors_in([value for name, value in arguments.items() if name not in unread])
    return [one for one in read if ops.storage_of(one) in storages]


def with_copies(operator: Operator, arguments: Arguments, copies: dict[int, Tensor]) -> Arguments:
    """Return the arguments as they were before the call. `copies` are by the id of each tensor.

    An `out` argument becomes an empty tensor, which PyTorch resizes. One that is replaced is zeros.
    """

    def empty(tensor: Tensor) -> Tensor:
        return torch.empty(0, dtype=tensor.dtype, device="cpu")

    def zeros(tensor: Tensor) -> Tensor:
        return torch.zeros((), dtype=tensor.dtype, device="cpu").expand(tensor.shape)

    before = ops.each_tensor(arguments, lambda one: copies.get(id(one), one))
    if ops.name_of(operator) in _REPLACING:
        before["self"] = ops.each_tensor(before["self"], zeros)
    for name in ops.out_names(operator):
        before[name] = ops.each_tensor(before[name], empty)
    return before


class KeptInputs:
    """Keeps a call's inputs. It is made before the call, and `arguments` are as they were then."""

    def __init__(self, operator: Operator, arguments: Arguments, fetch: Fetch) -> None:
        self._fetch = fetch
        destroyed = overwritten(operator, arguments)
        copies = {id(one): fetch(one, True) for one in destroyed}
        passed_over = {*ops.written(operator, arguments), *_SCRATCH}
        self._read = [
            (name, one)
            for name, value in arguments.items()
            for one in ops.tensors_in(value)
            if name not in passed_over and id(one) not in copies
        ]
        self._checksums = {}
        if size_in_bytes([one for _, one in self._read]) <= _MOST_BYTES_READ:
            copies.update({id(one): fetch(one, True) for _, one in self._read})
        else:
            self._checksums = {id(one): _checksum(one, fetch) for _, one in self._read}
        self._copies = copies
        self.arguments = with_copies(operator, arguments, copies)

    def changed(self) -> str:
        """Return the name of an input that the call changed but should only have read, or ""."""
        for name, tensor in self._read:
            if id(tensor) in self._checksums:
                is_same = _checksum(tensor, self._fetch) == self._checksums[id(tensor)]
            else:
                now = self._fetch(tensor, False)
                is_same = torch.equal(_bits(now), _bits(self._copies[id(tensor)]))
            if not is_same:
                return str(name)
        return ""


class Writes:
    """Records which memory each thread has changed lately.

    A change by another thread is not a fault of the card.
    """

    def __init__(self) -> None:
        self._now: dict[int, list[Tensor]] = {}
        self._earlier: deque[tuple[float, int, list[int]]] = deque(maxlen=_MOST_WRITES_KEPT)

    def begin(self, tensors: Any) -> None:
        """Note that this thread starts to change these tensors."""
        self._now[threading.get_ident()] = tensors

    def end(self) -> None:
        """Note that this thread has finished its change."""
        thread = threading.get_ident()
        if storages := _storages_of(self._now[thread]):
            self._earlier.append((time.monotonic(), thread, storages))
        del self._now[thread]

    def by_others(self, arguments: Arguments, since: float) -> bool:
        """Return whether another thread changed one of these tensors, or another process could."""
        tensors = ops.tensors_in(arguments)
        if any(one.is_cpu and one.is_shared() for one in tensors):
            return True
        writes = [(who, _storages_of(what)) for who, what in list(self._now.items())]
        writes += [(who, what) for when, who, what in list(self._earlier) if when >= since]
        ours = set(_storages_of(tensors))
        return any(who != threading.get_ident() and ours & set(what) for who, what in writes)


def _storages_of(tensors: Any) -> list[int]:
    return [ops.storage_of(one) for one in tensors if one.layout is torch.strided]

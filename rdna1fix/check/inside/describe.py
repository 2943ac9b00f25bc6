"""Describe a call for the report: where the program makes it, and how to make it again."""

from __future__ import annotations

import json
import os
import sys
import sysconfig
import traceback
from typing import Any

import torch

from . import operators as ops
from .inputs import Fetch, in_parts
from .operators import Arguments, Operator, Tensor
from .roles import is_ordinary
from .twins import twin_of

_TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTHONS = (sysconfig.get_path("stdlib") + os.sep, os.path.join(sys.prefix, "bin", ""), "<frozen")
_ELEMENTS_LOOKED_AT = 4096


def _stack(frame: Any) -> list[tuple[str, int, str]]:
    """Return the file, line and function of each frame.

    Keeping the frames themselves would keep the program's tensors alive.
    """
    return [
        (f.f_code.co_filename, line, f.f_code.co_name) for f, line in traceback.walk_stack(frame)
    ]


def where(start: str) -> str:
    """Return the line that makes this call, in the owner's code or else in a library.

    A GPU's backward pass has a thread of its own. The line is then taken from the thread that
    called `backward`.
    """
    stacks = [_stack(sys._getframe())]
    if all(file.startswith((_TORCH, _OURS)) for file, _, _ in stacks[0]):
        others = [_stack(frame) for frame in sys._current_frames().values()]
        stacks = [one for one in others if {"backward", "grad"} & {name for *_, name in one[:3]}]
    places = [(file, line) for stack in stacks for file, line, _ in stack]
    places = [place for place in places if not place[0].startswith((_TORCH, _OURS, *_PYTHONS))]
    if not places:
        return ""
    owners_places = [place for place in places if "-packages/" not in place[0]]
    file, line = (owners_places or places)[0]
    file = file.rpartition("-packages/")[2]
    if file.startswith(start + os.sep):
        file = file[len(start + os.sep) :]
    return f"{os.path.normpath(file)}:{line}"


def _without_prefix(value: Any) -> str:
    """Return a name such as `float32` for `torch.float32`."""
    return str(value)[len("torch.") :]


def _about(tensor: Tensor, fetch: Fetch | None) -> dict[str, Any]:
    """Describe a tensor well enough to make up a similar one. Its values are left out."""
    about: dict[str, Any] = dict(
        shape=list(tensor.shape), stride=list(tensor.stride()), dtype=_without_prefix(tensor.dtype)
    )
    if not fetch:
        about["positive"] = tensor.ndim == 1  # it may be a variance
    elif tensor.numel() and not tensor.is_complex():
        values = fetch(next(in_parts(tensor, _ELEMENTS_LOOKED_AT)), False).double()
        if tensor.is_floating_point():
            about["positive"] = bool(values.min() >= 0)
        else:
            count = max(int(values.max()), 0) + 1
            about["below"] = 1 << min(count.bit_length() - 1, 62)
    return about


def _as_json(value: Any, fetch: Fetch | None) -> Any:
    """Return a value as JSON can hold it.

    A tensor becomes a dict with the key `tensor`, and a constant of PyTorch one with `torch`.
    """

    def change(one: Any) -> Any:
        if isinstance(one, torch.Tensor):
            if is_ordinary(one):
                return {"tensor": _about(one, fetch)}
            return None
        if isinstance(one, torch.device):
            return {"torch": "device"}
        if one is None or isinstance(one, (bool, int, float, str)):
            return one
        if str(one).startswith("torch."):
            return {"torch": _without_prefix(one)}
        return None

    return ops.each(value, change)


def _on_meta(tensor: Tensor) -> Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def recipe(operator: Operator, arguments: Arguments, fetch: Fetch | None) -> str:
    """Return, as JSON, what the script for a bug report needs to make this call again.

    The script reaches a vendor's operator through its twin.
    """
    twin = twin_of(operator)
    if twin and all(map(is_ordinary, ops.tensors_in(arguments))):
        call = twin.make(ops.each_tensor(arguments, _on_meta))
        if twin.family and isinstance(call.function, str):
            about = dict(operator=call.function, args=_as_json(call.args, None))
            return json.dumps(dict(about, options=call.options or {}, backward=call.is_backward))
    args, options = ops.call(operator, _as_json(arguments, fetch), lambda *a, **k: (a, k))
    return json.dumps(
        dict(operator=ops.label(operator), args=args, options=options, backward=False)
    )


def dtype_and_shapes(arguments: Arguments) -> dict[str, Any]:
    """Return the data type of a call and the shapes of its tensors."""
    tensors = ops.tensors_in(arguments)
    reals = [one for one in tensors if ops.is_real(one)] or tensors
    dtype = arguments.get("dtype") or torch.get_default_dtype()
    if reals:
        dtype = reals[0].dtype
    shapes = [[] if one.is_nested else list(one.shape) for one in tensors]
    return dict(dtype=_without_prefix(dtype), shapes=shapes)

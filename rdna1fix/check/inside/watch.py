"""A dispatch mode that marks every call on the card, and compares the first of each kind."""

from __future__ import annotations

import atexit
import functools
import itertools
import json
import os
import re
import threading
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from . import detours, on_each_thread
from . import operators as ops
from .compare import Verdict, compare, on_the_cpu, outputs_of
from .journal import Recorder, describe, where
from .operators import Arguments, Operator
from .twins import Unwatched, twin_of

SETTINGS = json.loads(os.environ["RDNA1FIX_CHECK"])
DEVICE: str = SETTINGS["device"]
IS_GPU = DEVICE == "cuda"
#: So that a run of any length takes no more memory.
MOST_CALLS, MOST_SCALARS = 50_000, 4
#: The copies and the references of a call take about this much for each element of it.
BYTES_PER_ELEMENT = 48
MOST_ELEMENTS = 1 << 27
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_PROGRAMS_OWN = re.compile(
    r"out of memory|can't allocate|same (device|dtype|type)|scalar type|[Ii]nput type"
    r"|should be the same|[Ee]xpected .*(dtype|type|device)|[Ff]ound dtype"
)

recorder = Recorder(SETTINGS["folder"])
numbers = itertools.count(1)


class Seen:
    """One distinct call. It is compared on its `due`th time, and never if that is 0."""

    def __init__(self) -> None:
        self.number, self.times, self.due = next(numbers), 0, 1


seen: dict[int, dict[int, Seen]] = {}
found_wrong: set[str] = set()
os.register_at_fork(after_in_child=seen.clear)


@functools.lru_cache(maxsize=None)
def is_card(index: int | None) -> bool:
    """Another GPU is passed over. An override falsifies the target, so then none is."""
    if not IS_GPU:
        return True
    index = torch.cuda.current_device() if index is None else index
    found = torch.cuda.get_device_properties(index)
    target = str(getattr(found, "gcnArchName", ""))
    is_other = SETTINGS["rdna1"] and target.startswith("gfx") and not target.startswith("gfx101")
    if SETTINGS["index"] not in (None, index) or (
        is_other and "HSA_OVERRIDE_GFX_VERSION" not in os.environ
    ):
        return False
    recorder.tell(event="gpu", name=found.name)
    return True


@functools.lru_cache(maxsize=None)
def role_of(operator: Operator) -> str:
    """`idle`, `composite`, or why it cannot be compared, if it cannot."""
    if not isinstance(operator, torch._ops.OpOverload):
        return "idle"
    name, space = ops.name_of(operator), operator.namespace
    if space in ("prim", "profiler") or "c10d" in space:
        return "idle"
    own_kernel = any(
        ops.has_kernel(operator, key) for key in (DEVICE.upper(), "CompositeExplicitAutograd")
    )
    if ops.has_kernel(operator, "CompositeImplicitAutograd") and not own_kernel:
        return "composite"
    if ops.IDLE.fullmatch(name) or operator.is_view or torch.Tag.inplace_view in operator.tags:
        return "idle"
    if space not in ("aten", "torchvision"):
        return "it is not one of PyTorch's own"
    if torch.Tag.nondeterministic_seeded in operator.tags and not twin_of(name)[0]:
        return "it is random"
    return "it has more than one right result" if ops.NOT_UNIQUE.fullmatch(name) else ""


def _kind(value: Any, scalars: list[Any]) -> Any:
    if isinstance(value, torch.Tensor):
        return (value.shape, value.stride(), value.dtype, value.is_cuda)
    if isinstance(value, (list, tuple)):
        return tuple(_kind(item, scalars) for item in value)
    if isinstance(value, float):
        scalars.append(str(value))
        return value == 0
    return (
        value
        if value is None or isinstance(value, (int, str, torch.dtype, torch.memory_format))
        else type(value)
    )


@functools.lru_cache(maxsize=None)
def _scalar_names(operator: Operator) -> set[str]:
    return {one.name for one in operator._schema.arguments if str(one.type) in ("number", "Tensor")}


def _find(operator: Operator, arguments: Arguments) -> Seen:
    """A learning rate or a step's number is new every time, so only the first few count as new."""
    scalars: list[Any] = []
    counted = _scalar_names(operator)
    values = [float(v) if type(v) is int and n in counted else v for n, v in arguments.items()]
    kind = hash((operator, tuple(arguments), _kind(values, scalars)))
    if kind not in seen and len(seen) >= MOST_CALLS:
        kind, scalars = hash(operator), []
        if kind not in seen:
            recorder.tell(
                event="note",
                text=f"Past {MOST_CALLS:,} distinct calls, new shapes were not compared.",
            )
    variants = seen.setdefault(kind, {})
    key = hash(tuple(scalars))
    if key not in variants and len(variants) >= MOST_SCALARS:
        return next(iter(variants.values()))
    return variants.get(key) or variants.setdefault(key, Seen())


def _too_large(operator: Operator, arguments: Arguments, more: Any = ()) -> str:
    count = sum(one.numel() for one in ops.tensors_in([arguments, more]))
    if "key" in arguments and "query" in arguments:
        count += arguments["query"].shape[:-1].numel() * arguments["key"].shape[-2]
    if count < 1 << 20:
        return ""
    with open("/proc/meminfo") as file:
        free = int(re.findall(r"MemAvailable: *(\d+)", file.read())[0]) << 10
    fits = count <= min(MOST_ELEMENTS, free // BYTES_PER_ELEMENT)
    return "" if fits else f"it is too large to compare ({count:,} elements)"


def _why_not(operator: Operator, arguments: Arguments) -> str:
    name = ops.name_of(operator)
    if twin_of(name)[1]:
        has_dropout = arguments.get("train", True) and arguments.get("num_layers", 2) > 1
        if has_dropout and (arguments.get("dropout_p") or arguments.get("dropout")):
            return "its dropout is random"
        if name.replace("_backward", "") in found_wrong - {name}:
            return "its forward pass is wrong"
    return role_of(operator) or _too_large(operator, arguments)


def _tell_of(
    call: Seen, operator: Operator, arguments: Arguments, copies: Arguments | None
) -> None:
    """With what a script needs to make this call again."""
    tensors = list(ops.tensors_in(arguments))
    reals = [one for one in tensors if ops.is_real(one)] or tensors
    dtype = reals[0].dtype if reals else arguments.get("dtype") or torch.get_default_dtype()
    blank = ops.each_tensor(
        arguments, lambda t: torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device="meta")
    )
    make = twin_of(ops.name_of(operator))[0]
    twin = make(copies or blank) if make else None
    if twin and "." in twin.operator:
        backward = any(one is not None for one in twin.upstream)
        recipe = dict(
            operator=twin.operator,
            args=describe(twin.args),
            options=twin.options or {},
            backward=backward,
        )
    else:
        args, options = ops.call(operator, describe(copies or blank), lambda *a, **k: (a, k))
        recipe = dict(operator=ops.label(operator), args=args, options=options, backward=False)
    recorder.tell(
        event="call",
        number=call.number,
        name=ops.label(operator),
        dtype=str(dtype)[6:],
        shapes=[list(one.shape) for one in tensors],
        where=where(SETTINGS["start"]),
        choices=detours.choices(operator, arguments, DEVICE),
        recipe=json.dumps(recipe),
    )


def _is_the_cards_error(operator: Operator, arguments: Arguments, error: Exception) -> bool:
    """The CPU takes the same call. If the card can no longer give its arguments, it is at fault."""
    if _PROGRAMS_OWN.search(str(error)):
        return False
    try:
        copies = ops.on_cpu(arguments)
    except Exception:
        return True
    if role_of(operator) or _too_large(operator, arguments):
        return bool(re.search(r"(?i)\b(hip|cuda|miopen|rocblas)\w* ?(error|status)", str(error)))
    try:
        on_the_cpu(operator, copies)
    except Exception:
        return False
    return True


def _on_the_card(call: Seen, operator: Operator, args: Any, kwargs: Any, device: Any) -> Any:
    """Kernels run late, so without the wait a crash would be blamed on the next operator."""
    recorder.working_on(call.number)
    try:
        result = operator(*args, **kwargs)
        if IS_GPU:
            torch.cuda.synchronize(device)
    except Exception as error:
        recorder.working_on(0)
        if _is_the_cards_error(operator, ops.bind(operator, args, kwargs), error):
            said = str(error).strip().partition("\n")[0][:300]
            _tell(call, Verdict("error", f"{type(error).__name__}: {said}"))
        else:
            _tell(call, Verdict("unchecked", "the program's own call failed", again=True))
        raise
    finally:
        recorder.working_on(0)
    return result


def _tell(call: Seen, verdict: Verdict) -> None:
    call.due = 2 * call.times if verdict.again else 0
    recorder.tell(
        event="verdict",
        number=call.number,
        status=verdict.status,
        detail=verdict.detail,
        used=verdict.used,
    )


def _compared(call: Seen, operator: Operator, args: Any, kwargs: Any, device: Any) -> Any:
    arguments = ops.bind(operator, args, kwargs)
    reason = _why_not(operator, arguments)
    before = None if reason else ops.on_cpu(arguments)
    _tell_of(call, operator, arguments, before)
    result = _on_the_card(call, operator, args, kwargs, device)
    reason = reason or _too_large(operator, arguments, result)
    if before is None or reason:
        _tell(call, Verdict("unchecked", reason))
        return result
    recorder.tell(event="back", number=call.number)
    try:
        outputs = ops.on_cpu({"all": outputs_of(operator, arguments, result)})["all"]
        _tell(call, verdict := compare(operator, before, outputs, IS_GPU))
        if verdict.status == "wrong":
            found_wrong.add(ops.name_of(operator))
    except Exception as error:
        said = str(error).strip().partition("\n")[0][:100]
        _tell(call, Verdict("unchecked", f"the CPU cannot repeat it ({said})"))
    return result


def _card_of(tensors: list[Any], kwargs: Any) -> Any:
    """The device, if this is work for the card on tensors of the ordinary kind."""
    for one in tensors:
        if (
            type(one) not in _PLAIN
            or one.layout != torch.strided
            or one.is_nested
            or one.is_quantized
            or one.is_meta
        ):
            return None
    devices = [one.device for one in tensors] + [kwargs.get("device") or torch.device("cpu")]
    if not IS_GPU and any(one.type != "cpu" for one in devices):
        return None
    device = next((one for one in devices if one.type == DEVICE), None)
    if device is None or not is_card(device.index):
        return None
    return None if IS_GPU and torch.cuda.is_current_stream_capturing() else device


class Watcher(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the compiler would be imported into every program

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(
        self, operator: Operator, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, role = kwargs or {}, role_of(operator)
        device = None if role == "idle" else _card_of(list(ops.tensors_in([args, kwargs])), kwargs)
        if device is None:
            return operator(*args, **kwargs)
        if role == "composite":  # under inference_mode these arrive whole
            with self:
                return ops.call_kernel(operator, detours.chooser_key(operator), *args, **kwargs)
        call = _find(operator, ops.bind(operator, args, kwargs))
        call.times += 1
        run = _compared if call.times == call.due else _on_the_card
        return run(call, operator, args, kwargs, device)


def enter() -> None:
    is_watched = any(isinstance(mode, Watcher) for mode in _get_current_dispatch_mode_stack())
    if not is_watched and not isinstance(threading.current_thread(), Unwatched):
        Watcher().__enter__()


def _goodbye() -> None:
    if seen:
        recorder.tell(event="exit")


def start() -> None:
    atexit.register(_goodbye)
    on_each_thread.append(enter)
    enter()

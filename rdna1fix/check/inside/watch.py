"""Install the dispatch mode through which every operator of the program passes."""

from __future__ import annotations

import atexit
import faulthandler
import functools
import json
import os
import re
import signal
import threading
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from . import detours, roles
from . import operators as ops
from .card import Settings, WatchedCard
from .checker import Checker
from .operators import Operator
from .repeats import key_of
from .threads import on_each_thread
from .twins import Unwatched

#: The compiler's tensors, which hold no data.
_COMPILERS_TENSORS = ("FakeTensor", "FunctionalTensor")
_NO_DISPATCH = torch.Tensor.__torch_dispatch__
#: The layers that give lazy tensors their values. Kernels use such tensors inside.
#: An old PyTorch lacks these constants, and is given their names, which is slower.
_LAZY_TENSORS = [
    getattr(torch._C.DispatchKey, name, name) for name in ("Conjugate", "Negative", "ZeroTensor")
]


#: With False, this turns one of PyTorch's upper layers on. They are off below a mode, and PyTorch
#: puts them back as they were when the mode returns.
_set_excluded = torch._C._dispatch_tls_set_dispatch_key_excluded


def _traced(state: Any, operator: Operator, *args: Any, **kwargs: Any) -> Any:
    """Let torch.jit.trace record the program's call, and none of ours."""
    torch._C._set_tracing_state(state)
    try:
        return operator(*args, **kwargs)
    finally:
        torch._C._set_tracing_state(None)


class Watcher(ops.DispatchMode):
    """Hands the card's calls to the checker, and leaves the rest alone. Each thread has one."""

    supports_higher_order_operators = True

    def __init__(self, card: WatchedCard, process: WatchedProcess) -> None:
        super().__init__()
        self._card, self._process = card, process
        self._roles: dict[int, str] = {}  # by id, as an operator's own hash is slow

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Tell PyTorch that this mode need not see the compiler's own work."""
        return True

    def __torch_dispatch__(
        self, operator: Operator, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        subclasses = None
        if types:
            subclasses = [
                one.__name__ for one in types if one.__torch_dispatch__ is not _NO_DISPATCH
            ]
        if subclasses and not any(name in _COMPILERS_TENSORS for name in subclasses):
            self._note_subclass(subclasses[0], operator, args)
            return NotImplemented  # PyTorch now asks the subclass, with this mode still on
        role = self._roles.get(id(operator)) or self._role_of(operator)
        with torch._C.DisableTorchFunction():
            if subclasses or role == "idle":
                return operator(*args, **kwargs)
            for key in _LAZY_TENSORS:
                _set_excluded(key, False)
            if role == "changes lists":
                _set_excluded("ADInplaceOrView", False)  # it counts the versions of the tensors
            state = torch._C._get_tracing_state()
            if state is None:
                return self._dispatch(operator, role, operator, args, kwargs)
            _set_excluded("Tracer", False)
            torch._C._set_tracing_state(None)
            try:
                run = functools.partial(_traced, state, operator)
                return self._dispatch(operator, role, run, args, kwargs)
            finally:
                torch._C._set_tracing_state(state)

    def _role_of(self, operator: Operator) -> str:
        if not isinstance(operator, torch._ops.OpOverload):
            return "idle"
        if roles.is_composite(operator, self._card.kind):
            role = "composite"
        elif roles.is_idle(operator):
            role = "idle"
        elif re.fullmatch(r"_foreach_\w+_", ops.name_of(operator)):
            role = "changes lists"
        else:
            role = "work"
        return self._roles.setdefault(id(operator), role)

    def _note_subclass(self, name: str, operator: Operator, args: Any) -> None:
        with torch._C.DisableTorchFunction():
            on_card = any(one.device.type == self._card.kind for one in ops.tensors_in(args))
        if on_card and not roles.is_idle(operator):
            self._process.checker().recorder.note(
                f"The tensor subclass {name} computes operators in its own way. "
                "Only what it passes on to PyTorch was seen."
            )

    def _dispatch(self, operator: Operator, role: str, run: Any, args: Any, kwargs: Any) -> Any:
        key = None
        checker = self._process.made_checker
        if checker and role == "work" and run is operator:
            key = key_of(operator, args, kwargs)
            if repeat := checker.fast_path_for(key):
                return checker.repeat(repeat, operator, args, kwargs)
        tensors = ops.tensors_in([*args, *kwargs.values()])
        device = self._card.device_of(tensors, kwargs)
        if device is None:
            return run(*args, **kwargs)
        if role == "composite":  # under inference_mode these arrive whole
            with self:
                return ops.call_kernel(operator, detours.chooser_key(operator), *args, **kwargs)
        given = ops.bind(operator, args, kwargs)
        arguments = roles.as_plain(given, tensors)
        call = functools.partial(run, *args, **kwargs)
        if arguments is not given:  # tensor subclasses never take the fast path
            key = None
        return self._process.checker().check(operator, arguments, device, call, key)


class WatchedProcess:
    """Starts the watch in each thread, and gives the process its checker on first use."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._card = WatchedCard(settings)
        self.made_checker: Checker | None = None
        self._lock = threading.Lock()
        self._fault_file: int | None = None

    def checker(self) -> Checker:
        """Return the process's checker, and make it if this is the first use."""
        if self.made_checker is None:
            with self._lock:
                if self.made_checker is None:
                    checker = Checker(self._settings, self._card)
                    self._fault_file = checker.recorder.journal.record_signals(self._fault_file)
                    self.made_checker = checker
        return self.made_checker

    def after_fork(self) -> None:
        """Forget the parent's checker in a child process, which keeps files of its own."""
        if self.made_checker and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            faulthandler.unregister(signal.SIGTERM)
        self.made_checker, self._lock = None, threading.Lock()

    def watch_this_thread(self) -> None:
        """Start watching this thread, unless it is watched already or is one of ours."""
        is_watched = any(isinstance(mode, Watcher) for mode in _get_current_dispatch_mode_stack())
        if not is_watched and not isinstance(threading.current_thread(), Unwatched):
            Watcher(self._card, self).__enter__()

    def at_exit(self) -> None:
        """Record that the process ended in the normal way."""
        if self.made_checker:
            self.made_checker.recorder.journal.tell(event="exit")


def start() -> None:
    """Watch this process, by the settings that `rdna1fix check` has put in its environment."""
    settings = Settings(**json.loads(os.environ["RDNA1FIX_CHECK"]))
    process = WatchedProcess(settings)
    detours.pass_ctc_lengths_as_lists(settings.device)
    os.register_at_fork(after_in_child=process.after_fork)
    atexit.register(process.at_exit)
    on_each_thread.append(process.watch_this_thread)
    process.watch_this_thread()

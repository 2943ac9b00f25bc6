"""The ATen calls that PyTorch's own samples make, for tests that run in one process."""

import contextlib
import itertools
import warnings

import torch
import torch_samples
from torch.utils._python_dispatch import TorchDispatchMode

from rdna1fix.check.inside import operators, roles


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        arguments = operators.bind(operator, args, kwargs or {})
        tensors = operators.tensors_in(arguments)
        is_plain = all(type(one) is torch.Tensor and not one._is_zerotensor() for one in tensors)
        if is_plain and not (
            roles.is_idle(operator) or roles.why_not(operator, arguments, tensors)
        ):
            copies = operators.on_cpu(arguments)
            result = operator(*args, **(kwargs or {}))
            self.calls.append((operator, copies))
            return result
        return operator(*args, **(kwargs or {}))


def recorded_calls(names, dtype, samples=4, of_each=12):
    """Each operator with its arguments, from the first samples of these entries."""
    counts = {}
    for name in names:
        for _, sample in itertools.islice(torch_samples.samples(name, "cpu", dtype), samples):
            with warnings.catch_warnings(), contextlib.suppress(Exception), _Recorder() as recorder:
                warnings.simplefilter("ignore")
                sample()
            for operator, arguments in recorder.calls:
                counts[operator, name] = counts.get((operator, name), 0) + 1
                if counts[operator, name] <= of_each:
                    yield operator, arguments

"""Try each detour on the calls that PyTorch's samples make: `detours_on_samples.py PART PARTS`.

It prints how many it tried. Importing the samples changes global settings, so this is a program.
"""

import contextlib
import itertools
import sys
import warnings

import torch
import torch_samples
from torch.utils._python_dispatch import TorchDispatchMode

from rdna1fix.check.inside import detours, operators, roles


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


def outline(value):
    tensors = operators.tensors_in(value)
    return [(one.shape, one.dtype, one.squeeze().stride() * (one.numel() > 1)) for one in tensors]


tried = 0
for operator, arguments in recorded_calls(torch_samples.chosen(*sys.argv[1:]), torch.float16):
    if not operators.tensors_in(arguments) or "embedding_bag" in operator.name():
        continue  # the last outputs of embedding_bag are its own affair
    right = operators.call(operator, operators.on_cpu(arguments))
    for way in set(detours.choices(operator, arguments, "cpu")) - {"vendor-off", "other-attention"}:
        detour = detours.detour_of(operator, way, "cpu")
        got = operators.call(operator, operators.on_cpu(arguments), detour)
        assert outline(got) == outline(right), (operator, way)
        tried += 1
print(tried)

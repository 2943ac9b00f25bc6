"""Run the samples of PyTorch's own tests, forward and backward: op_db, module_db and optim_db.

    python torch_samples.py run DEVICE DTYPE PART PARTS FILE    every PARTS-th entry; saves results
    python torch_samples.py list DEVICE DTYPE PART PARTS FILE   saves a sample for each operator
    python torch_samples.py plant DEVICE DTYPE FILE             plants a fault for each line of FILE

MOST_SAMPLES limits the samples of each entry.
"""

import functools
import itertools
import json
import os
import sys
import traceback
import warnings

import plant
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

MOST = int(os.environ.get("MOST_SAMPLES", 10**6))


def tensors(value):
    return [one for one in tree_leaves(value) if isinstance(one, torch.Tensor)]


def both_ways(function, args, kwargs, parameters=()):
    """The outputs, and then the gradients."""
    outputs = tensors(function(*args, **kwargs))
    live = [one for one in outputs if one.requires_grad and one.layout == torch.strided]
    leaves = [one for one in tensors([args, kwargs, parameters]) if one.requires_grad]
    if not (live and leaves):
        return outputs
    upstream = [torch.randn(one.shape, dtype=one.dtype, device=one.device) for one in live]
    return outputs + tensors(torch.autograd.grad(live, leaves, upstream, allow_unused=True))


def operator_samples(op, device, dtype):
    if dtype in op.supported_dtypes(device) and "empty" not in op.name:
        grad = op.supports_autograd and dtype in op.supported_backward_dtypes(device)
        for one in op.sample_inputs(device, dtype, requires_grad=grad):
            yield functools.partial(both_ways, op, (one.input, *one.args), one.kwargs)


def module_samples(info, device, dtype):
    def run(sample):
        made, given = sample.constructor_input, sample.forward_input
        module = info.module_cls(*made.args, **made.kwargs).to(device, dtype)
        return both_ways(module, given.args, given.kwargs, list(module.parameters()))

    for sample in info.module_inputs_func(info, device, dtype, requires_grad=True, training=True):
        if sample.forward_input:
            yield functools.partial(run, sample)


def optimizer_samples(info, device, dtype):
    def run(options):
        shapes = ((6, 5), (3, 4))
        weights = [torch.randn(one).to(device, dtype).requires_grad_() for one in shapes]
        optimizer = info.optim_cls(weights, **options)

        def closure():
            optimizer.zero_grad()
            (loss := sum((one - 1).square().mean() for one in weights)).backward()
            for one in weights if info.only_supports_sparse_grads else ():
                one.grad = one.grad.to_sparse()
            return loss

        for _ in range(3):
            optimizer.step(closure)
        return weights

    ways = [{}, *({way: True} for way in ("foreach", "fused") if way in info.supported_impls)]
    for sample in info.optim_inputs_func(device=torch.device(device), dtype=dtype):
        for way in ways:
            yield functools.partial(run, sample.kwargs | way)


ENTRIES = {
    **{op.full_name: functools.partial(operator_samples, op) for op in op_db},
    **{f"module {one.name}": functools.partial(module_samples, one) for one in module_db},
    **{f"optimizer {one.name}": functools.partial(optimizer_samples, one) for one in optim_db},
}


def samples(name, device, dtype):
    """Each sample of an entry, with the same random numbers every time."""
    torch.manual_seed(0)
    for number, sample in enumerate(itertools.islice(ENTRIES[name](device, dtype), MOST)):
        torch.manual_seed(number)
        yield number, sample


def chosen(part, parts):
    return list(ENTRIES)[int(part) :: int(parts)]


def run_all(device, dtype, part, parts, file):
    results = {}
    for name in chosen(part, parts):
        try:
            for number, sample in samples(name, device, dtype):
                try:
                    outputs = [one.detach() for one in sample() if one.layout == torch.strided]
                    results[name, number] = [one.cpu().clone() for one in outputs]
                except Exception as error:
                    results[name, number] = f"{type(error).__name__}: {str(error)[:120]}"
        except Exception as error:
            results[name, None] = f"{type(error).__name__}: {str(error)[:120]}"
    torch.save(results, file)


class Collect(TorchDispatchMode):
    """Gathers the operators in which plant.py's faults would change a result."""

    def __init__(self, device, dtype):
        super().__init__()
        self.device, self.dtype, self.names = device, dtype, set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        from rdna1fix.check.inside import operators, roles

        result, given = operator(*args, **(kwargs or {})), tensors(args)
        arguments, first = operators.bind(operator, args, kwargs or {}), plant.target(result, args)
        if roles.is_idle(operator) or roles.why_not(operator, arguments, given) or first is None:
            return result
        if plant.real_type(args) == self.dtype and first.device.type == self.device:
            is_plain = roles.is_ordinary(first) and not first.is_complex() and first.numel() > 1
            if is_plain and first.double().isfinite().all() and first.double().abs().max() > 0.01:
                self.names.add(operators.label(operator))
        return result


def list_operators(device, dtype, part, parts, file):
    from rdna1fix.check.inside import detours

    detours.pass_ctc_lengths_as_lists(device)  # or a mode would make PyTorch call other operators
    found = {}
    for name in chosen(part, parts):
        try:
            for number, sample in samples(name, device, dtype):
                with Collect(device, dtype) as collect:
                    sample()
                found = dict.fromkeys(collect.names, (name, number)) | found
        except Exception:
            continue
    with open(file, "w") as out:
        json.dump(found, out)


def renamed(code, file):
    inner = [renamed(one, file) if hasattr(one, "co_consts") else one for one in code.co_consts]
    return code.replace(co_filename=file, co_consts=tuple(inner))


def plant_one(device, dtype, operator, kind, name, number):
    """This file takes the operator's name, so that the report tells the trials apart."""
    for function in (both_ways, module_samples, optimizer_samples):
        function.__code__ = renamed(function.__code__, operator)
    sample = next(one for place, one in samples(name, device, dtype) if place == number)
    os.environ.update(PLANT=f"{operator} {kind} {str(dtype)[6:]}", PLANT_ON=device)
    plant.plant()
    sample()


def plant_each(device, dtype, file):
    """Each in a process of its own. A GPU does not survive a fork, so it takes one line only."""
    with open(file) as lines:
        trials = [json.loads(line) for line in lines]
    for trial in trials:
        if device == "cpu" and os.fork():
            os.wait()
            continue
        try:
            plant_one(device, dtype, *trial)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    task = {"run": run_all, "list": list_operators, "plant": plant_each}[sys.argv[1]]
    task(sys.argv[2], getattr(torch, sys.argv[3]), *sys.argv[4:])

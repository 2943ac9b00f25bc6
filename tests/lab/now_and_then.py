"""gelu is wrong in one call of twenty: `python now_and_then.py DEVICE SEED ELEMENTS FROM CALLS`."""

import random
import sys
import warnings

import torch

device, (seed, elements, first_faulty, calls) = sys.argv[1], map(int, sys.argv[2:])
operator, chance, step = torch.ops.aten.gelu.default, random.Random(seed), 0
real = torch.library.get_kernel(operator, device.upper())


def faulty(keys, x, **options):
    result = real.call_boxed(keys, x, **options)
    if x.dtype == torch.float32 and step >= first_faulty and chance.random() < 0.05:
        result *= 1.25
    return result


library = torch.library.Library("aten", "IMPL")
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    library.impl(operator, faulty, device.upper(), with_keyset=True)
x = torch.randn(elements, device=device)
while step < calls:
    torch.nn.functional.gelu(x)
    step += 1

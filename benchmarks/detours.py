"""Time single operators, and a ResNet-50 step: `python detours.py DEVICE`. It prints JSON."""

import json
import sys
import time

import torch
import torchvision
from torch.nn import functional as F

DEVICE = sys.argv[1]


def made_up(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE, dtype=dtype, requires_grad=True)


def both_ways(function, *inputs):
    upstream = torch.ones_like(function(*inputs))
    return lambda: torch.autograd.grad(function(*inputs), inputs, upstream)


def milliseconds(work, seconds):
    """The fastest tenth of the calls, which other load on the machine has left alone."""
    times, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end or len(times) < 5:
        began = time.perf_counter()
        work()
        getattr(torch, DEVICE).synchronize()
        times.append(time.perf_counter() - began)
    return 1000 * sorted(times)[len(times) // 10]


images, wide = made_up(16, 64, 56, 56), made_up(16, 512, 768).detach()
lstm, resnet = torch.nn.LSTM(256, 256).to(DEVICE), torchvision.models.resnet50().to(DEVICE)
half, batch = wide.half(), torch.randn(32, 3, 224, 224, device=DEVICE)
WORK = {
    "others": lambda: resnet(batch).sum().backward(),
    "batch norm": both_ways(
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True), images, made_up(64), made_up(64)
    ),
    "convolution": both_ways(F.conv2d, images, made_up(64, 64, 3, 3)),
    "lstm": both_ways(lambda x: lstm(x)[0], made_up(64, 16, 256)),
    "attention": both_ways(
        F.scaled_dot_product_attention,
        *[made_up(8, 8, 1024, 64, dtype=torch.float16) for _ in "qkv"],
    ),
    "gelu_backward": lambda: torch.ops.aten.gelu_backward(half, half),
}
print(
    json.dumps(
        {name: milliseconds(WORK[name], 3 if name == "others" else 0.5) for name in sys.argv[2:]}
    )
)

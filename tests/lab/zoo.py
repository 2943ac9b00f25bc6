"""A small training run of many operators, which prints its loss: `python zoo.py DEVICE DTYPE`."""

import sys

import torch
from plant import plant
from torch import nn
from torch.nn import functional as F

plant()
device, dtype = sys.argv[1], getattr(torch, sys.argv[2])
torch.manual_seed(0)


class Zoo(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.batch, self.group = (
            nn.Conv2d(3, 8, 3, padding=1),
            nn.BatchNorm2d(8),
            nn.GroupNorm(2, 8),
        )
        self.layer, self.words, self.head = nn.LayerNorm(16), nn.Embedding(8, 16), nn.Linear(16, 5)
        self.lstm = nn.LSTM(16, 16, batch_first=True)

    def forward(self, images, words):
        x = F.max_pool2d(F.relu(self.batch(self.conv(images))), 2)
        x = F.interpolate(F.silu(self.group(x)), scale_factor=2.0, mode="bilinear")
        x = F.avg_pool2d(F.hardswish(F.leaky_relu(x, 0.1)), 4).flatten(2)
        x = F.gelu(self.layer(x + self.words(words)))
        x = x + F.scaled_dot_product_attention(*[x[:, None]] * 3)[:, 0]
        x = torch.softmax(x @ x.transpose(1, 2) / 16, -1) @ torch.tanh(x) + F.elu(F.softplus(x) - 1)
        x = x * torch.sigmoid(x) + self.lstm(x)[0]
        return self.head(x.cumsum(1).mean(1) / 4)


model = Zoo().to(device, dtype)
optimizer = torch.optim.SGD(model.parameters(), 0.05, foreach=False)
images, words = torch.randn(8, 3, 16, 16).to(device, dtype), torch.randint(8, (8, 8)).to(device)
labels = torch.randint(5, (8,)).to(device)
for _ in range(4):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(images, words), labels)
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.8f} random {torch.rand(1).item():.8f}")

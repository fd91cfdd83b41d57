"""A training loop, within a capture range. With a path, `torch.profiler` records it there."""

import sys

import torch

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(256, 4, dropout=0, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 4).cuda()
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(16, 128, 256)


def train(steps):
    for _ in range(steps):
        optimizer.zero_grad()
        model(batch.cuda()).square().mean().backward()
        optimizer.step()
    torch.cuda.synchronize()


train(3)
if sys.argv[1:]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        train(20)
    profile.export_chrome_trace(sys.argv[1])
else:
    with torch.cuda.profiler.profile():
        train(20)

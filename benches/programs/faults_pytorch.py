"""Trains a small network on the CPU under PyTorch's profiler, with one fault or with its fix.

usage: faults_pytorch.py FAULT faulty|fixed DIRECTORY
"""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed
import torch.multiprocessing
from torch import nn
from torch.profiler import profile, record_function, schedule
from torch.utils.data import DataLoader

STEPS = 10
ROWS = 32
RANKS = 2


class SlowDisk:
    def __len__(self) -> int:
        return ROWS * (STEPS + 8)

    def __getitem__(self, index: int) -> Any:
        time.sleep(0.002)
        return torch.full((3, 32, 32), float(index % 7))


def batches(fault: str, faulty: bool, rank: int) -> Iterator[Any]:
    if fault == "loader":
        yield from DataLoader(SlowDisk(), batch_size=ROWS, num_workers=0 if faulty else 8)
    for step in range(STEPS + 2):
        if faulty and fault == "unnamed-input":
            time.sleep(0.05)
        if fault == "late-rank":
            with record_function("tokenise"):
                time.sleep(0.1 if faulty and rank == 1 else 0.001)
        yield torch.ones(ROWS + (step if faulty and fault == "shapes" else 0), 3, 32, 32)


def train(rank: int, fault: str, faulty: bool, directory: Path) -> None:
    torch.set_num_threads(1)
    layers = [nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.ReLU(), nn.Flatten()]
    model = nn.Sequential(*layers, nn.LazyLinear(10))
    model(torch.ones(1, 3, 32, 32))
    if fault == "late-rank":
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        store = (directory / ".store").absolute().as_uri()
        torch.distributed.init_process_group("gloo", store, rank=rank, world_size=RANKS)
        model = nn.parallel.DistributedDataParallel(model)
    if fault == "shapes":
        torch._dynamo.config.recompile_limit = 2 * STEPS
        model = torch.compile(model, backend="aot_eager", dynamic=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    with profile(
        schedule=schedule(wait=0, warmup=2, active=STEPS, repeat=1),
        on_trace_ready=lambda profiler: profiler.export_chrome_trace(
            str(directory / f"rank{rank}.json")
        ),
    ) as profiler:
        for _, batch in zip(range(STEPS + 2), batches(fault, faulty, rank), strict=False):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
            profiler.step()


def main() -> None:
    fault, state, directory = sys.argv[1:]
    arguments = (fault, state == "faulty", Path(directory))
    if fault == "late-rank":
        torch.multiprocessing.spawn(train, arguments, nprocs=RANKS)
    else:
        train(0, *arguments)


if __name__ == "__main__":
    main()

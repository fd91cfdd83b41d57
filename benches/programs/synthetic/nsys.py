"""An Nsight Systems export of a training job with a process on each GPU."""

import math
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from random import Random

from synthetic import names, nsys_schema
from synthetic.written import Written

_Row = tuple[int | str | None, ...]

_GPUS = 4
_KERNELS = 300
# An NVTX range holds so many launches, each after a call that leads to no device work.
_LAUNCHES_PER_RANGE = 4
# Every so many launches, one is a copy.
_COPY = 16
_PER_RANGE = 1 + 3 * _LAUNCHES_PER_RANGE

_VM = 1 << 48
_STREAM = 7
_PUSH_POP_RANGE = 59
_RUNTIME, _DRIVER = 0, 1
_HOST_TO_DEVICE, _PINNED, _DEVICE = 1, 1, 2
_FIXED: dict[str, list[_Row]] = {
    "META_DATA_EXPORT": [
        ("EXPORT_PRODUCT_NAME", "NVIDIA Nsight Systems"),
        ("EXPORT_SCHEMA_VERSION", "3.20.3"),
    ],
    "TARGET_INFO_SESSION_START_TIME": [(1_767_225_600 * 10**9, *["2026-01-01T00:00:00"] * 2)],
    "ENUM_CUDA_MEMCPY_OPER": [(_HOST_TO_DEVICE, "CUDA_MEMCPY_KIND_HTOD", "Host-to-Device")],
    "ENUM_CUDA_MEM_KIND": [
        (_PINNED, "CUDA_MEMOPR_MEMORY_KIND_PINNED", "Pinned"),
        (_DEVICE, "CUDA_MEMOPR_MEMORY_KIND_DEVICE", "Device"),
    ],
}


class _Export:
    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._strings: dict[str, int] = {}
        self._rows: defaultdict[str, list[_Row]] = defaultdict(list)
        self._kernels = [self._kernel(name) for name in names.identifiers(rng, _KERNELS, 3)]
        self._ranges = [f"model.{name}" for name in names.identifiers(rng, 100, 3)]

    def add_process(self, gpu: int, ranges: int) -> None:
        pid = 2200 + gpu
        process = _VM | pid << 24
        thread = process | pid
        rows, bits = self._rows, self._rng.getrandbits
        rows["PROCESSES"].append((process, pid, "python3"))
        rows["ThreadNames"].append((self._string("python3"), 20, thread))
        rows["TARGET_INFO_GPU"].append((_VM, gpu, "NVIDIA H200", f"0000:0{gpu}:00.0", gpu))
        rows["TARGET_INFO_CUDA_DEVICE"].append((gpu, gpu, pid))
        now = idle = correlation = 0

        def call(name: str, event_class: int, duration: int) -> None:
            nonlocal now, correlation
            start = now + 500 + bits(13)
            now, correlation = start + duration, correlation + 1
            row = (start, now, event_class, thread, correlation, self._string(name), 0, None)
            rows["CUPTI_ACTIVITY_KIND_RUNTIME"].append(row)

        def work(table: str, *details: int | str | None) -> None:
            nonlocal idle
            start = max(now + 4000, idle + 1000)
            idle = start + 2000 + bits(14)
            rows[table].append((start, idle, gpu, 1, 0, _STREAM, correlation, process, *details))

        for number in range(ranges):
            opened = now = now + 1000
            for launch in range(number * _LAUNCHES_PER_RANGE, (number + 1) * _LAUNCHES_PER_RANGE):
                if launch % _COPY:
                    call("cuKernelGetName", _DRIVER, 200 + bits(8))
                    call("cudaLaunchKernel_v7000", _RUNTIME, 3000 + bits(12))
                    kernel = self._kernels[launch % _KERNELS]
                    work("CUPTI_ACTIVITY_KIND_KERNEL", *kernel, launch, 32768, None, 0)
                else:
                    call("cudaStreamIsCapturing_v10000", _RUNTIME, 200 + bits(8))
                    call("cudaMemcpyAsync_v3020", _RUNTIME, 5000 + bits(12))
                    copy = (4 + 4 * bits(16), _HOST_TO_DEVICE, None, _PINNED, _DEVICE)
                    work("CUPTI_ACTIVITY_KIND_MEMCPY", *copy, *[None] * 7, 1)
            now += 500
            head = (opened, now, _PUSH_POP_RANGE, None, None, None)
            name = self._ranges[number % len(self._ranges)]
            rows["NVTX_EVENTS"].append((*head, name, thread, None, None, 0, *[None] * 9))

    def save(self, path: Path) -> None:
        strings: list[_Row] = [(key, value) for value, key in self._strings.items()]
        with closing(sqlite3.connect(path)) as database, database:
            for table, rows in {"StringIds": strings, **_FIXED, **self._rows}.items():
                database.execute(nsys_schema.create(table))
                database.executemany(nsys_schema.insert(table), rows)

    def _kernel(self, name: str) -> _Row:
        """The columns from `demangledName` to `localMemoryTotal`."""
        functor = f"at::native::{names.camel(name)}Functor<float>"
        demangled = f"void at::native::{name}_kernel<4, {functor}, std::array<char *, 3>>(int, T2)"
        spellings = (demangled, f"{name}_kernel", f"_ZN2at6native{len(name) + 7}{name}_kernelEv")
        registers, grid = self._rng.randint(16, 168), self._rng.randint(1, 65536)
        launch = (1, 1, registers, grid, 1, 1, 256, 1, 1, 0, 0, 0, 155_713_536)
        return (*map(self._string, spellings), *launch)

    def _string(self, value: str) -> int:
        return self._strings.setdefault(value, len(self._strings))


def write(path: Path, events: int, rng: Random) -> Written:
    ranges = math.ceil(events / _PER_RANGE / _GPUS)
    export = _Export(rng)
    for gpu in range(_GPUS):
        export.add_process(gpu, ranges)
    export.save(path)
    launches = _LAUNCHES_PER_RANGE / _PER_RANGE
    shape = (
        f"{2 * launches:.0%} runtime and driver calls, {launches - launches / _COPY:.0%} kernels, "
        f"{launches / _COPY:.0%} copies, {1 / _PER_RANGE:.0%} NVTX ranges; {_GPUS} processes"
    )
    total = _GPUS * ranges
    return Written(shape, slices=total * _PER_RANGE, flows=total * _LAUNCHES_PER_RANGE)

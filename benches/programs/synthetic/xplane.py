"""An XSpace as JAX writes it for a job on GPUs."""

import math
from pathlib import Path
from random import Random

from synthetic import calls, names
from synthetic.wire import double, integer, nested, text
from synthetic.written import Written

_GPUS = 4
_THREADS = 8
_DEPTH = 4
_KERNELS = 300
_FUNCTIONS = 2000
# Of five events, one is a kernel, one its launch, and the others are calls on the host.
_CALLS_PER_KERNEL = 3

_EPOCH_NS = 1_798_201_037_391_567_422
_LINE_START_NS = 8_189_215
_FIRST_SCOPE = 1 << 48
_UINT, _INT, _STRING, _REFERENCE = 3, 4, 5, 7


class _Plane:
    """Ids of event names and stats belong to one plane, which lists them after its lines."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lines: list[bytes] = []
        self._events: dict[str, int] = {}
        self._stats: dict[str, int] = {}

    def named(self, name: str) -> bytes:
        return integer(1, self._events.setdefault(name, len(self._events) + 1))

    def key(self, name: str) -> bytes:
        return integer(1, self._stat_id(name))

    def number(self, name: str, value: int) -> bytes:
        return nested(4, self.key(name), integer(_INT, value))

    def reference(self, name: str, value: str) -> bytes:
        return nested(4, self.key(name), integer(_REFERENCE, self._stat_id(value)))

    def add_line(self, line_id: int, name: str, events: list[bytes]) -> None:
        head = integer(1, line_id) + text(2, name) + integer(3, _LINE_START_NS)
        self._lines.append(nested(3, head, *events))

    def encode(self, *stats: bytes) -> bytes:
        maps = (
            nested(field, integer(1, key), nested(2, integer(1, key), text(2, name)))
            for field, table in ((4, self._events), (5, self._stats))
            for name, key in table.items()
        )
        return nested(1, text(2, self._name), *self._lines, *maps, *(nested(6, s) for s in stats))

    def _stat_id(self, name: str) -> int:
        return self._stats.setdefault(name, len(self._stats) + 1)


def write(path: Path, events: int, rng: Random) -> Written:
    per_gpu = math.ceil(events / (2 + _CALLS_PER_KERNEL) / _GPUS)
    per_thread = math.ceil(per_gpu * _GPUS * _CALLS_PER_KERNEL / _THREADS)
    kernels = [f"loop_{name}_fusion" for name in names.identifiers(rng, _KERNELS, 7)]
    functions = names.methods(rng, _FUNCTIONS)
    host = _Plane("/host:CPU")
    environment = _Plane("Task Environment")
    with path.open("wb") as file:
        for gpu in range(_GPUS):
            file.write(_device(gpu, host, per_gpu, kernels, rng))
        for thread in range(_THREADS):
            line = _calls(host, per_thread, functions, rng)
            host.add_line(rng.getrandbits(62), f"pjrt_async_work_runner/{1400 + thread}", line)
        file.write(host.encode(host.key("process_id") + integer(_INT, 1346)))
        start = environment.key("profile_start_time") + integer(_UINT, _EPOCH_NS)
        file.write(environment.encode(start))
    shape = (
        f"a fifth are kernels with 11 stats on {_GPUS} GPUs, a fifth their launches with 3, and "
        f"the rest host calls with 0 or 2, at mean depth {_DEPTH}"
    )
    launches = _GPUS * per_gpu
    return Written(shape, slices=2 * launches + _THREADS * per_thread, flows=launches)


def _device(gpu: int, host: _Plane, count: int, kernel_names: list[str], rng: Random) -> bytes:
    """A GPU's plane. Its launches are added to the host's."""
    plane = _Plane(f"/device:GPU:{gpu}")
    kernels = [(plane.named(name), _kernel_stats(plane, name, rng)) for name in kernel_names]
    correlation_key, scope_key = plane.key("correlation_id"), plane.key("scope_range_id")
    launch_name, launch_key = host.named("cuLaunchKernel"), host.key("correlation_id")
    launch_stats = host.number("device_id", gpu) + host.number("context_id", gpu + 1)
    stream, launches = [], []
    now = idle = 0
    for number in range(count):
        correlation = integer(_UINT, number * _GPUS + gpu + 1)
        now += 15_000 + rng.getrandbits(15)
        took = 3000 + rng.getrandbits(12)
        stats = nested(4, launch_key, correlation) + launch_stats
        launches.append(_event(launch_name, now, took, stats))

        name, stats = kernels[number % _KERNELS]
        scope = nested(4, scope_key, integer(_INT, _FIRST_SCOPE + number))
        start, took = max(now + 8000, idle + 1000), 2000 + rng.getrandbits(15)
        idle = start + took
        stream.append(
            _event(name, start, took, nested(4, correlation_key, correlation) + scope + stats)
        )
    plane.add_line(14, "Stream #14(Compute)", stream)
    host.add_line(1350 + gpu, f"Host Threads/{1350 + gpu}", launches)
    return plane.encode(plane.key("device_vendor") + text(_STRING, "Nvidia"))


def _kernel_stats(plane: _Plane, name: str, rng: Random) -> bytes:
    details = (
        f"regs:{rng.randint(16, 168)} static_shared:0 dynamic_shared:0 "
        f"grid:{rng.randint(1, 65536)},1,1 block:128,1,1 occ_pct:100"
    )
    stats = (
        nested(4, plane.key("context_id"), text(_STRING, "$$1")),
        nested(4, plane.key("theoretical_occupancy_pct"), double(2, 100)),
        plane.number("occupancy_min_grid_size", 264),
        plane.number("occupancy_suggested_block_size", 1024),
        plane.reference("kernel_details", details),
        plane.reference("tf_op", "XlaModule:"),
        plane.reference("hlo_op", name),
        plane.reference("hlo_module", "jit_train_step"),
        plane.number("program_id", 23828),
    )
    return b"".join(stats)


def _calls(plane: _Plane, count: int, functions: list[str], rng: Random) -> list[bytes]:
    """A thread's events, in the order in which they began."""
    named = [plane.named(name) for name in functions]
    module, size_key = plane.reference("module", "jit_train_step"), plane.key("requested_bytes")
    events: list[bytes] = []
    stack: list[tuple[int, int, int]] = []
    now = 0
    for delay, function in calls.nest(rng, count, _DEPTH, _FUNCTIONS):
        now += delay
        if function != calls.RETURN:
            stack.append((len(events), function, now))
            events.append(b"")
            continue
        place, function, start = stack.pop()
        stats = b""
        if function % 2:
            stats = module + nested(4, size_key, integer(_INT, rng.getrandbits(24)))
        events[place] = _event(named[function], start, now - start, stats)
    return events


def _event(name: bytes, start_ns: int, duration_ns: int, stats: bytes) -> bytes:
    return nested(4, name, integer(2, 1000 * start_ns), integer(3, 1000 * duration_ns), stats)

"""Intel unitrace's Chrome JSON for a Level Zero program, with call and kernel logging."""

import math
from pathlib import Path
from random import Random

from synthetic import names
from synthetic.written import Written

_START_NS = 1_798_201_037_391_567_422
_HOST_PID = 48211
# unitrace counts the ids that it invents for devices down from here.
_DEVICE_PID = 2**32 - 1
_HOST = f'"tid": {_HOST_PID}, "pid": {_HOST_PID}'
_DEVICE = f'"tid": {_DEVICE_PID}, "pid": {_DEVICE_PID}'
_SETUP = ("zeKernelSetArgumentValue", "zeKernelSetGroupSize")
_PER_KERNEL = len(_SETUP) + 3


def write(path: Path, events: int, rng: Random) -> Written:
    count = math.ceil(events / _PER_KERNEL)
    kernels = [
        f"at::native::xpu::{names.camel(name)}KernelFunctor<float, {2 ** rng.randrange(4)}>"
        for name in names.identifiers(rng, 200, 4)
    ]
    # Each thread buffers its host and its device records, and writes them out in that order.
    host: list[str] = []
    device: list[str] = []
    now = _START_NS

    def call(name: str, duration: int) -> int:
        nonlocal now
        start = now + 1000 + rng.getrandbits(11)
        now = start + duration
        host.append(
            f',\n{{"ph": "X", {_HOST}, "name": "{name}", "cat": "cpu_op", '
            f'"ts": {start / 1000:f}, "dur": {duration / 1000:f}, "id": 0}}'
        )
        return start

    for kid in range(1, count + 1):
        for name in _SETUP:
            call(name, 300 + rng.getrandbits(10))
        launch = call("zeCommandListAppendLaunchKernel", 4000 + rng.getrandbits(12))
        host.append(_flow("s", _HOST, "H2D", kid, launch))
        start, duration = now + 6000, 2000 + rng.getrandbits(16)
        device.append(
            f',\n{{"ph": "X", {_DEVICE}, "name": "{rng.choice(kernels)}", "cat": "gpu_op", '
            f'"ts": {start / 1000:f}, "dur": {duration / 1000:f}, "args": {{"id": "{kid}"}}}}'
            f"{_flow('t', _DEVICE, 'H2D', kid, start)}{_flow('s', _DEVICE, 'D2H', kid, start)}"
        )
        wait = call("zeEventHostSynchronize", duration + 8000)
        host.append(_flow("t", _HOST, "D2H", kid, wait))

    with path.open("w") as file:
        file.write('{ "traceEvents":[\n')
        file.write(_name("process", f'"pid": {_HOST_PID}', "RANK 0 HOST<node0>"))
        file.writelines(host)
        gpu = "RANK 0 DEVICE<node0>[Intel(R) Data Center GPU Max 1550] 0:18:0:0 #0"
        file.write(",\n" + _name("process", f'"pid": {_DEVICE_PID}', gpu))
        file.write(",\n" + _name("thread", _DEVICE, f"Thread {_HOST_PID} L0 Compute Engine<0,0>"))
        file.writelines(device)
        file.write("\n]\n}\n")
    shape = f"{_PER_KERNEL - 1} calls and 4 flow events to a kernel; each flow has its own category"
    return Written(shape, slices=_PER_KERNEL * count, flows=2 * count)


def _flow(phase: str, ids: str, direction: str, kid: int, at_ns: int) -> str:
    return (
        f',\n{{"ph": "{phase}", {ids}, "name": "dep", "cat": "Flow_{direction}_{kid}_0", '
        f'"ts": {at_ns / 1000:f}, "id": {kid}}}'
    )


def _name(what: str, ids: str, name: str) -> str:
    return (
        f'{{"ph": "M", "name": "{what}_name", {ids}, "ts": {_START_NS / 1000:f}, '
        f'"args": {{"name": "{name}"}}}}'
    )

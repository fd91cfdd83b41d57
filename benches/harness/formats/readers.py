"""Each reader's speed on a file of a million events."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from harness import inputs, report
from harness.common import MB, log
from harness.formats import generated
from harness.formats.section import Section
from harness.ours import Tracewell
from harness.process import Usage
from harness.targets import Verdict, megabytes


class Format(NamedTuple):
    title: str
    file_name: str


# The keys are the names of the generators.
FORMATS = {
    "xplane": Format("XPlane", "host.xplane.pb"),
    "nsys": Format("Nsight Systems", "report.sqlite"),
    "unitrace": Format("unitrace", "python.json"),
    "ray": Format("Ray", "timeline.json"),
    "perfetto": Format("Perfetto", "trace.pftrace"),
    "speedscope_sampled": Format("speedscope, sampled", "profile.json"),
    "speedscope_evented": Format("speedscope, evented", "profile.json"),
    "folded": Format("Folded stacks", "stacks.txt"),
    "pprof": Format("pprof", "cpu.pb"),
    "perf": Format("perf script", "perf.txt"),
    "cpuprofile": Format(".cpuprofile", "node.cpuprofile"),
    "firefox": Format("Firefox, processed", "profile.json"),
}

_EVENTS = 1_000_000
_EVENTS_PER_CPU_S = 1_000_000
_TARGET = f"{_EVENTS_PER_CPU_S:,} events per CPU-second"


def measure(names: Sequence[str], us: Tracewell, repeats: int) -> Section:
    section = Section("Readers")
    files: dict[str, generated.Generated] = {}
    for name in names:
        title, file_name = FORMATS[name]
        with section.attempt(title):
            files[title] = generated.profile(name, file_name, _EVENTS, us.limits)

    for repeat in range(repeats):
        log(f"Readers, round {repeat + 1} of {repeats}")
        for title, file in files.items():
            section.time(title, partial(_load, us, file))

    section.inputs = report.table(
        ("Input", "Size", "Events", "Flows", "Shape"),
        (_describe(title, file) for title, file in files.items()),
    )
    for title in (FORMATS[name].title for name in names):
        if usage := section.median(title):
            section.verdicts.append(_verdict(title, files[title], usage))
        else:
            section.add_failed(title, _TARGET)
    return section


def _load(us: Tracewell, file: generated.Generated) -> Usage:
    inputs.warm(file.path)
    usage, info = us.info(file.path)
    info.verify(file.counts)
    return usage


def _describe(title: str, file: generated.Generated) -> Sequence[str]:
    events = file.counts._asdict()
    flows = events.pop("flows")
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in events.items() if count)
    return title, megabytes(file.path.stat().st_size), kinds, f"{flows:,}", file.shape


def _verdict(title: str, file: generated.Generated, usage: Usage) -> Verdict:
    rate = file.counts.events() / usage.cpu_s
    against = f"{file.path.stat().st_size / MB / usage.cpu_s:,.0f} MB per CPU-second"
    return Verdict(title, _TARGET, f"{rate:,.0f}", against, rate >= _EVENTS_PER_CPU_S)

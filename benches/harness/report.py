"""Writes the results as Markdown and as JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from harness.machine import Machine
from harness.results import Results, Task
from harness.targets import Verdict, judge, megabytes, seconds
from harness.timings import Name, Timings

_MARKS = {True: "met", False: "**missed**", None: "-"}


def markdown(machine: Machine, versions: dict[str, str], workloads: Sequence[Results]) -> str:
    blocks = [f"Machine: {machine}."]
    if versions:
        blocks.append(f"Peers: {', '.join(f'{k} {v}' for k, v in versions.items())}.")
    blocks.append(
        "Times are wall-clock medians with a warm page cache; CPU time and peak memory are those "
        "of the whole process. MB is 10^6 bytes."
    )
    for results in workloads:
        blocks.extend(_section(results, machine.cores))
    return "\n\n".join(blocks)


def as_json(machine: Machine, versions: dict[str, str], workloads: Sequence[Results]) -> str:
    sections = [
        asdict(results) | {"verdicts": [asdict(row) for row in judge(results, machine.cores)]}
        for results in workloads
    ]
    report = {"machine": asdict(machine), "peers": versions, "workloads": sections}
    return json.dumps(report, indent=2) + "\n"


def verdict_table(verdicts: Iterable[Verdict]) -> str:
    return table(
        ("Measure", "Target", "tracewell", "Against", "Result"),
        ((v.measure, v.target, v.ours, v.against, _MARKS[v.met]) for v in verdicts),
    )


def run_table(timings: Timings[Name], tasks: Iterable[Name]) -> str:
    return table(("Task", "Runs", "Wall", "Range", "CPU", "Peak memory"), _runs(timings, tasks))


def failures(timings: Timings[Name]) -> Iterator[str]:
    for task, message in timings.failures.items():
        yield f"**Failed:** {task}: {message}."


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _section(results: Results, cores: int) -> Iterator[str]:
    yield f"## {results.workload}"
    slices = results.slices.get(Task.LOAD)
    yield (
        f"Input: {results.origin}; {megabytes(results.large_bytes)}, "
        f"{megabytes(results.gzipped_bytes)} gzipped" + (f", {slices:,} slices." if slices else ".")
    )
    yield verdict_table(judge(results, cores))
    yield run_table(results, Task)
    yield "\n".join(f"- {note}" for note in _notes(results))


def _runs(timings: Timings[Name], tasks: Iterable[Name]) -> Iterator[Sequence[str]]:
    for task in tasks:
        if median := timings.median(task):
            walls = [run.wall_s for run in timings.runs[task]]
            spread = f"{seconds(min(walls))} to {seconds(max(walls))}" if len(walls) > 1 else "-"
            wall, cpu = seconds(median.wall_s), seconds(median.cpu_s)
            yield task, str(len(walls)), wall, spread, cpu, megabytes(median.peak_bytes)


def _notes(results: Results) -> Iterator[str]:
    yield from failures(results)
    for task, difference in results.differences.items():
        if difference:
            yield f"**Another answer** from {task}: {difference}."
    if agreeing := [task for task, difference in results.differences.items() if not difference]:
        yield f"The same answer as our query: {'; '.join(agreeing)}."
    if not results.differences:
        yield "No answers were compared."

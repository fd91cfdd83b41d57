"""Runs the peers. Each is installed on first use, outside the time that is measured."""

import json
import mmap
import re
from dataclasses import replace
from pathlib import Path

from harness import answers, inputs, install
from harness.common import MB, PROGRAMS, BenchError, atomic_output, log
from harness.process import Limits, Usage, run

NAMES = ("simdjson", "perfetto", "duckdb")


def prepare(name: str) -> str:
    """Installs a peer, and gives its version."""
    if name == "simdjson":
        install.simdjson_pass()
        return install.SIMDJSON_VERSION
    if name == "perfetto":
        install.node()
        return f"{install.perfetto().name} (WebAssembly build, Node {install.NODE_VERSION})"
    return install.package_version(name)


def simdjson(trace: Path, limits: Limits) -> tuple[Usage, answers.Totals]:
    # Its index is nearly as large as the file, and huge pages spare it most of the faults.
    done = run(
        [install.simdjson_pass(), trace], limits, {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    )
    return done.usage, answers.from_rows(json.loads(done.stdout)["totals"])


def perfetto(trace: Path, limits: Limits) -> tuple[Usage, Usage, answers.Totals]:
    """The load and the query. Their wall times leave out starting the engine."""
    node = install.node()
    done = run(
        [node / "bin/node", PROGRAMS / "perfetto.mjs", install.perfetto(), trace, answers.SQL],
        limits,
        env={"NODE_PATH": str(node / "node_modules")},
    )
    report = json.loads(done.stdout)
    load, query = (replace(done.usage, wall_s=report[key]) for key in ("load_s", "query_s"))
    return load, query, answers.from_rows(report["totals"])


def duckdb(trace: Path, limits: Limits) -> tuple[Usage, answers.Totals]:
    """DuckDB holds a whole top-level object in memory, so it reads a copy of the events alone."""
    events = _bare_array(trace)
    inputs.warm(events)
    done = run([install.python(), PROGRAMS / "duckdb_pass.py", events], limits)
    report = json.loads(done.stdout)
    return replace(done.usage, wall_s=report["load_s"]), answers.from_rows(report["totals"])


def _bare_array(trace: Path) -> Path:
    path = trace.with_suffix(".array.json")
    if path.exists() and path.stat().st_mtime >= trace.stat().st_mtime:
        return path
    log(f"Making {path}")
    start, end = _find_events(trace)
    with atomic_output(path) as partial, trace.open("rb") as source, partial.open("wb") as sink:
        source.seek(start)
        for at in range(start, end, MB):
            sink.write(source.read(min(MB, end - at)))
    return path


def _find_events(trace: Path) -> tuple[int, int]:
    """The bounds of `traceEvents`, found by the key that each producer writes after it."""
    with trace.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        start = re.search(rb'"traceEvents":\s*(?=\[)', data)
        tail = max(0, len(data) - 20 * MB)
        end = re.compile(rb'\](?=,\s*"(?:viztracer_metadata|traceName)":)').search(data, tail)
        if start is None or end is None:
            raise BenchError(f"cannot find the array of events in {trace}")
        return start.end(), end.end()

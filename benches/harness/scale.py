"""Makes jobs of many ranks from the PyTorch traces of a few, and runs tracewell on them."""

import argparse
import gzip
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import machine, process
from harness.common import MB, ROOT, WORK, BenchError, log

_RANK = re.compile(rb'("distributedInfo"\s*:\s*\{[^{}]*?"rank"\s*:\s*)\d+')
_QUERY = "select name, count(*), sum(dur) from slice group by name order by 3 desc, 1 limit 10"
_MAX_BYTES = 1000 * MB
_MAX_SUMMARY_SHARE = 0.01
# How much longer each rank of the largest job may take than each of the smallest.
_MAX_SLOWDOWN = 1.5


@dataclass(frozen=True)
class Real:
    """A trace, compressed in two pieces between which a rank's number goes."""

    before: bytes
    after: bytes
    json_bytes: int

    @classmethod
    def read(cls, path: Path) -> "Real":
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if not (found := _RANK.search(text)):
            raise BenchError(f"{path} is not a PyTorch trace of one rank")
        pieces = text[: found.end(1)], text[found.end() :]
        return cls(gzip.compress(pieces[0], 6), gzip.compress(pieces[1], 6), len(text))

    def write(self, directory: Path, rank: int) -> None:
        number = gzip.compress(b"%d" % rank)
        (directory / f"rank{rank}.json.gz").write_bytes(self.before + number + self.after)


class Job:
    def __init__(self, options: argparse.Namespace, reals: Sequence[Real], count: int, at: Path):
        self._options = options
        self._ranks, self._stored = at / "ranks", at / "stored"
        self._ranks.mkdir()
        self.count = count
        for rank in range(count):
            reals[rank % len(reals)].write(self._ranks, rank)
        self.json_bytes = sum(reals[rank % len(reals)].json_bytes for rank in range(count))
        self.gzip_bytes = sum(path.stat().st_size for path in self._ranks.iterdir())

    def _run(self, *arguments: str | Path) -> process.Finished:
        limits = process.Limits(int(self._options.memory * 1000 * MB), 3600)
        return process.run([self._options.binary, *arguments], limits)

    def measure(self) -> dict[str, process.Finished]:
        runs = {name: self._run(name, self._ranks, "--json") for name in ("explain", "stats")}
        runs["convert"] = self._run(
            "convert", self._ranks, "-o", f"{self._stored}/", "--to=parquet"
        )
        runs["query"] = self._run("query", self._stored, "--sql", _QUERY)
        if self.count <= self._options.whole_up_to:
            whole = self._run("explain", self._ranks, "--json", f"--at-once={self.count}")
            if whole.stdout != runs["explain"].stdout:
                raise BenchError(f"{self.count} ranks are explained differently when loaded whole")
            runs["explain, loaded whole"] = whole
        return runs

    def summary_bytes(self, command: str) -> int:
        said = self._run(command, self._ranks, "--summary-sizes").stderr
        if not (found := re.search(r"summaries take ([\d,]+) bytes", said)):
            raise BenchError(f"{command} did not give the size of its summaries: {said}")
        return int(found[1].replace(",", ""))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", type=Path, help="one file for each real rank")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/tracewell")
    parser.add_argument("--ranks", type=int, nargs="+", default=[64, 256, 1024])
    parser.add_argument("--memory", type=float, default=8, help="the cap on a run, in GB")
    parser.add_argument(
        "--whole-up-to", type=int, default=1024, help="compare with a load up to so many ranks"
    )
    return parser.parse_args()


def _measure(options: argparse.Namespace) -> dict[str, bool]:
    reals = [Real.read(path) for path in options.traces]
    print(machine.describe())
    usages, shares = list[tuple[int, process.Usage]](), list[float]()
    WORK.mkdir(parents=True, exist_ok=True)
    for count in sorted(options.ranks):
        with tempfile.TemporaryDirectory(dir=WORK) as directory:
            job = Job(options, reals, count, Path(directory))
            sizes = (
                f"{job.json_bytes / MB:,.0f} MB of JSON, {job.gzip_bytes / MB:,.0f} MB with gzip"
            )
            print(f"\n{count:,} ranks: {sizes}")
            runs = job.measure()
            for name, run in runs.items():
                wall, cpu, peak = run.usage.wall_s, run.usage.cpu_s, run.usage.peak_bytes / MB
                print(f"  {name:22} {wall:7.2f} s {cpu:7.2f} s of CPU {peak:7.0f} MB", flush=True)
            for command in () if usages else ("explain", "stats"):
                size = job.summary_bytes(command)
                shares.append(size / job.json_bytes)
                print(
                    f"  summaries for {command}: {size // count:,} bytes each, "
                    f"{shares[-1]:.2%} of the JSON and {size / job.gzip_bytes:.2%} of the gzip"
                )
            usages.append((count, runs["explain"].usage))
    each_s = [usage.cpu_s / count for count, usage in usages]
    return {
        "explained in under 1 GB": all(usage.peak_bytes < _MAX_BYTES for _, usage in usages),
        "time in step with the count": each_s[-1] < _MAX_SLOWDOWN * each_s[0],
        "summaries under 1% of the JSON": max(shares) < _MAX_SUMMARY_SHARE,
    }


def main() -> int:
    try:
        targets = _measure(_options())
    except (BenchError, OSError) as error:
        log(f"error: {error}")
        return 1
    print()
    for target, is_met in targets.items():
        print(f"{'met' if is_met else 'MISSED'}: {target}")
    return 0 if all(targets.values()) else 1

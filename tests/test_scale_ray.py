"""`--ray`, on a real cluster of two nodes."""

import fcntl
import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from cluster import ADDRESS
from corpus import TRACES
from recorder import wait_until
from simulation import job, save_all
from tables import assert_same_tables, read_tables

ON_RAY = ("--ray", ADDRESS)
COPY_TO_OTHER_NODE = """
import ray, shutil, sys
ray.init("auto")
ray.get(ray.remote(lambda a, b: shutil.copytree(a, b)).options(
    num_cpus=0, resources={"other": 1}).remote(*sys.argv[1:]))
"""


@pytest.fixture
def ranks(tmp_path):
    (tmp_path / "ranks").mkdir()
    shifts_us = [0, 730_000, -1_000_000, 12_000]
    return save_all(job([1000, 1000, 21_000, 1000]), tmp_path / "ranks", shifts_us)


def reader_of(cluster):
    """The pid of a `tracewell part` on this cluster that waits for a lease, and of its worker."""
    for line in Path("/proc/locks").read_text().splitlines():
        if "BREAKER" in line:
            pid = int(line.split()[5])
            with suppress(OSError):
                if f"HOME={cluster.home}\0" in Path(f"/proc/{pid}/environ").read_text():
                    status = Path(f"/proc/{pid}/stat").read_text()
                    return pid, int(status.rpartition(")")[2].split()[1])
    return None


def test_explain_outlives_a_reader_and_a_worker(cluster, tracewell, ranks, tmp_path):
    if (real := TRACES / "kineto/late-rank").is_dir():
        ranks = shutil.copytree(real, tmp_path / "real", copy_function=shutil.copyfile)
    expected = tracewell(ranks).explain()
    assert (expected["findings"][0]["cause"], expected["findings"][0]["rank"]) == ("late_rank", 2)
    # Whoever opens a file on which a lease is held must wait.
    with next(ranks.glob("rank2*")).open("r+b") as lease:
        fcntl.fcntl(lease, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(lease, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        running = cluster.tracewell("explain", ranks, "--json", *ON_RAY)
        first, _ = wait_until(lambda: reader_of(cluster))
        os.kill(first, signal.SIGKILL)
        second, worker = wait_until(
            lambda: (found := reader_of(cluster)) and found[0] != first and found
        )
        os.kill(worker, signal.SIGKILL)
        with suppress(ProcessLookupError):
            os.kill(second, signal.SIGKILL)
    assert json.loads(running.succeed().stdout) == expected


def test_stats_of_files_that_each_node_has_for_itself(cluster, tracewell, ranks, tmp_path):
    private, other = cluster.private / "ranks", tmp_path / "other"
    for directory, numbers in ((private, (0, 1)), (other, (2, 3))):
        directory.mkdir()
        for number, name in zip(numbers, ("trace.json", f"rank{numbers[1]}.json"), strict=True):
            shutil.copy(ranks / f"rank{number}.json", directory / name)
    (other / "trace.json").write_text((other / "trace.json").read_text().removesuffix("]}"))
    cluster.inside(sys.executable, "-c", COPY_TO_OTHER_NODE, other, private).succeed()
    assert len(list(private.iterdir())) == 2

    done = cluster.tracewell("stats", private, "--json", "--from", "30ms", *ON_RAY).succeed()
    assert "medians and p99 are within 0.8%" in done.stderr
    assert f"127.0.0.2:{private}/trace.json" in done.stderr
    got, expected = json.loads(done.stdout), tracewell(ranks, "--from", "30ms").stats()
    assert [loss["kind"] for loss in got["losses"]] == ["ends_early"]
    expected |= {"complete": False, "losses": got["losses"]}
    error = got.pop("quantile_error")
    assert error == 1 / 128
    for name in expected["slices"]:
        name |= {key: pytest.approx(name[key], rel=error) for key in ("median_ns", "p99_ns")}
    assert got == expected


def test_convert(cluster, tracewell, ranks, tmp_path):
    cluster.tracewell("convert", ranks, "-o", f"{tmp_path}/a/", "--to=parquet", *ON_RAY).succeed()
    tracewell(ranks).convert(f"{tmp_path}/b/", "--to=parquet")
    assert len(list((tmp_path / "a").iterdir())) == 4
    assert_same_tables(*(read_tables(tracewell(tmp_path / name)) for name in "ab"))


def test_an_input_that_no_node_has(cluster, ranks, tmp_path):
    done = cluster.tracewell("explain", ranks, tmp_path / "absent", *ON_RAY).finish()
    assert done.returncode == 1
    assert f"{tmp_path}/absent: no node of the cluster has it" in done.stderr

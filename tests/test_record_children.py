"""Forks, execs and `multiprocessing` all end up in the one file, each under its own pid."""

import json
from collections import Counter

import pytest

from recorder import (
    CALLS,
    RANK_VARIABLES,
    assert_nothing_lost,
    both_hooks,
    call_counts,
    callers,
    every_version,
    program,
    wait_for_samples,
)
from reference import SAMPLES, SLICES

STEPS = {"parent": 100, "child": 5000}


def assert_family_is_recorded(recorder, version, *way):
    """Checks the recorded calls of every process, and returns the children's pids."""
    done = recorder.record(["--calls"], program("family", *way, version=version))
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    expected = Counter()
    for role, pid in reports:
        expected[str(pid), str(pid)] += STEPS[role]
    rows = recorder.trace.query(
        f"select p.pid, t.tid, count(*) from {SLICES} where s.name = 'step' group by 1, 2"
    )
    assert {(pid, tid): count for pid, tid, count in rows} == expected
    assert list(recorder.directory.iterdir()) == [recorder.path]
    assert_nothing_lost(recorder.trace)
    return [str(pid) for role, pid in reports if role == "child"]


@every_version
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(recorder, version, method):
    assert len(set(assert_family_is_recorded(recorder, version, "pool", method))) == 2


@both_hooks
@pytest.mark.parametrize("way", ["fork", "fork_and_exec", "through_shell"])
def test_children(recorder, version, way):
    assert len(set(assert_family_is_recorded(recorder, version, way))) == 2


@both_hooks
def test_after_an_exec_the_old_calls_enclose_nothing(recorder, version):
    assert len(assert_family_is_recorded(recorder, version, "exec")) == 1
    assert callers(recorder.trace, "step") == ["work", "child", "main", "<module>"]


@both_hooks
def test_a_fork_beside_a_thread_takes_only_the_forking_thread(recorder, version):
    recorder.record(CALLS, program("steps", version=version), "park_thread\nin_child 20\n")
    rows = recorder.trace.query(
        f"select count(distinct t.id), count(distinct p.pid) from {SLICES} where s.name = 'second'"
    )
    assert rows == [(20, 20)]
    assert recorder.trace.query("select count(*) from slice where name like '%parked'") == [(1,)]
    assert call_counts(recorder.trace, "in_child") == [20]


def test_a_grandchild_is_sampled_and_has_counters(recorder):
    running = recorder.start(
        [], ["sh", "-c", '"$@"; true', "sh", *program("parent", *program("shares"))]
    )
    pid = running.read()
    wait_for_samples(recorder.trace, 40, "s.name = 'burn'")
    running.succeed()
    sampled = recorder.trace.query(f"select distinct p.pid from {SAMPLES} where s.name = 'burn'")
    assert sampled == [(str(pid),)]
    counters = recorder.trace.query(
        "select distinct c.name from counter c join track t on t.id = c.track_id "
        f"join process p on p.id = t.process_id where p.pid = '{pid}' order by 1"
    )
    assert counters == [("CPU",), ("Memory",)]


def test_children_have_their_own_ranks(recorder, tracewell):
    children = assert_family_is_recorded(recorder, None, "ranks")
    ranks = dict(recorder.trace.query("select pid, rank from process"))
    assert [ranks.pop(pid) for pid in children] == [0, 1]
    assert list(ranks.values()) == [None]
    assert call_counts(tracewell(recorder.path, "--rank", "1"), "child") == [1]


def test_a_sampled_child_has_its_rank(recorder):
    running = recorder.start([], program("parent", "env", "RANK=5", *program("shares")))
    pid = running.read()
    wait_for_samples(recorder.trace, 5, "s.name = 'burn'")
    running.succeed()
    rows = recorder.trace.query(f"select distinct p.pid, rank from {SAMPLES} where s.name = 'burn'")
    assert rows == [(str(pid), 5)]


@pytest.mark.parametrize("first", range(len(RANK_VARIABLES)), ids=RANK_VARIABLES)
def test_the_first_rank_variable_that_is_set_counts(recorder, first):
    env = {name: 10 + index for index, name in enumerate(RANK_VARIABLES) if index >= first}
    recorder.record(CALLS, program("steps"), output="rank-%r.tw", env=env)
    (recorder.directory / f"rank-{10 + first}.tw").rename(recorder.path)
    assert recorder.trace.query("select rank from process") == [(10 + first,)]

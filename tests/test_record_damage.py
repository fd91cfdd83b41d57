"""Damage to a part of a journal loses only that part."""

import gzip
import random
from types import SimpleNamespace

import pytest

from recorder import CALLS, CHUNK, call_counts, callers, problems, program
from reference import assert_format
from tables import anonymous, assert_same_tables, read_tables

STEPS = 20_000
SECONDS = (
    "select count(*), count(distinct depth), min(ts), max(ts + dur) from slice "
    "where name = 'second' and not unfinished"
)
# No call can be written in fewer than six bytes.
CALLS_IN_A_CHUNK = CHUNK // 6


@pytest.fixture(scope="module")
def whole(new_recorder):
    with new_recorder() as recorder:
        recorder.record(CALLS, program("steps"), f"first\nsecond {STEPS}\nthird\n")
        ((count, _, *span),) = recorder.trace.query(SECONDS)
        assert count == STEPS
        return SimpleNamespace(path=recorder.path, trace=recorder.trace, span=span)


@pytest.fixture
def damaged(tracewell, tmp_path):
    def read(data):
        (tmp_path / "harmed").write_bytes(data)
        return tracewell(tmp_path / "harmed")

    return read


def surviving(trace, whole):
    """How many of the calls are left. They must be in their place, in the stack and in time."""
    ((count, depths, first, last),) = trace.query(SECONDS)
    if count:
        assert depths == 1 and callers(trace, "second") == ["repeat", "main", "<module>"]
        # With fewer readings of the clock, times come out a little differently.
        assert whole.span[0] - 100_000 < first <= last < whole.span[1] + 100_000
    return count


@pytest.mark.parametrize("filling", ["zeros", "noise"])
def test_each_chunk_can_be_lost_alone(whole, damaged, filling):
    data = whole.path.read_bytes()
    losses = []
    for start in range(CHUNK, len(data), CHUNK):
        junk = bytes(CHUNK) if filling == "zeros" else random.Random(start).randbytes(CHUNK)
        trace = damaged(data[:start] + junk + data[start + CHUNK :])
        losses.append(STEPS - surviving(trace, whole))
        assert 0 <= losses[-1] <= CALLS_IN_A_CHUNK, start
        assert trace.run("info", "--strict").returncode == 1
        told = [(p["offset"], p["severity"]) for p in trace.info()["problems"]]
        assert (start, "loss") in told
    # Only a call that spans two chunks goes with either, or with neither.
    assert sum(losses) == pytest.approx(STEPS, abs=len(losses))


def test_a_slot_that_was_never_written_is_no_loss(whole, damaged):
    data = whole.path.read_bytes()
    for start in (CHUNK, 5 * CHUNK, len(data)):
        trace = damaged(data[:start] + bytes(CHUNK) + data[start:])
        assert trace.info()["complete"] and surviving(trace, whole) == STEPS, start


def test_a_lost_header_costs_no_call(whole, damaged):
    trace = damaged(bytes(CHUNK) + whole.path.read_bytes()[CHUNK:])
    assert surviving(trace, whole) == STEPS
    assert "damaged_header" in problems(trace)


def test_a_cut_keeps_all_before_it(whole, damaged):
    data = whole.path.read_bytes()
    places = range(4 * CHUNK, len(data) - CHUNK)
    counts = []
    for cut in sorted([*places[::CHUNK], *random.Random(0).sample(places, 10)]):
        trace = damaged(data[:cut])
        assert not trace.info()["complete"], cut
        counts.append(surviving(trace, whole))
        assert counts[-1] >= STEPS - (len(data) - cut) / CHUNK * CALLS_IN_A_CHUNK, cut
    assert counts == sorted(counts) and len(set(counts)) > len(places[::CHUNK])


@pytest.mark.parametrize("cut", [20, 300, CHUNK + 100])
def test_a_cut_before_any_event_is_an_error(whole, damaged, cut):
    done = damaged(whole.path.read_bytes()[:cut]).run("info")
    assert done.returncode == 1 and b"harmed" in done.stderr


def test_a_stray_byte_costs_a_chunk_at_most(whole, damaged):
    for seed in range(40):
        chance = random.Random(seed)
        data = bytearray(whole.path.read_bytes())
        # Half of them go near the start of a chunk, which describes the rest.
        start = chance.randrange(CHUNK, len(data), CHUNK)
        data[start + chance.randrange(chance.choice([64, CHUNK]))] ^= chance.randrange(1, 256)
        assert call_counts(damaged(data), "second")[0] >= STEPS - CALLS_IN_A_CHUNK, seed


def test_a_later_version_of_the_format_is_refused_by_name(whole, damaged):
    data = bytearray(whole.path.read_bytes())
    data[16:20] = (999).to_bytes(4, "little")
    done = damaged(data).run("info")
    assert done.returncode == 1 and b"999" in done.stderr


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["renamed", "gzip"])
def test_name_and_compression_change_nothing(whole, damaged, pack):
    trace = damaged(pack(whole.path.read_bytes()))
    assert_format(trace, "tracewell")
    assert_same_tables(anonymous(read_tables(trace)), anonymous(read_tables(whole.trace)))

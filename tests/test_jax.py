"""Training steps recorded by JAX's profiler. `fixtures/record_jax.py` made them."""

from reference import FIXTURES, Reference, assert_same_slices, assert_whole

PATH = FIXTURES / "jax/train.trace.json.gz"


def test_every_slice_is_kept_and_the_closing_empty_event_is_no_damage(tracewell):
    reference = Reference.read(PATH)
    assert reference.events[-1] == {}
    assert_same_slices(tracewell(PATH), reference.slices())
    assert_whole(tracewell(PATH))


def test_steps(tracewell):
    sql = "select name, arg(args, 'step_num') from slice where kind = 'step' order by ts"
    assert tracewell(PATH).query(sql) == [("train", "0"), ("train", "1"), ("train", "2")]


def test_python_calls_are_host_work(tracewell):
    calls = [s for s in Reference.read(PATH).slices() if s.name.startswith("$")]
    sql = "select kind, count(*) from slice where name like '$%' group by kind"
    assert tracewell(PATH).query(sql) == [("host", len(calls))]


def test_the_cpu_is_no_device(tracewell):
    assert tracewell(PATH).query("select distinct device, stream from track") == [(None, None)]

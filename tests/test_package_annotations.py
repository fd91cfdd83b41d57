"""`span`, `mark` and `counter`."""

import json

from recorder import call_counts, callers
from test_package_support import oldest_and_newest

pytest_plugins = ["test_package_support"]


def arguments(trace, name):
    [(text,)] = trace.query(f"select args from slice where name = '{name}'")
    return json.loads(text)


@oldest_and_newest
def test_each_is_a_row_with_its_arguments(package, recorder, version):
    code = """
        with tracewell.record("run.tw"):
            with tracewell.span("load", batch=3, name='é"\\n', big=2**70, on=True):
                tracewell.mark("seen", shape=(1, 2.5), more={"key": None})
                for value in (1, 2.5, float("nan"), None, "many", 10**400):
                    tracewell.counter("queue", value)
    """
    package.run(code, version=version)
    trace = recorder.trace
    rows = trace.query("select name, category, dur > 0 from slice order by ts")
    assert rows == [("load", "span", True), ("seen", "mark", False)]
    assert arguments(trace, "load") == {"batch": 3, "name": 'é"\n', "big": 2**70, "on": True}
    assert arguments(trace, "seen") == {"shape": [1, 2.5], "more": {"key": None}}
    values = trace.query("select value from counter where name = 'queue' order by ts")
    assert values == [(1,), (2.5,)]


def test_no_argument_can_raise(package, recorder):
    code = """
        import numpy, pathlib
        class Broken:
            def __str__(self): raise RuntimeError
        cycle = []
        cycle.append(cycle)
        odd = dict(
            nan=float("nan"), low=-float("inf"), path=pathlib.Path("a/b"), broken=Broken(),
            cycle=cycle, keys={(1, 2): 3}, scalar=numpy.float32(0.5), array=numpy.zeros((2, 3)),
        )
        with tracewell.record("run.tw"):
            with tracewell.span("span", **odd): tracewell.mark("mark", **odd)
            with tracewell.span("half \\udc80", text="\\udc80"): pass
            tracewell.mark("long", text="x" * 1_000_000)
    """
    package.run(code)
    expected = {
        "nan": "NaN",
        "low": "-Infinity",
        "path": "a/b",
        "broken": "<Broken>",
        "cycle": ["..."],
        "keys": {"(1, 2)": 3},
        "scalar": 0.5,
        "array": "ndarray[2, 3] float64",
    }
    assert arguments(recorder.trace, "span") == arguments(recorder.trace, "mark") == expected
    sql = "select count(*) from slice where name = 'long' or name like 'half%'"
    assert recorder.trace.query(sql) == [(2,)]


@oldest_and_newest
def test_a_decorator_spans_the_whole_body_of_any_function(package, recorder, version):
    code = """
        import asyncio
        @tracewell.span("plain")
        def plain(n): return plain(n - 1) + 1 if n else 0
        @tracewell.span("waiting")
        async def waiting():
            await asyncio.sleep(0.05)
            return "done"
        @tracewell.span("yielding")
        def yielding():
            time.sleep(0.05)
            yield (yield)
        def use():
            generator = yielding()
            next(generator)
            return [plain(2), asyncio.run(waiting()), generator.send("sent"), list(generator)]
        say(use())
        with tracewell.record("run.tw"): say(use())
    """
    assert package.run(code, version=version) == [[2, "done", "sent", []]] * 2
    assert call_counts(recorder.trace, "plain") == [3]
    assert call_counts(recorder.trace, "waiting", "yielding", where="dur >= 49000000") == [1, 1]


@oldest_and_newest
def test_spans_of_tasks_overlap_across_awaits(package, recorder, version):
    code = """
        import asyncio
        async def task(name, other):
            with tracewell.span(name):
                await other
                tracewell.mark(f"end of {name}")
        async def main():
            first = asyncio.create_task(task("first", asyncio.sleep(0.05)))
            await asyncio.create_task(task("second", first))
        with tracewell.record("run.tw", calls=True):
            asyncio.run(main())
    """
    package.run(code, version=version)
    sql = """
        select event from (
            select name as event, ts from slice where category in ('span', 'mark') union all
            select '/' || name, ts + dur from slice where category = 'span'
        ) order by ts
    """
    events = [event for (event,) in recorder.trace.query(sql)]
    assert events == ["first", "second", "end of first", "/first", "end of second", "/second"]


def test_a_span_belongs_to_the_recording_that_it_began_in(package, recorder):
    code = """
        old, twice = tracewell.span("old"), tracewell.span("twice")
        with tracewell.record("earlier.tw"): old.__enter__()
        with tracewell.span("unrecorded"), tracewell.record("run.tw"):
            with twice, twice:
                old.__exit__(None, None, None)
                tracewell.mark("inside")
    """
    package.run(code)
    assert callers(recorder.trace, "inside") == ["twice", "twice"]
    assert call_counts(recorder.trace, "twice", "old", "unrecorded") == [2, 0, 0]


@oldest_and_newest
def test_when_nothing_records_no_argument_is_touched_and_no_probe_loaded(package, version):
    code = """
        class Touchy:
            def __getattribute__(self, name): os._exit(1)
            def __float__(self): os._exit(1)
        with tracewell.span("a", b=Touchy()):
            tracewell.mark("a", b=Touchy()), tracewell.counter("a", Touchy())
        say("_tracewell" in sys.modules)
    """
    [probe_is_loaded] = package.run(code, version=version)
    assert not probe_is_loaded


def test_a_decorator_that_would_mislead_is_refused(package):
    code = """
        async def stream(): yield
        for decorator in (tracewell.span, tracewell.record, tracewell.span("stream")):
            try:
                decorator(stream)
            except TypeError as error:
                say(str(error))
    """
    unnamed, bare, stream = package.run(code)
    assert "needs a name" in unnamed
    assert "@record()" in bare
    assert "async generator" in stream

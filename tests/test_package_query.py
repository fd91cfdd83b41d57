"""`tracewell.query`."""

import gzip
import shutil

from reference import EXAMPLE
from test_package_support import oldest_and_newest

pytest_plugins = ["test_package_support"]

SQL = "-- by name\nselect name, count(*) as n, min(ts) as first from slice group by 1 order by 1"


def test_the_table_holds_what_the_command_prints(package, tracewell):
    code = """
        table = tracewell.query(*sys.argv[1:])
        say([type(table).__name__, table.column_names, [[*r.values()] for r in table.to_pylist()]])
    """
    [[kind, columns, rows]] = package.run(code, EXAMPLE, SQL)
    assert (kind, columns) == ("Table", ["name", "n", "first"])
    assert [tuple(row) for row in rows] == tracewell(EXAMPLE).query(f"\n{SQL}")


def test_it_takes_several_paths_and_recordings(package, recorder, tracewell):
    shutil.copy(EXAMPLE, recorder.directory / "-odd name")
    code = """
        import pathlib
        with tracewell.record() as recording: tracewell.mark("mine")
        for trace in (recording, [recording.path, "-odd name"]):
            say(tracewell.query(trace, "select * from slice").num_rows)
        say(tracewell.query(recording, "select ts from slice where false").to_pydict())
    """
    assert package.run(code) == [1, 1 + tracewell(EXAMPLE).info()["slices"], {"ts": []}]


def test_damage_is_a_warning_and_failure_an_error(package, recorder):
    (recorder.directory / "cut.json").write_bytes(gzip.decompress(EXAMPLE.read_bytes())[:20_000])
    code = """
        with warnings.catch_warnings(record=True) as caught:
            say(tracewell.query("cut.json", "select * from slice").num_rows)
        say([str(warning.message) for warning in caught])
        for arguments in [("cut.json", "select nonsense from slice"), ("missing.tw", "select 1")]:
            try:
                tracewell.query(*arguments)
            except tracewell.Error as error:
                say(str(error))
    """
    rows, warned, bad_sql, missing = package.run(code)
    assert rows > 0
    assert any("cut.json" in warning for warning in warned)
    assert "nonsense" in bad_sql
    assert "cut.json" not in bad_sql
    assert "missing.tw" in missing


@oldest_and_newest
def test_without_pyarrow_it_says_what_to_install(package, version):
    done = package.start("tracewell.query(sys.argv[1], 'select 1')", EXAMPLE, version=version)
    assert "ImportError: tracewell.query needs pyarrow: pip install" in done.finish().stderr

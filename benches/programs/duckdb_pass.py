"""Counts and sums the slices of a bare array of Chrome trace events with DuckDB.

Usage: duckdb_pass.py EVENTS.json
Prints {"load_s", "totals"}; the time leaves out starting Python and DuckDB.
"""

import json
import sys
import time

import duckdb

SQL = """
select name, count(*), sum(round(coalesce(dur, 0) * 1000)::bigint)
from read_json(?, format = 'array', columns = {ph: 'varchar', name: 'varchar', dur: 'double'})
where ph in ('X', 'i')
group by name
"""


def main(path: str) -> None:
    connection = duckdb.connect()
    connection.execute("set enable_progress_bar = false")
    started = time.perf_counter()
    totals = connection.execute(SQL, [path]).fetchall()
    json.dump({"load_s": time.perf_counter() - started, "totals": totals}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The viewer's link stays private, and opens only the named files."""

import json
import shutil
import signal
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from failure_modes import LEGION, serve
from recorder import wait_until
from reference import EXAMPLE

pytestmark = pytest.mark.quick

OPENERS = {
    "view": ["view", EXAMPLE],
    "record": ["record", "--view", "--", "true"],
    "legion_prof": ["as", "legion_prof", "view", LEGION],
}


def post(link, route, body=b""):
    try:
        with build_opener(ProxyHandler({})).open(Request(link + route, body), timeout=20) as answer:
            return answer.status, json.load(answer)
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


@pytest.mark.parametrize("through", ["BROWSER", "xdg-open"])
@pytest.mark.parametrize("opener", OPENERS)
def test_the_browser_gets_the_link_in_a_private_file(recorder, opener, through):
    home, script, seen = (recorder.directory / name for name in ("my home", "xdg-open", "seen"))
    home.mkdir()
    script.write_text(f'#!/bin/sh\necho "$@" > {seen}.part; mv {seen}.part {seen}\n')
    script.chmod(0o755)
    local = {name: text for name, text in recorder.env.items() if not name.startswith("SSH_")}
    recorder.env = local | {"HOME": str(home), "BROWSER": ""}
    path = f"{recorder.directory}:{local['PATH']}"
    env = {"BROWSER": script} if through == "BROWSER" else {"PATH": path}
    server = recorder.command(*OPENERS[opener], env=env).process
    link = (server.stderr if opener == "record" else server.stdout).readline().decode().strip()
    wait_until(seen.exists)
    address = seen.read_text().strip()
    assert link.split("/")[3] not in address
    redirect = Path(unquote(urlsplit(address).path))
    assert redirect.parent == home and not redirect.name.startswith(".")
    assert redirect.stat().st_mode & 0o777 == 0o600
    assert f'content="0;url={link}"' in redirect.read_text()
    wait_until(lambda: server.send_signal(signal.SIGTERM) or server.poll() is not None)
    assert list(home.iterdir()) == []


@pytest.mark.parametrize("named", ["home/run.json.gz", "home"])
def test_the_link_opens_only_what_was_named(recorder, named):
    home = recorder.directory / "home"
    (home / "private").mkdir(parents=True)
    shutil.copy(EXAMPLE, home / "run.json.gz")
    for name in "private/notes.txt", ".secret":
        (home / name).write_text("bank pin 4711\n")
    _, link = serve(recorder, named)
    for path in "private/notes.txt", "private", ".secret", ".", "", "absent", home / ".secret":
        status, reason = post(link, f"api/open?path={path}")
        assert status == 404 and "--folder" in reason
    assert post(link, "api/open?path=run.json.gz") == (200, {"trace": 1})

    _, link = serve(recorder, named, "--folder", home)
    assert post(link, "api/open?path=private/notes.txt") == (200, {"trace": 1})


def test_a_converted_file_does_not_open_the_sources_that_it_names(recorder, tracewell):
    sources = [shutil.copy(EXAMPLE, recorder.directory / name) for name in ("a.gz", "b.gz")]
    _, link = serve(recorder, tracewell(*sources).convert(recorder.directory / "both.json"))
    assert post(link, f"api/open?path={sources[0]}")[0] == 404


def test_a_query_on_the_schema_of_a_large_trace_is_answered(recorder):
    event = '{"ph":"X","pid":1,"tid":1,"name":"work","ts":%d,"dur":1}'
    path = recorder.directory / "large.json"
    path.write_text(f"[{','.join(event % ts for ts in range(140_000))}]")
    _, link = serve(recorder, path)
    sql = b"select count(*) from information_schema.columns where table_name = 'flow'"
    wait_until(lambda: post(link, "api/sql", b"select 1")[0] == 200)
    assert post(link, "api/sql", sql)[1]["rows"] == [["3"]]

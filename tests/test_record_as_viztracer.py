"""`tracewell as viztracer` beside the real VizTracer."""

import json
import os
import re
import sysconfig
from collections import Counter

import pytest

from recorder import SOURCES, TOOLS
from reference import inflated

LAYERS = SOURCES / "layers.py"
# Both tools run the program with the Python that VizTracer is installed for.
ON_PATH = {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}


def viztracer(recorder, *arguments):
    return recorder.command("as", "viztracer", *arguments, env=ON_PATH)


def result(recorder, name="result.json"):
    return json.loads(inflated(recorder.directory / name))


def both(recorder, *arguments):
    viztracer(recorder, "-o", "ours.json", *arguments).succeed()
    recorder.spawn(TOOLS / "viztracer", "-o", "theirs.json", *arguments).succeed()
    return result(recorder, "ours.json"), result(recorder, "theirs.json")


def calls(file, pattern=""):
    events = file["traceEvents"]
    return Counter(e["name"] for e in events if e["ph"] == "X" and re.search(pattern, e["name"]))


@pytest.mark.quick
def test_the_file_has_the_same_shape(recorder):
    def shape(file):
        return {
            (
                event["ph"],
                event.get("cat"),
                *sorted((k, type(v).__name__) for k, v in event.items()),
            )
            for event in file["traceEvents"]
        }

    def thread_names(file):
        return {e["args"]["name"] for e in file["traceEvents"] if e["name"] == "thread_name"}

    ours, theirs = both(recorder, SOURCES / "crowd.py")
    assert ours.keys() == theirs.keys()
    assert ours["viztracer_metadata"].keys() >= theirs["viztracer_metadata"].keys()
    assert shape(ours) == shape(theirs)
    assert thread_names(ours) == thread_names(theirs)
    assert calls(ours, "crowd.py") == calls(theirs, "crowd.py")
    source, step = str(SOURCES / "crowd.py"), calls(theirs).most_common(1)[0][0]
    assert ours["file_info"]["files"][source] == theirs["file_info"]["files"][source]
    assert ours["file_info"]["functions"][step] == theirs["file_info"]["functions"][step]
    assert sorted(path.name for path in recorder.directory.iterdir()) == [
        "ours.json",
        "theirs.json",
    ]


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--max_stack_depth", 4],
        ["--ignore_c_function"],
        ["--ignore_frozen"],
        ["--include_files", SOURCES, "--"],
        ["--exclude_files", sysconfig.get_path("stdlib"), "--"],
    ],
    ids=lambda flags: flags[0] if flags else "none",
)
def test_filters_keep_the_same_calls(recorder, flags):
    ours, theirs = both(recorder, *flags, LAYERS)
    pattern = r"layers\.py|^dedent |^gc\.collect"
    assert calls(ours, pattern) == calls(theirs, pattern) != {}
    if flags == ["--ignore_frozen"]:
        assert calls(ours, "<frozen") == {}


def test_collections_are_logged_on_request(recorder):
    for flags in ([], ["--log_gc"]):
        viztracer(recorder, *flags, LAYERS).succeed()
        names = {event["name"] for event in result(recorder)["traceEvents"]}
        assert ("garbage collection" in names) == bool(flags)


def test_min_duration(recorder):
    viztracer(recorder, "--min_duration", "250ms", SOURCES / "steps.py").succeed("first\nslow\n")
    events = [event for event in result(recorder)["traceEvents"] if event["ph"] == "X"]
    assert min(event["dur"] for event in events) >= 250_000
    assert calls(result(recorder), "^slow ").total() == 1


def test_tracer_entries_keeps_the_latest(recorder):
    script = "first 10\nsecond 50000\nthird 10\n"
    viztracer(recorder, "--tracer_entries", 1000, SOURCES / "steps.py").succeed(script)
    file = result(recorder)
    assert calls(file).total() <= 1000
    assert [calls(file, name).total() for name in ("^first ", "^third ")] == [0, 10]
    assert file["viztracer_metadata"]["overflow"]


@pytest.mark.parametrize("way", ["script", "module", "string"])
def test_ways_to_name_the_program(recorder, way):
    code = "import sys\ndef greet(): print(__name__, sys.argv[1:])\ngreet()\nsys.exit(4)"
    (recorder.directory / "hello.py").write_text(code)
    naming = {"script": ["hello.py"], "module": ["-m", "hello"], "string": ["-c", code]}[way]
    done = viztracer(recorder, "--quiet", *naming, "a", "b").finish()
    assert (done.returncode, done.stdout, done.stderr) == (4, "__main__ ['a', 'b']\n", "")
    assert calls(result(recorder), "^greet ").total() == 1


@pytest.mark.parametrize(
    ("flags", "pattern"),
    [
        (["--output_file", "out.json.gz"], r"out\.json\.gz"),
        (["--output_dir", "traces", "-o", "out.json"], r"traces/out\.json"),
        (["--pid_suffix"], r"result_\d+\.json"),
        (["--unique_output_file"], r"layers_\d{8}_\d{6}_\d+\.json"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_output_names(recorder, flags, pattern):
    viztracer(recorder, *flags, LAYERS).succeed()
    (path,) = [path for path in recorder.directory.rglob("*") if path.is_file()]
    assert re.fullmatch(pattern, str(path.relative_to(recorder.directory)))
    assert calls(result(recorder, path), "^outer ").total() == 3


@pytest.mark.parametrize(("flags", "steps"), [([], 10_200), (["--ignore_multiprocess"], 200)])
def test_children(recorder, flags, steps):
    viztracer(recorder, *flags, SOURCES / "family.py", "pool", "fork").succeed()
    assert calls(result(recorder), "^step ").total() == steps


def test_a_crash_still_leaves_the_file(recorder):
    (recorder.directory / "counts").write_bytes(bytes(16))
    done = viztracer(recorder, SOURCES / "dies.py", "counts", "segfault", 100).finish()
    assert done.returncode == 139
    assert calls(result(recorder), "^step ").total() >= 100


def test_a_link_acts_as_the_tool(recorder):
    link = recorder.directory / "viztracer"
    link.symlink_to(recorder.binary)
    recorder.spawn(link, LAYERS, env=ON_PATH).succeed()
    assert calls(result(recorder), "^outer ").total() == 3


@pytest.mark.parametrize(
    "flags",
    [
        ["--log_func_args"],
        ["--log_func_retval"],
        ["--log_print"],
        ["--log_sparse"],
        ["--log_async"],
        ["--log_torch"],
        ["--magic_comment"],
        ["--log_var", "name", "--"],
        ["--plugins", "name", "--"],
    ],
    ids=lambda flags: flags[0],
)
def test_what_is_not_honoured_is_named(recorder, flags):
    assert flags[0] in viztracer(recorder, *flags, LAYERS).finish().stderr

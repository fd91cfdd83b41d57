"""CPython's own tests give the same results under `--calls` as without it.

They run in namespaces where only loopback can be reached, and where no process outlives them.
conda-forge's builds come without them, so 3.14 is not among the versions.
"""

from xml.etree import ElementTree

import pytest

from recorder import CALLS, interpreter, program, unshared

LANGUAGE = ["test_generators", "test_exceptions", "test_threading"]
RUNS = [
    *((version, LANGUAGE) for version in ("3.9", "3.10", "3.12")),
    *((version, [*LANGUAGE, "test_asyncio"]) for version in ("3.11", "3.13")),
]
# These name addresses other than loopback.
LEFT_OUT = ["test_create_connection_no_inet_pton", "test_create_connection_ipv6_scope"]


def regression_test(recorder, version, modules, *matches, recorded):
    """Returns whether each test passed, and the output."""
    report = recorder.directory / "report.xml"
    report.unlink(missing_ok=True)
    options = ["-j4", "--timeout=600", f"--junit-xml={report}"]
    # Put before a --match, these would make it match everything.
    left_out = [f"--ignore={name}" for name in LEFT_OUT]
    command = [interpreter(version), "-m", "test", *options, *matches, *left_out, *modules]
    if recorded:
        flags = [*CALLS, "--ring", "8MiB", "-o", recorder.path]
        command = [recorder.binary, "record", *flags, "--", *command]
    done = recorder.spawn(
        *unshared("--net", "--pid", "--mount-proc", "--kill-child"),
        *program("namespace_init", *command),
        env={"TMPDIR": recorder.directory},
    ).finish(timeout=1800)
    output = done.stdout + done.stderr
    assert report.exists() and "crashed" not in output, output[-5000:]
    cases = ElementTree.parse(report).iter("testcase")
    passed = {}
    for case in cases:
        name = case.get("name")
        failed = case.find("failure") is not None or case.find("error") is not None
        passed[name] = passed.get(name, True) and not failed
    return passed, output


def failing(recorder, version, modules, names, recorded):
    """Returns those of the named tests that fail."""
    if not names:
        return set()
    matches = [f"--match={name}" for name in names]
    passed, _ = regression_test(recorder, version, modules, *matches, recorded=recorded)
    return {name for name in names if not passed[name]}


@pytest.mark.parametrize(("version", "modules"), RUNS, ids=[version for version, _ in RUNS])
def test_no_test_fails_only_when_recorded(recorder, version, modules):
    passed, output = regression_test(recorder, version, modules, recorded=True)
    for module in modules:
        assert sum(module in name for name in passed) >= 10, output[-5000:]
    of_unittest = "select count(*) from slice where name like '%assert%' and category = 'python'"
    assert recorder.trace.query(of_unittest)[0][0] > 0

    failures = {name for name in passed if not passed[name]}
    failures -= failing(recorder, version, modules, failures, recorded=False)
    # Some of the tests keep time, and can fail on a busy machine.
    for _ in range(2):
        failures = failing(recorder, version, modules, failures, recorded=True)
    assert not failures, output[-20000:]

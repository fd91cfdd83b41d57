"""A `.nsys-rep` file, which only the user's own `nsys` can read."""

import shlex
import sys

import pytest

from reference import FIXTURES, PROGRAMS
from tables import anonymous, assert_same_tables, read_tables

pytestmark = pytest.mark.quick

EXPORT = FIXTURES / "nsys/stand-in-new.sqlite"


@pytest.fixture(params=["my run.nsys-rep", "old.qdrep"])
def report(request, tmp_path):
    path = tmp_path / "reports" / request.param
    path.parent.mkdir()
    path.write_bytes(b"NVIDIA Tegra Profiler Report 37166530.\n\x0bLocal (CLI)" + bytes(200))
    return path


@pytest.fixture
def env(tmp_path):
    """An environment whose PATH holds nothing but a mock nsys."""
    programs, scratch = tmp_path / "bin", tmp_path / "scratch"
    programs.mkdir()
    scratch.mkdir()
    command = shlex.join([sys.executable, str(PROGRAMS / "nsys.py")])
    (programs / "nsys").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (programs / "nsys").chmod(0o755)
    return {"PATH": str(programs), "TMPDIR": str(scratch), "EXPORT": str(EXPORT)}


def test_it_is_exported_and_the_export_is_not_left_behind(tracewell, report, env, tmp_path):
    before = set(tmp_path.rglob("*"))
    trace = tracewell(report, env=env)
    assert_same_tables(anonymous(read_tables(trace)), anonymous(read_tables(tracewell(EXPORT))))
    assert [(s["path"], s["format"]) for s in trace.info()["sources"]] == [(str(report), "nsys")]
    assert set(tmp_path.rglob("*")) == before


def test_a_failed_export_is_explained_in_its_own_words(tracewell, report, env):
    complaint = "The report was made by a newer version."
    done = tracewell(report, env=env | {"ERROR_MESSAGE": complaint}).run("info")
    assert done.returncode == 1
    assert complaint in done.stderr.decode() and report.name in done.stderr.decode()


def test_without_nsys_the_error_says_what_to_run(tracewell, report):
    done = tracewell(report, env={"PATH": str(report.parent)}).run("info")
    assert done.returncode == 1
    message = done.stderr.decode()
    assert "nsys export" in message and "sqlite" in message and report.name in message

"""`--calls` loads the probe without changing the environment that the program sees."""

import pytest

from recorder import CALLS, call_counts, every_version, interpreter, snippet

SURROUNDINGS = """
import sys
def visible(): pass
visible()
print(sys.path, sys.argv, __name__, sys.flags, sys.gettrace())
print(getattr(sys.modules.get("sitecustomize"), "__file__", None))
"""


def assert_same_as_unrecorded(recorder, command, **options):
    plain = recorder.spawn(*command, **options).succeed()
    assert recorder.record(CALLS, command, **options).stdout == plain.stdout
    return plain


@every_version
def test_the_path_is_unchanged(recorder, version):
    assert_same_as_unrecorded(recorder, snippet(SURROUNDINGS, version))
    assert call_counts(recorder.trace, "visible") == [1]


@every_version
def test_the_users_sitecustomize_runs_once(recorder, version):
    site = recorder.directory / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text("print('customised', __name__)")
    plain = assert_same_as_unrecorded(
        recorder, snippet(SURROUNDINGS, version), env={"PYTHONPATH": f"{site}:elsewhere"}
    )
    assert plain.stdout.startswith("customised sitecustomize\n")
    assert call_counts(recorder.trace, "visible") == [1]


def test_a_virtual_environments_sitecustomize_runs(recorder):
    recorder.spawn(interpreter("3.12"), "-m", "venv", "--without-pip", "venv").succeed()
    packages = recorder.directory / "venv/lib/python3.12/site-packages"
    (packages / "sitecustomize.py").write_text("print('customised')")
    plain = assert_same_as_unrecorded(recorder, ["venv/bin/python", "-c", SURROUNDINGS])
    assert plain.stdout.startswith("customised\n")
    assert call_counts(recorder.trace, "visible") == [1]


def test_an_error_in_the_users_sitecustomize_is_shown(recorder):
    (recorder.directory / "sitecustomize.py").write_text("import missing_module")
    done = recorder.record(CALLS, snippet(SURROUNDINGS), env={"PYTHONPATH": recorder.directory})
    assert "No module named 'missing_module'" in done.stderr
    assert call_counts(recorder.trace, "visible") == [1]


@pytest.mark.parametrize("flag", ["-I", "-E", "-S"])
def test_an_isolated_interpreter_runs_unhooked_and_that_is_reported(recorder, flag):
    done = recorder.record(CALLS, [interpreter(), flag, "-c", "print('ran')"])
    assert done.stdout == "ran\n"
    assert recorder.trace.info()["slices"] == 0
    assert flag in done.stderr


UNTOUCHED = """
import faulthandler, gc, signal, subprocess, sys
print(sorted(sys.modules), sys.path, sys.excepthook, sys.getprofile(), gc.callbacks)
print(faulthandler.is_enabled(), signal.getsignal(signal.SIGSEGV), flush=True)
subprocess.run([sys.executable, "-c", "import sys; print(sys.path)"], env={}, check=True)
"""


@every_version
def test_without_calls_the_program_finds_nothing_changed(recorder, version):
    plain = recorder.spawn(*snippet(UNTOUCHED, version)).succeed()
    assert recorder.record([], snippet(UNTOUCHED, version)).stdout == plain.stdout


def test_without_calls_an_isolated_interpreter_gets_no_note(recorder):
    recorder.record([], [interpreter(), "-I", "-c", "pass"])
    assert recorder.trace.info()["problems"] == []


AUDITS = "import sys; sys.addaudithook(lambda event, _: event == 'builtins.id' and print(event))"


@pytest.mark.parametrize("place", ["sitecustomize", "program"])
def test_the_programs_own_audit_hook_gets_its_events(recorder, place):
    (recorder.directory / "sitecustomize.py").write_text(AUDITS * (place == "sitecustomize"))
    code = AUDITS * (place == "program") + "\nprint('now', flush=True); id(0); print(id)"
    done = recorder.record([], snippet(code), env={"PYTHONPATH": recorder.directory})
    assert done.stdout.endswith("now\nbuiltins.id\n<built-in function id>\n")


SUBINTERPRETERS = """
import _testcapi, sys
code = "import sys; sys._getframe().f_code, id(sys); print('ran', flush=True)"
_testcapi.run_in_subinterp(code)
if sys.version_info >= (3, 13):
    import _interpreters
    own_gil = _interpreters.create()
    _interpreters.exec(own_gil, code)
    _interpreters.destroy(own_gil)
"""


@pytest.mark.parametrize(("version", "count"), [("3.11", 1), ("3.13", 2)])
def test_subinterpreters_run(recorder, version, count):
    assert recorder.record([], snippet(SUBINTERPRETERS, version)).stdout == "ran\n" * count


def test_the_probe_is_unpacked_into_a_private_cache(recorder):
    cache = recorder.directory / "cache"
    recorder.record(CALLS, snippet(SURROUNDINGS), env={"XDG_CACHE_HOME": cache})
    assert list((cache / "tracewell").rglob("*.so"))
    assert (cache / "tracewell").stat().st_mode & 0o077 == 0


def test_a_home_that_cannot_be_written_is_no_obstacle(recorder):
    (recorder.directory / "file").touch()
    nowhere = recorder.directory / "file/home"
    env = {"XDG_CACHE_HOME": nowhere, "HOME": nowhere, "TMPDIR": recorder.directory}
    recorder.record(CALLS, snippet(SURROUNDINGS), env=env)
    assert call_counts(recorder.trace, "visible") == [1]

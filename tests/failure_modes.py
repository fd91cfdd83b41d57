"""Helpers for the tests of Ctrl-C, of full disks and of shrinking files."""

from pathlib import Path

from reference import EXAMPLE, FIXTURES

OLDER = "an older output"
LEGION = FIXTURES / "legion/heat-1007.gz"
SUFFIXES = ["json", "json.gz", "pftrace", "speedscope", "folded", "pprof", "svg", "parquet", "html"]
# The commands that read a trace and write a file, keyed by that file's name.
WRITERS = {f"out.{suffix}": ["convert", EXAMPLE, "-o"] for suffix in SUFFIXES} | {
    "explain.html": ["explain", EXAMPLE, "-o"],
    "diff.html": ["diff", EXAMPLE, EXAMPLE, "-o"],
    "legion.json": ["as", "legion_prof", "trace", LEGION, "--force", "-o"],
}


def contents(directory):
    """Every path under a directory, hidden or not, with the start of each file."""
    return {
        str(path.relative_to(directory)): path.is_file() and path.read_text("latin-1")[:40]
        for path in directory.rglob("*")
    }


def assert_fails(done, *words):
    """Asserts status 1, and an error on the last line that has all the words."""
    assert done.returncode == 1, done.stderr
    last = done.stderr.splitlines()[-1]
    assert last.startswith("error: ") and all(word in last for word in words), done.stderr


def serve(recorder, *arguments, **options):
    server = recorder.command("view", *arguments, "--no-open", **options)
    return server, server.process.stdout.readline().decode().strip()


def is_running(pid):
    try:
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False

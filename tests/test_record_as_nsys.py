"""`tracewell as nsys`, driven as people, CUDA.jl and Ray drive Nsight Systems."""

import csv
import json
import os
import re
import shlex
import signal
import subprocess

import pytest

from devices import NVTX_LIBRARY, counts
from mock_cuda import EXEC_EACH_LINE, FINISHED_KERNELS, SAXPY, SCALE, SOURCES, source
from recorder import interpreter, snippet, wait_until

OBEYING = snippet(source(EXEC_EACH_LINE))
RANGE = "gpu.launch('out'); gpu.profiler(1); gpu.launch('{}'); gpu.profiler(0); gpu.launch('out')"


class Nsys:
    """A link by that name, first on the PATH, with sessions of its own."""

    def __init__(self, recorder, tracewell, tools):
        self.recorder, self.tracewell = recorder, tracewell
        (tools / "nsys").symlink_to(recorder.binary)
        recorder.env |= {"PATH": f"{tools}:{os.environ['PATH']}", "TMPDIR": str(tools)}

    def spawn(self, *words, **options):
        return self.recorder.spawn("nsys", *words, **options)

    def __call__(self, *words, **options):
        return self.spawn(*words, **options).succeed()

    def trace(self, name="report1.tw"):
        return self.tracewell(self.recorder.directory / name)

    def kernels(self, name="report1.tw"):
        return counts(self.trace(name), FINISHED_KERNELS)

    def files(self):
        return sorted(path.name for path in self.recorder.directory.iterdir())

    def states(self):
        """By id. Like CUDA.jl, this cuts each row where a head and the space before it lie."""
        head, *rows = self("sessions", "list").stdout.splitlines()
        assert re.match(r"\s+ID", head)
        columns = {
            name: slice(*re.search(rf"\s+\b{name}\b", head).span()) for name in head.split()[:-1]
        }
        return {int(row[columns["ID"]]): row[columns["STATE"]].lstrip() for row in rows}

    def state(self):
        [state] = self.states().values()
        return state


@pytest.fixture
def nsys(cuda, tracewell, tmp_path):
    return Nsys(cuda, tracewell, tmp_path)


@pytest.mark.quick
def test_launch_start_range_stop_stop(nsys):
    running = nsys.spawn("launch", *OBEYING)
    running.ask(RANGE.format("early"))
    assert nsys.state() == "Launched"
    nsys("start", "--capture-range=cudaProfilerApi")
    assert nsys.state() == "StartRange"
    running.ask("gpu.launch('out'); gpu.profiler(True); gpu.launch('within')")
    assert nsys.state() == "RangeCollection"
    running.ask("gpu.profiler(False); gpu.launch('out')")
    assert nsys.state() == "Launched"
    assert all("report1.tw" in nsys("stop").stderr for _ in range(2))
    wait_until(lambda: nsys.kernels() == {"within": 1})
    assert "wrote report1.tw, and no .nsys-rep" in running.succeed().stderr
    assert nsys.kernels() == {"within": 1}
    assert nsys.states() == {}
    assert "already stopped" in nsys("stop").stderr
    assert nsys.spawn("start").finish().returncode == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("start()", "nsys('stop')"),
        ("start()", "pass"),
        (
            "{'StartRange': int, 'Launched': start}[state()]()",
            "pass",
        ),
    ],
    ids=["until 3.5", "until 5.6", "since 5.7"],
)
@pytest.mark.parametrize(
    "words", [["launch"], ["profile", "--start-later=true", "--capture-range=cudaProfilerApi"]]
)
def test_the_calls_of_cuda_jl(nsys, words, before, after):
    """It finds nsys by itself, and its session among others."""
    other = nsys.spawn("profile", "-o", "other", *OBEYING)
    other.ask("pass")
    code = f"""
        import subprocess
        path, session = os.environ["JULIA_CUDA_NSYS"], int(os.environ["NSYS_PROFILING_SESSION_ID"])
        assert os.path.isfile(path)
        def nsys(*words): return subprocess.check_output([path, *words], text=True)
        def start(): nsys("start", "--capture-range=cudaProfilerApi")
        def state():
            rows = map(str.split, nsys("sessions", "list").splitlines()[1:])
            return {{int(row[0]): row[2] for row in rows}}[session]
        for name in "one", "two":
            gpu.launch("out")
            {before}
            gpu.profiler(True, through_runtime=False)
            gpu.launch(name)
            gpu.profiler(False, through_runtime=False)
            {after}
    """
    nsys(*words, *snippet(source(code)))
    assert nsys.kernels() == {"one": 1, "two": 1}
    assert nsys.state() == "Collection"


def test_sessions_are_chosen_by_name_and_start_is_safe_in_any_state(nsys):
    first = nsys.spawn("launch", "--session-new=first", *OBEYING)
    first.ask("gpu.launch('out')")
    second = nsys.spawn("profile", "--session-new", "second", "-Y", "true", *OBEYING)
    second.ask("pass")
    assert sorted(nsys.states().values()) == ["DelayedCollection", "Launched"]
    assert "first, second" in nsys.spawn("start").finish().stderr
    assert "runs already" in nsys.spawn("launch", "--session-new=first", "true").finish().stderr
    nsys("stop", "--session=first")
    nsys("start", "--session=first", "-o", "named")
    assert "already recording" in nsys("start", "--session=first", "-c", "cudaProfilerApi").stderr
    first.ask("gpu.launch('within')")
    nsys("stop", "--session", "first")
    first.succeed("gpu.launch('out')\n")
    assert nsys.kernels() == nsys.kernels("named.tw") == {"within": 1}
    assert "nothing was recorded" in second.succeed().stderr


def test_a_killed_session_is_forgotten_and_keeps_its_kernels(nsys):
    running = nsys.spawn("profile", *OBEYING)
    running.ask("gpu.launch('k')")
    wait_until(lambda: nsys.kernels() == {"k": 1})
    os.killpg(running.pid, signal.SIGKILL)
    running.finish()
    wait_until(lambda: nsys.states() == {})
    assert nsys.kernels() == {"k": 1}


@pytest.mark.parametrize(
    ("end", "found"), [([], {"one": 1}), (["--capture-range-end", "repeat"], {"one": 1, "two": 1})]
)
def test_profile_with_a_capture_range(nsys, end, found):
    code = "\n".join(map(RANGE.format, ["one", "two"]))
    nsys("profile", "-c", "cudaProfilerApi", *end, *snippet(source(code)))
    assert nsys.kernels() == found


def test_profile_with_an_nvtx_range(nsys):
    code = f"""
        nvtx = gpu.ctypes.CDLL("{NVTX_LIBRARY}")
        for name in "warm", "timed", "after":
            nvtx.nvtxRangePushA(name.encode())
            gpu.launch(name)
            nvtx.nvtxRangePop()
    """
    nsys("profile", "--capture-range=nvtx", "--nvtx-capture=timed", *snippet(source(code)))
    assert nsys.kernels() == {"timed": 1}


def test_delay_and_kill_after_a_range(nsys):
    waiting = nsys.spawn("profile", "--delay=1000", "-o", "never", *OBEYING)
    waiting.ask("gpu.launch('out')")
    assert nsys.state() == "DelayedCollection"
    waiting.succeed()
    assert nsys.kernels("never.tw") == {}

    running = nsys.spawn("profile", "-y0.2", "-c", "cudaProfilerApi", "--kill=sigterm", *OBEYING)
    running.ask("pass")
    wait_until(lambda: nsys.state() == "StartRange")
    running.ask(RANGE.format("within") + "; print(0, flush=True); time.sleep(1000)")
    assert "SIGTERM" in running.succeed().stderr
    assert set(counts(nsys.trace(), "kind = 'kernel'")) == {"within"}


@pytest.mark.parametrize(("kill", "message"), [([], "SIGTERM"), (["--kill", "9"], "is ended")])
def test_a_duration_ends_the_program(nsys, kill, message):
    assert message in nsys("profile", "--duration=0.2", *kill, "sleep", "1000").stderr
    assert nsys.trace().info()["complete"]


def test_a_duration_may_let_it_run_on(nsys):
    running = nsys.spawn("profile", "-d", "0.2", "--kill=none", *OBEYING)
    running.ask("pass")
    wait_until(lambda: nsys.states() == {})
    running.ask("gpu.launch('out')")
    assert running.finish("sys.exit(3)\n").returncode == 3
    assert nsys.kernels() == {}


def test_the_commands_of_rays_nsight_environment(nsys):
    """Ray checks its options without a shell, and starts its workers through one."""
    flags = ["profile", "-t", "cuda,cudnn,cublas,nvtx", "-o"]
    check = nsys(
        *flags, nsys.recorder.directory / "empty", "--stop-on-exit=true", interpreter(), "-c", '""'
    )
    assert check.stderr.splitlines() == [
        f"warning: --trace={api} is not honoured" for api in ["cudnn", "cublas"]
    ]
    words = [*flags, f"{nsys.recorder.directory}/'worker_process_%p'", "--stop-on-exit=true"]
    line = (
        f"exec nsys {' '.join(words)} {shlex.join(map(str, OBEYING))} --node-ip-address=127.0.0.1"
    )
    worker = nsys.recorder.spawn("bash", "-c", line)
    pid = worker.ask("gpu.launch('k')")
    worker.succeed()
    assert nsys.files() == [f"worker_process_{pid}.tw"]
    assert nsys.kernels(*nsys.files()) == {"k": 1}


def test_names_of_files(nsys):
    env = {"JOB": "50%p", "RANK": 3, "WORLD_SIZE": 4}
    nsys("profile", "-o", "%q{JOB}-%q{RANK}-%h.nsys-rep", "true", env=env)
    for flags in [], [], ["-oa"], ["-o", "a"], ["--output=a.tw", "-f", "true"]:
        nsys("profile", *flags, "true")
    host = os.uname().nodename.split(".")[0]
    assert nsys.files() == [f"50%p-3-{host}.tw", "a.2.tw", "a.tw", "report1.tw", "report2.tw"]


def test_options_that_are_not_honoured_are_named(nsys):
    flags = [
        "--gpu-metrics-devices=all",
        "-b",
        "dwarf",
        "--cuda-graph-trace",
        "graph",
        "-w",
        "true",
    ]
    program = ["sh", "-c", 'echo "$A $B $1"', "sh", "--export=kept"]
    done = nsys("profile", *flags, "--trace=osrt", "-e", "A=1,B=2", "--export", "sqlite", *program)
    assert done.stdout == "1 2 --export=kept\n"
    assert re.findall("warning: (.*) is not honoured", done.stderr) == [
        "--gpu-metrics-devices all",
        "-b dwarf",
        "--cuda-graph-trace graph",
        "--export sqlite",
        "--trace=osrt",
    ]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["export", "--type", "sqlite", "x"], 2, "`nsys export` is not honoured"),
        (["profile", "-c", "nvtx", "true"], 2, "needs --nvtx-capture"),
        (["profile", "-t", "nvtx", "-c", "cudaProfilerApi", "true"], 2, "needs cuda in --trace"),
        (["profile", "--duration=-1", "true"], 2, "number of seconds"),
        (["profile", "-o", "%q{ABSENT}", "true"], 1, "needs the variable ABSENT"),
        (["profile", "/no/such/program"], 127, "/no/such/program"),
        (["stats", "-r", "osrt_sum", "x"], 1, "--report osrt_sum is not honoured"),
    ],
)
def test_usage_errors(nsys, words, status, message):
    done = nsys.spawn(*words).finish()
    assert (done.returncode, nsys.files()) == (status, [])
    assert message in done.stderr


@pytest.mark.quick
def test_stats(nsys):
    done = nsys("profile", "--stats=true", "-o", "run", interpreter(), SOURCES / "app.py", "graph")
    assert all(
        word in done.stdout for word in ["cuda_api_sum", "cudaGraphLaunch", SAXPY, "Memcpy HtoD"]
    )
    text = nsys("stats", "--report", "cuda_gpu_kern_sum", "--format", "csv", "run.nsys-rep").stdout
    heads = ["Name", "Instances", "Total Time (ns)", "Time (%)", "Med (ns)"]
    assert [[row[head] for head in heads] for row in csv.DictReader(text.splitlines())] == [
        [SAXPY, "18", "900000", "58.1", "50000.0"],
        [SCALE, "13", "650000", "41.9", "50000.0"],
    ]
    sizes = json.loads(nsys("stats", "run.tw", "-r", "gpumemsizesum", "-f", "json").stdout)
    assert [(row["Operation"], row["Total (MB)"]) for row in sizes][:2] == [
        ("Memcpy HtoD", 335.544),
        ("Memset", 201.327),
    ]


def test_version(nsys, binary):
    ours = subprocess.run([binary, "--version"], capture_output=True, text=True).stdout.split()[-1]
    assert nsys("--version").stdout == f"tracewell as nsys {ours}\n"
    assert nsys.recorder.command("as", "nsys", "-v").succeed().stdout == nsys("--version").stdout


def test_a_stop_says_that_the_range_never_opened(nsys):
    running = nsys.spawn("launch", *OBEYING)
    running.ask("pass")
    nsys("start", "--capture-range=cudaProfilerApi")
    running.ask("gpu.launch('out')")
    for done in nsys("stop"), running.succeed():
        assert done.stderr.count("nothing was recorded") == 1
        assert "did not call cudaProfilerStart" in done.stderr

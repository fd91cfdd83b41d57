"""SYCL, oneDNN, Julia and a conda Python, all real. `xtask/test-runtimes` runs these."""

import signal
import subprocess

import pytest

from devices import LAUNCHES, NVTX_LIBRARY, RUNTIMES, arguments, counts, find_exit
from reference import PROGRAMS, ROOT
from test_record_as_unitrace import names, timeline

SOURCES = PROGRAMS / "long"
SYCL, ONEDNN = RUNTIMES / "sycl", RUNTIMES / "onednn"
IN_SYCL = {"LD_LIBRARY_PATH": SYCL / "lib", "OCL_ICD_VENDORS": SYCL / "etc/OpenCL/vendors"}
JULIA = [RUNTIMES / "julia/bin/julia", "--threads=2", SOURCES / "ranges.jl", NVTX_LIBRARY]


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    output = tmp_path_factory.mktemp("sycl") / "kernels"
    command = ["micromamba", "run", "-p", SYCL, "icpx", "-fsycl", SOURCES / "kernels.cpp"]
    subprocess.run([*command, "-o", output], check=True)
    return output


def test_sycl_calls_and_kernels(recorder, kernels):
    done, trace = recorder.record([], [kernels], env=IN_SYCL), recorder.trace
    assert done.stdout == "5\n"
    assert counts(trace, "kind in ('kernel', 'copy') and not unfinished") == {
        "main::fill": 5,
        "Memcpy": 2,
    }
    assert counts(trace, "category = 'ur'")["urEnqueueKernelLaunch"] == 5
    sql = "select arg(args, 'kernel'), count(*) from slice where name = 'sycl::submit' group by 1"
    assert dict(trace.query(sql)) == {"fill": 5, None: 2}
    assert counts(trace, "category = 'sycl'")["sycl::wait"] >= 1
    assert counts(trace, "unfinished") == {}
    assert trace.query(f"select count(*), min(w.ts - c.ts) > 0 from {LAUNCHES}") == [(7, True)]


def test_a_sycl_kernel_that_segfaults_is_named(recorder, kernels):
    done = recorder.start([], [kernels, "crash"], env=IN_SYCL).finish()
    assert done.returncode == 128 + signal.SIGSEGV
    end = find_exit(recorder.trace, "kernels")
    assert "main::scribble" in [work["name"] for work in end["unfinished"]]
    assert end["fault"]["signal"] == signal.SIGSEGV
    assert "main::scribble on " in done.stderr


def test_onednn_tasks(recorder):
    flags = [f"-I{ONEDNN}/include", f"-L{ONEDNN}/lib", f"-Wl,-rpath,{ONEDNN}/lib", "-ldnnl"]
    program = recorder.directory / "product"
    subprocess.run(["c++", SOURCES / "product.cpp", *flags, "-o", program], check=True)
    recorder.record([], [program], env={"OMP_NUM_THREADS": 1})
    where = "category = 'itt' and arg(args, 'domain') = 'dnnl::primitive::execute'"
    assert counts(recorder.trace, f"{where} and not unfinished") == {"matmul": 3}


def test_julia_keeps_its_handlers(recorder):
    assert recorder.record([], JULIA).stdout == "survived\n"
    assert counts(recorder.trace, "category = 'nvtx' and not unfinished") == {"round": 5}
    assert find_exit(recorder.trace, "julia")["fault"] is None


def test_julia_and_we_both_report_a_real_fault(recorder):
    done = recorder.start([], [*JULIA, "crash"]).finish()
    assert done.returncode == 128 + signal.SIGSEGV
    assert "Segmentation fault" in done.stderr
    assert find_exit(recorder.trace, "julia")["fault"]["address"] == "0x10"


def test_a_conda_python_with_its_own_libstdcxx(recorder):
    assert (ONEDNN / "lib/libstdc++.so.6").exists()
    code = f"import ctypes; ctypes.CDLL('{NVTX_LIBRARY}').nvtxMarkA(b'here')"
    command, env = [ONEDNN / "bin/python", "-c", code], {"LD_LIBRARY_PATH": ONEDNN / "lib"}
    recorder.record(["--calls"], command, env=env)
    assert counts(recorder.trace, "category = 'nvtx'") == {"here": 1}
    assert arguments(recorder.trace, "CDLL.__init__")["file"].startswith(str(ONEDNN))


def test_sycl_as_unitrace(recorder, kernels):
    flags = ["--chrome-sycl-logging", "--chrome-kernel-logging"]
    recorder.command("as", "unitrace", *flags, kernels, env=IN_SYCL).succeed()
    events = timeline(recorder.directory)
    calls = names(events, "cpu_op")
    assert (calls["submit"], calls["urEnqueueKernelLaunch"]) == (7, 5)
    assert sum(n for name, n in names(events, "gpu_op").items() if "main::fill[" in name) == 5


def test_the_journey_of_a_crash_within_the_conda_environment(recorder, tracewell):
    def activated(*command):
        return recorder.spawn("micromamba", "run", "-p", SYCL, *command)

    source = ROOT / "examples/histogram.cpp"
    activated("icpx", "-fsycl", source, f"-Wl,-rpath,{SYCL}/lib", "-o", "histogram").succeed()
    flags = ["--chrome-kernel-logging", "--chrome-sycl-logging", "-d"]
    done = activated(recorder.binary, "as", "unitrace", *flags, "./histogram").finish()
    assert done.returncode == 128 + signal.SIGSEGV
    [path] = recorder.directory.glob("histogram.*.json")
    # SYCL's runtime has tried, and done without, things that this driver lacks.
    assert any(
        "UNSUPPORTED" in call["error"] for call in find_exit(tracewell(path), "histogram")["failed"]
    )
    for report in done.stderr, tracewell(path).output("explain").decode():
        assert "the oldest first:\n    main::count on " in report
        assert "UNSUPPORTED" not in report
    assert [finding["cause"] for finding in tracewell(path).explain()["findings"]] == ["crash"]

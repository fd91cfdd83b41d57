//! The variables by which each device runtime lets the probe in.

mod level_zero;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tracewell_journal::{Journal, Runtime, Sign};

pub use self::level_zero::LOADER as LEVEL_ZERO_LOADER;

pub const SYCL_DISPATCHER: &str = "libxptifw.so";

/// Each of these names one tool.
pub const SOLE: [(Runtime, &str); 3] = [
    (Runtime::Cuda, "CUDA_INJECTION64_PATH"),
    (Runtime::Nvtx, "NVTX_INJECTION64_PATH"),
    (Runtime::Itt, "INTEL_LIBITTNOTIFY64"),
];

/// Whether a variable's value is a probe, as it is when one recording runs under another.
pub fn is_probe(path: &OsStr) -> bool {
    Path::new(path).ends_with(crate::probe::LIBRARY)
}

/// `get` reads the environment that the program would have had.
pub fn variables(
    journal: &Journal,
    probe: &Path,
    get: &dyn Fn(&str) -> Option<OsString>,
) -> Vec<(&'static str, OsString)> {
    let wants = |runtime| journal.settings().runtimes.has(runtime);
    let get = |name: &str| get(name).filter(|value| !value.is_empty());
    let explain = |runtime: Runtime, cause: &str| {
        let message = format!("{} is not recorded: {cause}", runtime.title());
        journal.give(Sign::Explained(runtime));
        journal.leave_note("device_missing", &message);
    };
    let append = |name: &'static str, separator: u8, item: &OsStr| {
        let before = get(name).unwrap_or_default();
        let others = before.as_bytes().split(|&byte| byte == separator).map(OsStr::from_bytes);
        let others =
            others.filter(|&other| !(other.is_empty() || other == item || is_probe(other)));
        (name, others.chain([item]).collect::<Vec<_>>().join(OsStr::from_bytes(&[separator])))
    };

    let mut all = Vec::new();
    for (runtime, name) in SOLE.into_iter().filter(|sole| wants(sole.0)) {
        match get(name).filter(|tool| !is_probe(tool)) {
            Some(tool) => {
                explain(runtime, &format!("{name} names another profiler, {}", tool.display()))
            }
            None => all.push((name, probe.into())),
        }
    }
    if wants(Runtime::LevelZero) {
        match level_zero::variables(probe, &get) {
            Ok(more) => all.extend(more),
            Err(error) => explain(Runtime::LevelZero, &error.to_string()),
        }
    }
    if wants(Runtime::OpenCl) {
        all.push(append("OPENCL_LAYERS", b':', probe.as_ref()));
    }
    if wants(Runtime::Sycl) {
        // SYCL's library finds the dispatcher beside itself.
        let dispatcher = "XPTI_FRAMEWORK_DISPATCHER";
        all.extend([
            ("XPTI_TRACE_ENABLE", "1".into()),
            (dispatcher, get(dispatcher).unwrap_or(SYCL_DISPATCHER.into())),
            append("XPTI_SUBSCRIBERS", b',', probe.as_ref()),
            append("UR_ENABLE_LAYERS", b',', "UR_LAYER_TRACING".as_ref()),
        ]);
    }
    all
}

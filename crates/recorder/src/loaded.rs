//! Which device runtimes the recorded processes have loaded, and so why no work of them is on file.

use std::time::{Duration, Instant};

use tracewell_journal::{Journal, Runtime, Sign};

use crate::log::Log;

/// A part of each one's path. ROCm is not among the runtimes that can be recorded.
const LIBRARIES: [(&str, Option<Runtime>); 4] = [
    ("/libcuda.so", Some(Runtime::Cuda)),
    ("/libze_loader.so", Some(Runtime::LevelZero)),
    ("/libOpenCL.so", Some(Runtime::OpenCl)),
    ("/libamdhip64", None),
];
const RIVALS: [(&str, &str); 2] =
    [("torch/profiler/profiler.py", "torch.profiler"), ("jax/_src/profiler.py", "jax.profiler")];
/// Mappings are read ever less often, down to this.
const AT_LEAST_EVERY: Duration = Duration::from_secs(5);

/// How the recording came to the program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Launched,
    Invited,
    Attached,
}

pub struct Loaded {
    since: Instant,
    next: Instant,
    found: [bool; LIBRARIES.len()],
}

pub fn has_work(journal: &Journal) -> bool {
    Runtime::ALL.into_iter().any(|runtime| journal.has(Sign::Launched(runtime)))
}

/// A profiler that asks for CUPTI after the probe is turned away, and the probe never hears of it. Samples show it.
pub fn rival(log: &Log) -> Option<String> {
    let is_in = |file: &str| {
        log.seen().any(|it| it.filename.ends_with(file) && it.name.ends_with("_trace"))
    };
    let holds_cupti = log.journal.has(Sign::Hooked(Runtime::Cuda))
        && !log.journal.has(Sign::Explained(Runtime::Cuda));
    let (_, name) = RIVALS.into_iter().find(|rival| holds_cupti && is_in(rival.0))?;
    Some(format!(
        "the program has used {name}, which gets no kernels while tracewell records CUDA; to leave them to it, add --trace nvtx"
    ))
}

impl Loaded {
    pub fn new() -> Self {
        Self { since: Instant::now(), next: Instant::now(), found: Default::default() }
    }

    pub fn look(&mut self, pids: impl Iterator<Item = u32>, is_last: bool) {
        let now = Instant::now();
        if now < self.next && !is_last {
            return;
        }
        self.next = now + ((now - self.since) / 4).min(AT_LEAST_EVERY);
        for maps in pids.filter_map(|pid| std::fs::read(format!("/proc/{pid}/maps")).ok()) {
            let maps = String::from_utf8_lossy(&maps);
            for (found, (library, _)) in self.found.iter_mut().zip(LIBRARIES) {
                *found = *found || maps.contains(library);
            }
        }
    }

    /// Why the journal has no device work, if some was to be expected and no probe has said why.
    pub fn explanation(&self, journal: &Journal, entry: Entry) -> Option<String> {
        let control = journal.control();
        if control.trigger.is_some() && !control.has_recorded && !control.is_stopped {
            let range = match &journal.settings().nvtx_capture {
                Some(name) => format!("pushed no NVTX range `{name}`"),
                None => "did not call cuProfilerStart".into(),
            };
            return Some(format!(
                "nothing was recorded: the capture range never opened, since the program {range}"
            ));
        }
        let cause = |((_, runtime), is_loaded): ((&str, Option<Runtime>), bool)| {
            let Some(runtime) = runtime else {
                return is_loaded.then(|| {
                    "ROCm cannot be recorded, though traces of torch.profiler on it are read".into()
                });
            };
            let (title, is_hooked) = (runtime.title(), journal.has(Sign::Hooked(runtime)));
            let is_wanted = journal.settings().runtimes.has(runtime);
            if !(is_loaded || is_hooked) || !is_wanted || journal.has(Sign::Explained(runtime)) {
                return None;
            }
            Some(match entry {
                _ if !control.has_recorded => "the recording was never started".into(),
                _ if is_hooked => format!("the program gave {title} none while it was recorded"),
                Entry::Attached => {
                    format!(
                        "{title} cannot be entered from outside; use `tracewell record -- COMMAND`"
                    )
                }
                Entry::Invited => format!(
                    "{title} was not used, or had started before the recording; use `tracewell record -- COMMAND`"
                ),
                Entry::Launched if runtime == Runtime::LevelZero => format!(
                    "{title} was loaded, but never started, or its loader lies where we did not look; set ZEL_LIBRARY_PATH to its folder"
                ),
                Entry::Launched => format!(
                    "{title} was loaded, but never started, or its environment was reset; see `tracewell doctor`"
                ),
            })
        };
        let mut causes: Vec<String> =
            LIBRARIES.into_iter().zip(self.found).filter_map(cause).collect();
        causes.dedup();
        (!has_work(journal) && !causes.is_empty())
            .then(|| format!("no device work was recorded: {}", causes.join("; ")))
    }
}

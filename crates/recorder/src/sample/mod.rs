//! Takes the stacks of one process: Python's by reading its memory, and native ones from the kernel or in a pause.

mod binary;
mod dump;
mod fault;
mod merge;
mod pause;
mod perf;
mod python;
mod refusal;
mod space;
mod threads;

use std::time::{Duration, Instant};

use py_spy::{Frame, StackTrace};

pub use self::binary::Binaries;
pub use self::dump::{Dump, dump};
pub use self::fault::read_alarm;
use self::pause::Pause;
pub use self::pause::reap;
use self::perf::Events;
use self::python::{Interpreter, Search};
pub use self::refusal::{check_exists, setting};
use self::space::Space;
use self::threads::Threads;
use crate::Sampling;

/// A Python that cannot be read after this long is sampled as a native program.
const PATIENCE: Duration = Duration::from_millis(1500);

pub struct Stack {
    pub trace: StackTrace,
    /// If the kernel took it: the period, and the monotonic time.
    pub timed: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct Taken {
    pub stacks: Vec<Stack>,
    /// How many the kernel had no room for.
    pub dropped: u64,
}

pub enum Miss {
    Torn,
    Refused(String),
}

enum Way {
    /// It is not yet known.
    Waiting,
    Python(Box<Interpreter>),
    Kernel(Events),
    Pausing,
    /// The system allows none.
    Refused,
}

pub struct Sampler {
    pid: u32,
    sampling: Sampling,
    since: Instant,
    way: Way,
    search: Search,
    threads: Threads,
    space: Space,
}

impl Sampler {
    pub fn new(pid: u32, sampling: Sampling) -> Self {
        let (search, threads, space) =
            (Search::new(pid, sampling), Threads::new(pid), Space::new(pid));
        Self { pid, sampling, since: Instant::now(), way: Way::Waiting, search, threads, space }
    }

    /// After an exec.
    pub fn restart(&mut self) {
        *self = Self::new(self.pid, self.sampling);
    }

    pub fn is_python(&self) -> bool {
        matches!(self.way, Way::Python(_))
    }

    pub fn is_settled(&self) -> bool {
        !matches!(self.way, Way::Waiting)
    }

    pub fn has_thread(&self, tid: u64) -> bool {
        std::path::Path::new(&format!("/proc/{}/task/{tid}", self.pid)).exists()
    }

    /// Looks for the best way to sample. Returns a note for the user, with its kind.
    pub fn prepare(&mut self, period: Duration) -> Option<(&'static str, String)> {
        if self.is_python() {
            return None;
        }
        if let Some(interpreter) = self.search.poll() {
            self.way = Way::Python(Box::new(interpreter));
        }
        if self.is_settled() {
            return None;
        }
        if let Some(message) = refusal::of_reading(self.pid) {
            self.way = Way::Refused;
            return Some(("sampling_refused", message));
        }
        if self.search.has_library()
            && (self.since.elapsed() < PATIENCE || self.search.failure().is_none())
        {
            return None;
        }
        let unreadable = self.search.failure().map(|cause| {
            format!(
                "its Python stacks cannot be read, so it is sampled as a native program: {cause}"
            )
        });
        let way = if self.sampling.pauses() {
            Ok(Way::Pausing)
        } else {
            Events::open(self.pid, period).map(Way::Kernel)
        };
        match way {
            Ok(way) => {
                self.way = way;
                unreadable.map(|message| ("python_unreadable", message))
            }
            Err(error) => {
                self.way = Way::Refused;
                // A wrapper script's stacks are not missed.
                let is_shell = threads::name(self.pid, self.pid)
                    .is_none_or(|name| ["sh", "bash", "dash", "zsh", "env"].contains(&&*name));
                refusal::of_perf(&error)
                    .filter(|_| !is_shell)
                    .map(|message| ("perf_refused", message))
            }
        }
    }

    pub fn rest(&mut self) {
        if let Way::Kernel(events) = &mut self.way {
            events.discard();
        }
    }

    pub fn take(&mut self, binaries: &mut Binaries) -> Result<Taken, Miss> {
        let Self { sampling, threads, space, .. } = self;
        let traces = match &mut self.way {
            Way::Waiting | Way::Refused => Vec::new(),
            Way::Kernel(events) => return Ok(events.drain(threads, space, binaries)),
            Way::Python(interpreter) => interpreter.stacks(*sampling, threads, space, binaries)?,
            Way::Pausing => native_stacks(self.pid, sampling.idle, threads, space, binaries)?,
        };
        Ok(Taken {
            stacks: traces.into_iter().map(|trace| Stack { trace, timed: None }).collect(),
            dropped: 0,
        })
    }
}

/// Why the kernel would take no samples of a program like this one, if so.
pub fn kernel_refusal() -> Option<String> {
    refusal::of_perf(&Events::open(std::process::id(), Duration::from_secs(1)).err()?)
}

/// Pauses one thread at a time, and leaves waiting ones alone unless they are asked for.
fn native_stacks(
    pid: u32,
    with_idle: bool,
    threads: &mut Threads,
    space: &mut Space,
    binaries: &mut Binaries,
) -> Result<Vec<StackTrace>, Miss> {
    let mut traces = Vec::new();
    for (tid, is_running) in threads.states().into_iter().filter(|state| state.1 || with_idle) {
        let addresses = space.unwind_paused(&Pause::new(pid, [tid])?, tid, binaries);
        traces.push(native_trace(pid, tid, is_running, space.frames(&addresses)));
    }
    Ok(traces)
}

fn native_trace(pid: u32, tid: u32, active: bool, frames: Vec<Frame>) -> StackTrace {
    StackTrace {
        pid: pid as i32,
        thread_id: tid.into(),
        thread_name: threads::name(pid, tid),
        os_thread_id: Some(tid.into()),
        active,
        owns_gil: false,
        frames,
        process_info: None,
    }
}

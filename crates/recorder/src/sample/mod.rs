//! Takes the stacks of one process: Python's by reading its memory, and native ones from the kernel or in a pause.

mod binary;
mod cpu_time;
mod dump;
mod fault;
mod merge;
mod pause;
mod perf;
mod python;
mod python_frames;
mod refusal;
mod search;
mod space;
mod threads;
mod trace;

use std::time::Duration;

use tracewell_cpython::Error::Unsupported;

pub use self::binary::Binaries;
pub use self::dump::{Dump, dump};
pub use self::fault::read_alarm;
use self::pause::Pause;
pub use self::pause::reap;
use self::perf::Events;
use self::python::Python;
pub use self::refusal::{check_exists, setting};
use self::search::Search;
use self::space::Space;
use self::threads::{Activity, Threads};
pub use self::trace::{Frame, LocalVariable, StackTrace};
use crate::Sampling;

pub struct Stack {
    pub trace: StackTrace,
    /// The time that it stands for. With 0 it is no sample, and only says where its thread is.
    pub weight_ns: u64,
    /// The monotonic time, if the kernel took it.
    pub taken_at: Option<u64>,
}

#[derive(Default)]
pub struct Taken {
    pub stacks: Vec<Stack>,
    /// How many could not be read, or the kernel had no room for.
    pub dropped: u64,
}

pub enum Miss {
    /// The interpreter has shut down, or an exec has replaced it.
    Gone,
    Refused(String),
}

/// What unwinding a native stack needs.
struct Native<'a> {
    space: &'a mut Space,
    binaries: &'a mut Binaries,
}

enum Way {
    /// It is not yet known.
    Waiting,
    Python(Box<Python>),
    Kernel(Events),
    Pausing,
    /// The system allows none.
    Refused,
}

pub struct Sampler {
    pid: u32,
    sampling: Sampling,
    way: Way,
    search: Search,
    threads: Threads,
    space: Space,
}

impl Sampler {
    pub fn new(pid: u32, sampling: Sampling) -> Self {
        let (search, threads, space) = (Search::new(pid), Threads::new(pid), Space::new(pid));
        Self { pid, sampling, way: Way::Waiting, search, threads, space }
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
        if let Some(python) = self.search.poll() {
            self.way = Way::Python(Box::new(python));
        }
        if self.is_settled() {
            return None;
        }
        if let Some(message) = refusal::of_reading(self.pid) {
            self.way = Way::Refused;
            return Some(("sampling_refused", message));
        }
        if self.search.is_starting() {
            return None;
        }
        let cause = Some(self.search.failure()).filter(|cause| matches!(cause, Unsupported(_)));
        let unreadable = cause.map(|cause| {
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

    /// Takes the sample that stands for the last `due` periods.
    pub fn take(
        &mut self,
        due: u32,
        period: Duration,
        binaries: &mut Binaries,
    ) -> Result<Taken, Miss> {
        let Self { pid, sampling, threads, space, .. } = self;
        let mut taken = Taken::default();
        let weigh = |trace: StackTrace, activity, threads: &mut Threads| {
            let periods = periods(&trace, activity, *sampling, due, period, threads);
            let weight_ns = (period * periods).as_nanos() as u64;
            taken.stacks.push(Stack { trace, weight_ns, taken_at: None });
        };
        let native = &mut Native { space, binaries };
        match &mut self.way {
            Way::Waiting | Way::Refused => {}
            Way::Kernel(events) => return Ok(events.drain(threads, native.space, native.binaries)),
            Way::Python(python) => {
                taken.dropped = python.stacks(*sampling, threads, native, weigh)?
            }
            Way::Pausing => native_stacks(*pid, sampling.idle, threads, native, weigh)?,
        }
        Ok(taken)
    }
}

/// For how many periods a thread's stack counts.
fn periods(
    trace: &StackTrace,
    activity: Activity,
    sampling: Sampling,
    due: u32,
    period: Duration,
    threads: &mut Threads,
) -> u32 {
    if sampling.gil || sampling.idle {
        return if trace.owns_gil || !sampling.gil { due } else { 0 };
    }
    let Some((leaf, thread)) = trace.frames.first().zip(threads.get_mut(trace.os_thread_id)) else {
        return 0;
    };
    match activity {
        Activity::Runnable => return thread.cpu_time.count(leaf, trace.owns_gil, due, period),
        Activity::Asleep => thread.cpu_time.note_asleep(leaf),
        Activity::Unchanged => {}
    }
    0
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
    Native { space, binaries }: &mut Native,
    mut each: impl FnMut(StackTrace, Activity, &mut Threads),
) -> Result<(), Miss> {
    for tid in threads.list() {
        let Some(activity) = threads.look(tid) else { continue };
        let is_runnable = activity == Activity::Runnable;
        if is_runnable || with_idle {
            let addresses = space.unwind_paused(&Pause::new(pid, tid)?, binaries);
            each(native_trace(pid, tid, is_runnable, space.frames(&addresses)), activity, threads);
        }
    }
    Ok(())
}

fn native_trace(pid: u32, tid: u32, active: bool, frames: Vec<Frame>) -> StackTrace {
    StackTrace {
        pid,
        thread_id: tid.into(),
        thread_name: threads::name(pid, tid).map(Into::into),
        os_thread_id: tid,
        active,
        frames: frames.into(),
        ..StackTrace::default()
    }
}

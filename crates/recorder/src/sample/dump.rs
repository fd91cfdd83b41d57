//! The stacks of all threads, once.

use std::time::Duration;

use procfs::process::Process;
use tracewell_cpython::Error::{NotPython, NotRunning};

use super::search::Search;
use super::space::Space;
use super::threads::Threads;
use super::{Binaries, Miss, Native, StackTrace, check_exists, native_stacks, refusal};
use crate::family::Census;
use crate::{Error, Sampling};

/// An interpreter that is still starting is looked at again, as is a stack that cannot be read.
const TRIES: usize = 10;

/// One process.
pub struct Dump {
    /// Its id.
    pub pid: u32,
    /// Its parent's.
    pub parent: u32,
    /// Its program and arguments.
    pub command: Vec<String>,
    /// Its executable file.
    pub program: String,
    /// Its version of Python, if it runs any.
    pub python: Option<String>,
    /// Its threads, the oldest first; or why they cannot be read.
    pub threads: Result<Vec<StackTrace>, String>,
}

/// A process and, if asked, its descendants. One without Python is paused for its native stacks.
pub fn dump(pid: u32, sampling: Sampling, subprocesses: bool) -> Result<Vec<Dump>, Error> {
    check_exists(pid)?;
    let descendants = subprocesses.then(|| Census::new().newcomers(|other| other == pid, None));
    let pids = [pid].into_iter().chain(descendants.into_iter().flatten().map(|(pid, _)| pid));
    let mut binaries = Binaries::default();
    let one = |pid: u32| {
        let process = Process::new(pid as i32).ok()?;
        let (command, program) =
            (process.cmdline().unwrap_or_default(), process.exe().unwrap_or_default());
        let mut python = None;
        let threads = stacks(pid, Sampling { idle: true, ..sampling }, &mut python, &mut binaries);
        Some(Dump {
            pid,
            parent: process.stat().ok()?.ppid as u32,
            command,
            program: program.to_string_lossy().into(),
            python,
            threads,
        })
    };
    Ok(pids.filter_map(one).collect())
}

fn stacks(
    pid: u32,
    sampling: Sampling,
    version: &mut Option<String>,
    binaries: &mut Binaries,
) -> Result<Vec<StackTrace>, String> {
    if let Some(message) = refusal::of_reading(pid) {
        return Err(message);
    }
    let (mut search, mut threads, mut space) =
        (Search::new(pid), Threads::new(pid), Space::new(pid));
    let native = &mut Native { space: &mut space, binaries };
    let mut failure = String::new();
    for _ in 0..TRIES {
        let mut traces = Vec::new();
        let collect = |trace, _, _: &mut Threads| traces.push(trace);
        let read = match search.look() {
            Some(mut python) => {
                *version = Some(python.version());
                python.stacks(sampling, &mut threads, native, collect)
            }
            None if sampling.native || *search.failure() == NotPython => {
                native_stacks(pid, true, &mut threads, native, collect).map(|()| 0)
            }
            None => Err(Miss::Gone),
        };
        failure = match read {
            Ok(0) => return Ok(traces),
            Ok(_) => "its stacks change too fast to be read; add --blocking".into(),
            Err(Miss::Refused(message)) => return Err(message),
            Err(Miss::Gone) => {
                let cause = if version.is_some() { &NotRunning } else { search.failure() };
                format!(
                    "its Python stacks cannot be read ({cause}); --native shows the native ones"
                )
            }
        };
        std::thread::sleep(Duration::from_millis(20));
    }
    Err(failure)
}

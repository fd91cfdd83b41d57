//! Python's stacks, which the py-spy crate reads.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use py_spy::config::{LineNo, LockingStrategy};
use py_spy::{Config, PythonSpy, StackTrace};

use super::pause::Pause;
use super::space::Space;
use super::threads::Threads;
use super::{Binaries, Miss, merge, refusal};
use crate::{Lines, Sampling};

/// How far into a `pthread_t` its thread's id is looked for.
const THREAD_BYTES: usize = 1024;

/// With the thread that each `pthread_t` last stood for.
pub struct Interpreter(PythonSpy, HashMap<u64, Option<u64>>);

/// Whether a file is Python's program or its library.
pub fn is_interpreter(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.starts_with("python") && !name.contains(".so") || name.starts_with("libpython")
}

pub fn has_library(pid: u32) -> bool {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps)
        .lines()
        .any(|line| line.contains(" r-xp ") && is_interpreter(line))
}

/// Looks for an interpreter, ever less often. One may be starting, or be loaded late.
pub struct Search {
    pid: u32,
    sampling: Sampling,
    since: Instant,
    next: Instant,
    has_library: bool,
    /// Parsing a library would hold up the samples of other processes.
    attempt: Option<JoinHandle<Result<Interpreter, String>>>,
    failure: Option<String>,
}

impl Search {
    pub fn new(pid: u32, sampling: Sampling) -> Self {
        let now = Instant::now();
        Self {
            pid,
            sampling,
            since: now,
            next: now,
            has_library: false,
            attempt: None,
            failure: None,
        }
    }

    pub fn has_library(&self) -> bool {
        self.has_library
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    pub fn poll(&mut self) -> Option<Interpreter> {
        let now = Instant::now();
        if let Some(attempt) = self.attempt.take_if(|attempt| attempt.is_finished()) {
            match attempt.join().unwrap_or_else(|_| Err("its memory makes no sense".into())) {
                Ok(interpreter) => return Some(interpreter),
                Err(failure) => self.failure = Some(failure),
            }
        }
        if self.attempt.is_none() && now >= self.next {
            self.next = now + (now - self.since).max(Duration::from_millis(10)) / 2;
            self.has_library = has_library(self.pid);
            let (pid, sampling) = (self.pid, self.sampling);
            self.attempt = self
                .has_library
                .then(|| std::thread::spawn(move || Interpreter::find(pid, sampling)));
        }
        None
    }
}

impl Interpreter {
    pub fn find(pid: u32, sampling: Sampling) -> Result<Self, String> {
        let config = Config {
            // The pause is ours: the crate's would swallow the exit status of our child.
            blocking: LockingStrategy::NonBlocking,
            gil_only: sampling.gil,
            full_filenames: !sampling.short_files,
            dump_locals: sampling.locals.into(),
            lineno: match sampling.lines {
                Lines::Current => LineNo::LastInstruction,
                Lines::First => LineNo::First,
                Lines::None => LineNo::NoLine,
            },
            ..Config::default()
        };
        let mut spy = PythonSpy::new(pid as i32, &config).map_err(|error| error.to_string())?;
        spy.get_stack_traces().map_err(|error| error.to_string())?;
        Ok(Self(spy, HashMap::default()))
    }

    pub fn version(&self) -> String {
        self.0.version.to_string()
    }

    pub fn stacks(
        &mut self,
        sampling: Sampling,
        threads: &mut Threads,
        space: &mut Space,
        binaries: &mut Binaries,
    ) -> Result<Vec<StackTrace>, Miss> {
        let (pid, minor) =
            (self.0.pid as u32, if self.0.version.major == 3 { self.0.version.minor } else { 0 });
        // The crate takes a paused thread for an idle one, and before 3.11 knows no thread's id.
        let states = (sampling.pauses() || minor < 11).then(|| threads.states());
        let all = || states.iter().flatten();
        let pauses = sampling.pauses() && (sampling.idle || all().any(|state| state.1));
        let pause = pauses.then(|| Pause::new(pid, all().map(|state| state.0))).transpose()?;
        let mut traces = self.0.get_stack_traces().map_err(|_| Miss::Torn)?;
        let mut native = Vec::new();
        for trace in &mut traces {
            let Some(states) = &states else { break };
            let tid = trace.os_thread_id.or_else(|| tid_of(pid, trace.thread_id, states));
            trace.os_thread_id = tid;
            if let Some(&(tid, is_running)) =
                states.iter().find(|state| Some(state.0.into()) == tid)
            {
                trace.active = is_running || sampling.gil;
                if let Some(pause) =
                    pause.as_ref().filter(|_| sampling.native && (is_running || sampling.idle))
                {
                    native.push((space.unwind_paused(pause, tid, binaries), trace));
                }
            }
        }
        drop(pause);
        for (addresses, trace) in native {
            trace.frames =
                merge::frames(std::mem::take(&mut trace.frames), &addresses, minor, space);
            for frame in trace
                .frames
                .iter_mut()
                .filter(|frame| sampling.short_files && frame.module.is_some())
            {
                frame.short_filename = frame.filename.rsplit('/').next().map(String::from);
            }
        }
        for trace in &mut traces {
            // The crate keeps names by `pthread_t`, which a new thread may take over from an ended one.
            let before = self.1.insert(trace.thread_id, trace.os_thread_id);
            if before.is_some_and(|before| before != trace.os_thread_id) {
                self.0.python_thread_names.remove(&trace.thread_id);
                trace.thread_name = None;
            }
        }
        Ok(traces)
    }
}

/// The C library keeps a thread's id in its `pthread_t`, at the place where our own has ours.
fn tid_of(pid: u32, pthread: u64, states: &[(u32, bool)]) -> Option<u64> {
    static OFFSET: std::sync::OnceLock<Option<usize>> = std::sync::OnceLock::new();
    let offset = OFFSET.get_or_init(|| {
        let mut own = [0; THREAD_BYTES];
        // SAFETY: the call cannot fail.
        refusal::read(std::process::id(), unsafe { libc::pthread_self() }, &mut own).ok()?;
        let tid = nix::unistd::gettid().as_raw().to_ne_bytes();
        own.chunks(4).position(|word| word == tid).map(|at| 4 * at)
    });
    let mut word = [0; 4];
    refusal::read(pid, pthread + (*offset)? as u64, &mut word).ok()?;
    states.iter().map(|state| state.0).find(|&tid| tid == u32::from_ne_bytes(word)).map(u64::from)
}

//! The Python stacks of a process's threads. A thread that has not run is not read again.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracewell_cpython::{Interpreter, ThreadState};

use super::error::SampleError;
use super::merge;
use super::native::NativeUnwinder;
use super::pause::Pause;
use super::python_frames::FrameNamer;
use super::threads::{Activity, Threads};
use super::trace::StackTrace;
use crate::Sampling;

/// The interval between lookups of a thread's name and Python state grows up to this limit.
const MAX_LOOKUP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Python {
    pid: u32,
    interpreter: Interpreter,
    /// The program or library that contains the interpreter.
    file: String,
    frame_namer: FrameNamer,
    /// All threads by kernel id, including those that run no Python.
    threads: BTreeMap<u32, Thread>,
}

struct Thread {
    /// The thread's state in each interpreter that it runs in.
    states: Vec<ThreadState>,
    name: Option<Arc<str>>,
    since: Instant,
    next_lookup: Instant,
    /// Whether it has run since its states and its name were looked up.
    has_run: bool,
    /// The last stack that was read.
    trace: Option<StackTrace>,
}

impl Python {
    pub fn new(pid: u32, interpreter: Interpreter, file: &Path) -> Self {
        let file = file.to_string_lossy().into();
        Self { pid, interpreter, file, frame_namer: FrameNamer::new(pid), threads: BTreeMap::new() }
    }

    pub fn version(&self) -> String {
        self.interpreter.version()
    }

    /// Forgets what was read, so that each thread is read again.
    pub fn forget(&mut self) {
        self.threads.clear();
    }

    /// Gives `each` the stack of every thread that is in Python, and returns how many could not be
    /// read.
    pub fn stacks(
        &mut self,
        sampling: Sampling,
        threads: &mut Threads,
        native: &mut NativeUnwinder,
        mut each: impl FnMut(StackTrace, Activity, &mut Threads),
    ) -> Result<u64, SampleError> {
        let tids = threads.list();
        self.look_up(&tids, threads)?;
        let mut unreadable = 0;
        for tid in tids {
            let Some(activity) = threads.poll(tid) else { continue };
            let Some(thread) = self.threads.get_mut(&tid) else { continue };
            thread.has_run |= activity != Activity::Unchanged;
            if activity != Activity::Unchanged || thread.trace.is_none() {
                unreadable += u64::from(!self.read(tid, activity, sampling, native)?);
            }
            let thread = &self.threads[&tid];
            if let Some(trace) = thread.trace.as_ref().filter(|trace| !trace.frames.is_empty()) {
                let (active, thread_name) = (activity == Activity::Runnable, thread.name.clone());
                each(StackTrace { active, thread_name, ..trace.clone() }, activity, threads);
            }
        }
        Ok(unreadable)
    }

    /// Matches the interpreter's threads with the kernel's, and names them, where that is due.
    fn look_up(&mut self, tids: &[u32], threads: &mut Threads) -> Result<(), SampleError> {
        let now = Instant::now();
        self.threads.retain(|tid, _| tids.binary_search(tid).is_ok());
        for &tid in tids {
            self.threads.entry(tid).or_insert_with(|| Thread {
                states: Vec::new(),
                name: None,
                since: now,
                next_lookup: now,
                has_run: true,
                trace: None,
            });
        }
        let is_due = |thread: &Thread| thread.has_run && now >= thread.next_lookup;
        if !self.threads.values().any(is_due) {
            return Ok(());
        }
        let states = self.interpreter.threads();
        if states.is_empty() {
            self.threads.clear();
            return Err(SampleError::Gone);
        }
        let mut found = self.sort_states(states, threads);
        let due = self.threads.iter().filter(|(_, thread)| is_due(thread));
        let idents: Vec<u64> = due.filter_map(|(tid, _)| Some(found.get(tid)?[0].ident)).collect();
        let names = self.interpreter.thread_names(&idents);
        for (tid, thread) in &mut self.threads {
            let states = found.remove(tid).unwrap_or_default();
            if let Some(name) = states.first().and_then(|state| names.get(&state.ident)) {
                thread.name = Some(name.as_str().into());
            }
            if is_due(thread) {
                // A thread of a native library may call Python at any time, if only for a moment.
                let limit = MAX_LOOKUP_INTERVAL / if states.is_empty() { 20 } else { 1 };
                (thread.next_lookup, thread.has_run) =
                    (now + (now - thread.since).min(limit), false);
            }
            if !thread.has_states(&states) {
                (thread.states, thread.trace) = (states, None);
            }
        }
        Ok(())
    }

    fn sort_states(
        &self,
        states: Vec<ThreadState>,
        threads: &mut Threads,
    ) -> BTreeMap<u32, Vec<ThreadState>> {
        let (tids, mut sorted) = (threads.by_inner_id(), BTreeMap::<u32, Vec<_>>::new());
        for state in states {
            if let Some(id) = self.interpreter.native_id(&state, |id| tids.contains_key(&id)) {
                sorted.entry(tids[&id]).or_default().push(state);
            }
        }
        sorted
    }

    /// Returns whether the thread's stack could be read.
    fn read(
        &mut self,
        tid: u32,
        activity: Activity,
        sampling: Sampling,
        native: &mut NativeUnwinder,
    ) -> Result<bool, SampleError> {
        let Self { pid, interpreter, file, frame_namer, threads } = self;
        let Some(thread) = threads.get_mut(&tid).filter(|thread| !thread.states.is_empty()) else {
            return Ok(true);
        };
        let is_runnable = activity == Activity::Runnable;
        let unwinds = sampling.native && (is_runnable || sampling.idle);
        let pauses = unwinds || sampling.blocking && is_runnable;
        let pause = pauses.then(|| Pause::new(*pid, tid)).transpose()?;
        let (mut frames, mut owns_gil) = (Vec::new(), false);
        thread.trace = None;
        for state in thread.states.iter_mut().rev() {
            let stack = match interpreter.stack(state) {
                Ok(stack) => stack,
                Err(cause) => {
                    (thread.next_lookup, thread.has_run) = (thread.since, true);
                    return Ok(cause == tracewell_cpython::StackError::Freed);
                }
            };
            frames.extend(frame_namer.frames(&stack, interpreter, sampling));
            owns_gil |= stack.holds_gil;
        }
        if let Some(pause) = pause.filter(|_| unwinds) {
            let addresses = native.space.unwind_paused(&pause, native.binaries);
            drop(pause);
            frames = merge::frames(frames, &addresses, file, native.space);
            for frame in
                frames.iter_mut().filter(|frame| sampling.short_files && frame.module.is_some())
            {
                frame.short_filename = frame.filename.rsplit('/').next().map(Arc::from);
            }
        }
        thread.trace = Some(StackTrace {
            pid: *pid,
            thread_id: thread.states[0].ident,
            os_thread_id: tid,
            owns_gil,
            frames: frames.into(),
            ..StackTrace::default()
        });
        Ok(true)
    }
}

impl Thread {
    fn has_states(&self, states: &[ThreadState]) -> bool {
        self.states.len() == states.len()
            && self.states.iter().zip(states).all(|(known, state)| known.is_same(state))
    }
}

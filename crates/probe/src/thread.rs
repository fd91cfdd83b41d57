//! One thread's open calls and spans, and its chunk.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tracewell_journal::{Record, State, Stream, Ticks};

use crate::session::{self, EPOCH, Session};

/// A chunk lists this many of the outermost open calls, as many of the innermost, and as many spans.
const LISTED: usize = 160;

static SPANS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static THREAD: RefCell<Option<Thread>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy)]
struct Call {
    /// What its end will be known by.
    key: usize,
    /// 0 if a filter hides it.
    name: u32,
    /// How many of the calls up to this one are not hidden.
    depth: u32,
    /// 0 if its begin is not on file.
    since: u64,
}

pub struct Thread {
    epoch: u32,
    session: Arc<Session>,
    max_depth: u32,
    /// 0 until the first event.
    id: u64,
    name: String,
    run: u64,
    stream: Option<Stream>,
    calls: Vec<Call>,
    /// Number, name and start.
    spans: Vec<(u64, u64, u64)>,
}

/// Does nothing if no journal is joined, or if this thread is already in here or is exiting.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    let work = |cell: &RefCell<Option<Thread>>| {
        let (mut slot, epoch) = (cell.try_borrow_mut().ok()?, EPOCH.load(Relaxed));
        if slot.as_ref().is_none_or(|thread| thread.epoch != epoch) {
            renew(&mut slot, epoch);
        }
        slot.as_mut().map(work)
    };
    THREAD.try_with(work).ok().flatten()
}

/// A forked child is still inside its parent's calls, whose begins are the parent's.
#[cold]
fn renew(slot: &mut Option<Thread>, epoch: u32) {
    let old = slot.take();
    *slot = session::current().map(|session| {
        let inherited = old.iter().filter(|old| Arc::ptr_eq(&old.session, &session));
        let name = inherited.clone().map(|old| &*old.name).collect();
        let calls = inherited.flat_map(|old| &old.calls).map(|&call| Call { since: 0, ..call });
        let max_depth = session.journal.settings().calls.as_ref().and_then(|calls| calls.max_depth);
        Thread {
            epoch,
            max_depth: max_depth.unwrap_or(u32::MAX),
            id: 0,
            name,
            run: 0,
            stream: None,
            calls: calls.collect(),
            spans: Vec::new(),
            session,
        }
    });
}

impl Thread {
    /// How many calls are open, hidden ones included.
    pub fn depth(&self) -> usize {
        self.calls.len()
    }

    /// Whether the innermost call is hidden, if its begin was seen.
    #[inline(always)]
    pub fn is_in_hidden(&self) -> Option<bool> {
        self.calls.last().map(|call| call.name == 0)
    }

    #[inline(always)]
    fn time(&self) -> Option<Ticks> {
        let journal = &self.session.journal;
        (journal.state() == State::Recording).then(|| journal.now())
    }

    /// A `name` of 0 hides the call.
    #[inline(always)]
    pub fn begin(&mut self, key: usize, name: u32) {
        let depth = self.calls.last().map_or(0, |call| call.depth) + u32::from(name != 0);
        let mut since = 0;
        if name != 0
            && depth <= self.max_depth
            && let Some(time) = self.time()
        {
            self.write(Record::Begin { time, name: name.into() });
            since = time.0;
        }
        self.calls.push(Call { key, name, depth, since });
    }

    #[inline(always)]
    pub fn end(&mut self, key: usize) {
        if self.calls.last().is_some_and(|call| call.key == key) {
            self.pop();
        } else if let Some(depth) = self.calls.iter().rposition(|call| call.key == key) {
            // The runtime has skipped some ends, as it does when greenlets switch stacks.
            self.unwind_to(depth);
        }
    }

    #[cold]
    pub fn unwind_to(&mut self, depth: usize) {
        while self.calls.len() > depth {
            self.pop();
        }
    }

    #[inline(always)]
    fn pop(&mut self) {
        let journal = &self.session.journal;
        if self.calls.last().is_some_and(|call| call.since != 0) && journal.state() != State::Ended
        {
            self.write(Record::End { time: journal.now() });
        }
        self.calls.pop();
    }

    /// The span's number, or 0 if it is not recorded.
    pub fn begin_span(&mut self, name: u64, args: &str) -> u64 {
        let Some(time) = self.time() else { return 0 };
        // The pid keeps a forked child from ending its parent's spans.
        let span = (SPANS.fetch_add(1, Relaxed) + 1) << 22 | u64::from(std::process::id());
        self.write(Record::SpanBegin { time, span, name, args });
        if self.spans.len() < LISTED {
            self.spans.push((span, name, time.0));
        }
        span
    }

    pub fn end_span(&mut self, span: u64) {
        let journal = &self.session.journal;
        if span & ((1 << 22) - 1) == u64::from(std::process::id())
            && journal.state() != State::Ended
        {
            self.write(Record::SpanEnd { time: journal.now(), span });
            self.spans.retain(|open| open.0 != span);
        }
    }

    pub fn mark(&mut self, name: u64, args: &str) {
        if let Some(time) = self.time() {
            self.write(Record::Mark { time, name, args });
        }
    }

    pub fn counter(&mut self, name: u64, value: f64) {
        if let Some(time) = self.time() {
            self.write(Record::Counter { time, process: self.session.process(), name, value });
        }
    }

    pub fn rename(&mut self, name: String) {
        if name != self.name {
            self.name = name;
            if self.id != 0 {
                self.define();
            }
        }
    }

    fn define(&mut self) {
        let (journal, process, name) = (&self.session.journal, self.session.process(), &*self.name);
        // SAFETY: the call has no arguments, and cannot fail.
        let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u64;
        match self.id {
            0 => self.id = journal.define(|id| Record::Thread { id, process, tid, name }).into(),
            id => journal.state_fact(Record::Thread { id, process, tid, name }),
        }
    }

    #[inline(always)]
    fn write(&mut self, record: Record) {
        while !self.stream.as_mut().is_some_and(|stream| stream.push(record)) && self.next_run() {}
    }

    /// Moves to another chunk, which starts with all that is needed to read it alone.
    #[cold]
    #[inline(never)]
    fn next_run(&mut self) -> bool {
        // The program may be about to look at the error of its last call.
        // SAFETY: each thread has its own `errno`, for all its life.
        let errno = unsafe { libc::__errno_location().read() };
        if self.id == 0 {
            self.define();
        }
        self.stream = None;
        let spare = if self.run == 0 { self.session.take_spare() } else { None };
        let started = |stream| self.start(stream);
        self.stream = spare
            .and_then(started)
            .or_else(|| Stream::claim(&self.session.journal).and_then(started));
        self.run += 1;
        // SAFETY: as above.
        unsafe { libc::__errno_location().write(errno) };
        self.stream.is_some()
    }

    fn start(&self, mut stream: Stream) -> Option<Stream> {
        let open = || self.calls.iter().filter(|call| call.since != 0);
        let count = open().count();
        let listed = open().enumerate().filter(|(at, _)| *at < LISTED || at + LISTED >= count);
        let calls = listed.map(|(at, call)| Record::Open {
            depth: at as u64,
            name: call.name.into(),
            ticks: call.since,
        });
        let spans =
            self.spans.iter().map(|&(span, name, ticks)| Record::OpenSpan { span, name, ticks });
        let enter = Record::Enter { thread: self.id, run: self.run, depth: count as u64 };
        [enter]
            .into_iter()
            .chain(calls)
            .chain(spans)
            .all(|record| stream.push(record))
            .then_some(stream)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some(stream) = self.stream.take().filter(Stream::is_own) {
            self.session.keep_spare(stream);
        }
    }
}

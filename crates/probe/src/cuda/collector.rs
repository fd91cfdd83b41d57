//! The thread that gets finished work out of CUPTI and into the file.
//!
//! An ordinary flush keeps back every buffer that holds unfinished work. A forced one hands that work over
//! without times, for good. So the flushes are ordinary, and finished work that stays behind is read where it
//! lies. Force is for the end, and for a device that has long been stuck.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use tracewell_journal::State;

use super::buffer::{self, Buffer};
use super::launches::{Launch, Launches};
use super::library::Cupti;
use crate::{background, device, panic, session};

const ROUND: Duration = Duration::from_millis(40);
/// How many of the program's waits in one round may end with a flush.
const FLUSHES_A_ROUND: u32 = 6;
/// How long the end of a recording waits for work that still runs.
const PATIENCE: Duration = Duration::from_secs(1);
const STUCK_AFTER: Duration = Duration::from_secs(5);

/// What the program's threads and CUPTI's tell the collector, in the order in which it happens.
pub enum Event {
    /// With the call's correlation id.
    Launched(u32, Launch),
    /// An inner call has launched the same work again.
    Replaced(u32),
    Returned {
        correlation: u32,
        has_failed: bool,
    },
    Lent(Buffer),
    /// With the number of bytes.
    Filled(Buffer, usize),
}

/// A buffer that CUPTI has.
struct Held {
    buffer: Buffer,
    /// How many were lent before it.
    number: u64,
    /// The offsets and times of the records that had finished at the last look. Sorted.
    seen: Vec<(usize, (u64, u64))>,
    /// The offsets of those that are on file. Sorted.
    written: Vec<usize>,
}

struct Collector {
    cupti: &'static Cupti,
    events: Receiver<Event>,
    launches: Launches,
    /// The oldest first.
    held: Vec<Held>,
    lent: u64,
    /// When work last arrived, or none was awaited.
    progress: Instant,
    /// Whether this CUPTI puts the final times into a buffer that it keeps, once that has been seen.
    shows_times: Option<bool>,
    has_explained: bool,
}

struct Shared {
    pid: u32,
    events: Sender<Event>,
    /// Only the collector's thread and a drain take this.
    collector: Mutex<Collector>,
}

static SHARED: OnceLock<Shared> = OnceLock::new();
static HAS_THREAD: AtomicBool = AtomicBool::new(false);
/// Unset by a drain, after which CUPTI may be taken down.
static IS_ON: AtomicBool = AtomicBool::new(false);
static FLUSHES_LEFT: AtomicU32 = AtomicU32::new(FLUSHES_A_ROUND);

/// Returns whether it runs.
pub fn start(cupti: &'static Cupti) -> bool {
    SHARED.get_or_init(|| {
        let (sender, events) = mpsc::channel();
        let collector = Collector {
            cupti,
            events,
            launches: Launches::default(),
            held: Vec::new(),
            lent: 0,
            progress: Instant::now(),
            shows_times: None,
            has_explained: false,
        };
        Shared { pid: std::process::id(), events: sender, collector: Mutex::new(collector) }
    });
    let runs = is_here() && (HAS_THREAD.load(Relaxed) || background::spawn(run));
    HAS_THREAD.store(runs, Relaxed);
    IS_ON.store(runs, Relaxed);
    runs
}

/// In a forked child, neither its thread nor CUDA works.
pub fn is_here() -> bool {
    SHARED.get().is_some_and(|shared| shared.pid == std::process::id())
}

#[inline]
pub fn send(event: Event) {
    if let Some(shared) = SHARED.get() {
        _ = shared.events.send(event);
    }
}

/// After a wait, all records are likely to be whole. The next kernel may hang, or fault and take their times along.
pub fn flush_while_idle(cupti: &Cupti) {
    if IS_ON.load(Relaxed)
        && FLUSHES_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    {
        // SAFETY: CUPTI allows this within the callback of a call.
        crate::keeping_errno(|| unsafe { (cupti.flush)(0) });
    }
}

pub fn drain() {
    let deadline = Instant::now() + PATIENCE;
    let pause = || {
        (Instant::now() < deadline).then(|| std::thread::sleep(Duration::from_millis(1))).is_some()
    };
    if !IS_ON.swap(false, Relaxed) {
        return;
    }
    let mut collector = lock();
    while collector.is_none() && pause() {
        collector = lock();
    }
    let Some(mut collector) = collector else { return };
    loop {
        collector.flush(false);
        collector.close(false);
        if collector.launches.open() == 0 || !pause() {
            break;
        }
    }
    collector.flush(true);
    collector.close(true);
    collector.has_explained = false;
}

fn lock() -> Option<MutexGuard<'static, Collector>> {
    SHARED.get()?.collector.try_lock().ok()
}

fn run() {
    panic::guard(collect);
    // The probe is off, and nothing would take CUPTI's records.
    if IS_ON.swap(false, Relaxed) {
        super::detach();
    }
}

fn collect() {
    while !panic::is_off() {
        std::thread::sleep(ROUND);
        FLUSHES_LEFT.store(FLUSHES_A_ROUND, Relaxed);
        let Some(mut collector) = lock() else { continue };
        if !IS_ON.load(Relaxed) {
            collector.receive();
            continue;
        }
        collector.round();
        // The program runs on, and need no longer pay for records.
        if session::current().is_some_and(|session| session.journal.state() == State::Ended) {
            IS_ON.store(false, Relaxed);
            super::detach();
        }
    }
}

impl Collector {
    fn round(&mut self) {
        self.launches.compare_clocks(self.cupti);
        self.receive();
        let open = self.launches.open();
        if open == 0 {
            self.progress = Instant::now();
        }
        if open > 0 || !self.held.is_empty() {
            self.flush(false);
            // Only force tells which node of a graph is stuck.
            let is_hiding = self.peek() || open > 1 && self.shows_times != Some(true);
            if is_hiding && self.progress.elapsed() > STUCK_AFTER {
                self.flush(true);
            }
        }
        self.close(false);
    }

    fn flush(&mut self, is_forced: bool) {
        let mut dropped = 0;
        // SAFETY: these may be called on any thread, outside the callbacks for buffers.
        unsafe {
            (self.cupti.flush)(is_forced.into());
            (self.cupti.dropped)(null_mut(), 0, &mut dropped);
        }
        if dropped > 0 {
            self.explain(&format!(
                "CUPTI has dropped {dropped} records of CUDA's work, and may drop more"
            ));
        }
        self.launches.compare_clocks(self.cupti);
        self.receive();
    }

    fn receive(&mut self) {
        // A program may launch as fast as this reads, and a drain must get its turn.
        let events: Vec<Event> = self.events.try_iter().collect();
        for event in events {
            match event {
                Event::Launched(correlation, launch) => self.launches.add(correlation, launch),
                Event::Replaced(correlation) => {
                    self.launches.remove(correlation).into_iter().for_each(device::cancel)
                }
                Event::Returned { correlation, has_failed: true } => {
                    _ = self.launches.remove(correlation)
                }
                Event::Returned { correlation, .. } => {
                    self.launches.set_returned(correlation, self.lent)
                }
                Event::Lent(buffer) => {
                    self.held.push(Held {
                        buffer,
                        number: self.lent,
                        seen: Vec::new(),
                        written: Vec::new(),
                    });
                    self.lent += 1;
                }
                Event::Filled(buffer, filled) => self.empty(buffer, filled),
            }
        }
    }

    fn empty(&mut self, buffer: Buffer, filled: usize) {
        // An earlier profiler may have left one of its own with CUPTI.
        let Some(at) = self.held.iter().position(|held| held.buffer == buffer) else { return };
        let Held { seen, written, .. } = self.held.remove(at);
        // SAFETY: it is ours, and CUPTI has let go of it.
        let mut copy = unsafe { (buffer.copy(), buffer.free()).0 };
        for (offset, record) in buffer::records(self.cupti, &mut copy, filled) {
            if let Ok(at) = seen.binary_search_by_key(&offset, |seen| seen.0)
                && record.times() != Some(seen[at].1)
            {
                self.shows_times = Some(false);
            }
            if written.binary_search(&offset).is_err() {
                self.launches.write(&record);
            }
        }
        self.progress = Instant::now();
    }

    /// Writes the work that has had the same times at two looks, so that none is caught half written.
    /// Returns whether a graph has work without times.
    fn peek(&mut self) -> bool {
        let mut is_in_graph = false;
        for held in &mut self.held {
            // SAFETY: only `empty` frees it.
            let (mut copy, seen) = (unsafe { held.buffer.copy() }, std::mem::take(&mut held.seen));
            for (offset, record) in buffer::records(self.cupti, &mut copy, usize::MAX) {
                let Err(place) = held.written.binary_search(&offset) else { continue };
                let Some(times) = self.launches.times(&record).and(record.times()) else {
                    is_in_graph |= record.is_of_graph() && record.times().is_none();
                    continue;
                };
                if self.shows_times != Some(false) && seen.binary_search(&(offset, times)).is_ok() {
                    self.launches.write(&record);
                    held.written.insert(place, offset);
                    (self.shows_times, self.progress) = (Some(true), Instant::now());
                } else {
                    held.seen.push((offset, times));
                }
            }
        }
        is_in_graph
    }

    fn close(&mut self, is_last: bool) {
        let back = self.held.first().filter(|_| !is_last).map_or(self.lent, |held| held.number);
        if self.launches.close(back, is_last) > 0 {
            self.explain(
                "CUPTI gave no record of some kernels: another profiler in the process may have taken them",
            );
        }
    }

    fn explain(&mut self, message: &str) {
        if !std::mem::replace(&mut self.has_explained, true) {
            super::explain(message);
        }
    }
}

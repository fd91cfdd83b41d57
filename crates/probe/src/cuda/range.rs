//! The range from `cuProfilerStart` to `cuProfilerStop`. A process has one, and a second start or
//! stop does nothing.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use tracewell_journal::Trigger;

use crate::session;

/// The number of the session in which the range is open, or 0.
static OPEN_IN: AtomicU32 = AtomicU32::new(0);

pub fn open() {
    if let Some(session) = session::current()
        && OPEN_IN.swap(session.number, SeqCst) != session.number
    {
        session.journal.count_range(Trigger::Profiler, true);
    }
}

pub fn close() {
    if let Some(session) = session::current()
        && OPEN_IN.swap(0, SeqCst) == session.number
    {
        session.journal.count_range(Trigger::Profiler, false);
    }
}

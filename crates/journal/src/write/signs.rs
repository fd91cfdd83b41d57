//! What probes tell the recorder through the header.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Journal;
use crate::Runtime;
use crate::layout::header;

/// Something that has happened in at least one process.
#[derive(Clone, Copy, Debug)]
pub enum Sign {
    /// The runtime has let the probe in.
    Hooked(Runtime),
    /// Device work of it is on file.
    Launched(Runtime),
    /// A note says why it is not recorded.
    Explained(Runtime),
    /// A call into a runtime has failed.
    Failure,
    /// An uncaught exception is on file.
    Exception,
}

impl Sign {
    #[inline]
    fn bit(self) -> u32 {
        1 << match self {
            Self::Hooked(runtime) => runtime as u32,
            Self::Launched(runtime) => 8 + runtime as u32,
            Self::Explained(runtime) => 16 + runtime as u32,
            Self::Failure => 24,
            Self::Exception => 25,
        }
    }
}

/// A thread that has taken a deadly signal. It keeps this in its own memory, and waits for the recorder to look.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Alarm {
    /// The thread.
    pub tid: u64,
    /// The signal, or 0 to say that the process has survived the last one.
    pub signal: u64,
    /// 1 more than the address that could not be reached, or 0.
    pub address: u64,
    /// The program counter, the stack pointer, the frame pointer and the link register.
    pub registers: [u64; 4],
}

impl Journal {
    /// Leaves a sign.
    #[inline]
    pub fn give(&self, sign: Sign) {
        if !self.has(sign) {
            self.header().u32(header::SIGNS).fetch_or(sign.bit(), Relaxed);
        }
    }

    /// Whether any process has left it.
    #[inline]
    pub fn has(&self, sign: Sign) -> bool {
        self.header().u32(header::SIGNS).load(Relaxed) & sign.bit() != 0
    }

    /// Returns whether there was room: there is one alarm at a time. Safe in a signal handler.
    pub fn raise(&self, pid: u32, alarm: &Alarm) -> bool {
        let is_ours =
            self.header().u32(header::ALARM_PID).compare_exchange(0, pid, SeqCst, SeqCst).is_ok();
        if is_ours {
            self.header()
                .u64(header::ALARM_AT)
                .store(std::ptr::from_ref(alarm).addr() as u64, SeqCst);
        }
        is_ours
    }

    /// The process whose alarm waits, and where in its memory that lies. The recorder must ask often, since
    /// this also tells writers in other namespaces [their pids](Self::own_pid).
    pub fn alarm(&self) -> Option<(u32, u64)> {
        self.answer_question();
        let at = self.header().u64(header::ALARM_AT).load(SeqCst);
        (at != 0).then(|| (self.header().u32(header::ALARM_PID).load(SeqCst), at))
    }

    /// Lets the thread that raised this alarm go on.
    pub fn dismiss(&self, (pid, at): (u32, u64)) {
        if self.alarm() == Some((pid, at))
            && self.header().u64(header::ALARM_AT).compare_exchange(at, 0, SeqCst, SeqCst).is_ok()
        {
            self.header().u32(header::ALARM_PID).store(0, SeqCst);
        }
    }
}

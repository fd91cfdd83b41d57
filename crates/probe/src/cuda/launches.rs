//! The launches whose work is awaited, and the writing of that work.

use std::cell::RefCell;

use foldhash::HashMap;
use tracewell_journal::monotonic_ns;

use super::activity::Activity;
use super::library::Cupti;
use crate::device::{self, Ticket, Work};
use crate::name::{Name, Queue};

/// How far the device's times may be off, and still be believed.
const MOST_SKEW_NS: u64 = 1_000_000_000;
/// A smaller change of the clocks' difference is noise, and would make neighbours overlap.
const LEAST_DRIFT_NS: u64 = 2_000;
/// How long a launch is remembered for records that CUPTI makes late.
const LINGER_NS: u64 = 5_000_000_000;
/// Beyond this many, as behind a kernel that runs for ever, those that have had some work are forgotten.
const MOST_KEPT: usize = 1 << 18;

/// How many records a launch will have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expected {
    One,
    Any,
}

pub struct Launch {
    ticket: Ticket,
    expected: Expected,
    time: u64,
    /// How many buffers had been lent when its call returned. Its records are in those.
    buffers: Option<u64>,
    /// Whether the file says what came of it.
    is_settled: bool,
    /// When the last of those buffers was seen to be back.
    closed: Option<u64>,
}

impl Launch {
    pub fn new(ticket: Ticket, expected: Expected, time: u64) -> Self {
        Self { ticket, expected, time, buffers: None, is_settled: false, closed: None }
    }
}

#[derive(Default)]
pub struct Launches {
    /// By correlation id.
    awaited: HashMap<u32, Launch>,
    queues: HashMap<(u32, u32), Queue>,
    /// CUPTI's clock, less the monotonic one.
    offset: u64,
    args: String,
}

impl Launches {
    pub fn add(&mut self, correlation: u32, launch: Launch) {
        self.awaited.insert(correlation, launch);
    }

    pub fn remove(&mut self, correlation: u32) -> Option<Ticket> {
        self.awaited.remove(&correlation).map(|launch| launch.ticket)
    }

    pub fn set_returned(&mut self, correlation: u32, buffers: u64) {
        self.awaited.entry(correlation).and_modify(|launch| launch.buffers = Some(buffers));
    }

    /// Of how many more work may come.
    pub fn open(&self) -> usize {
        self.awaited.values().filter(|launch| launch.closed.is_none()).count()
    }

    pub fn compare_clocks(&mut self, cupti: &Cupti) {
        let reading = |_| {
            let (before, mut time) = (monotonic_ns(), 0);
            // SAFETY: it writes one number.
            let (status, took) = (unsafe { (cupti.timestamp)(&mut time) }, monotonic_ns() - before);
            (status == 0).then_some((took, time.wrapping_sub(before + took / 2)))
        };
        if let Some((took, offset)) = (0..5).filter_map(reading).min()
            && (offset.wrapping_sub(self.offset) as i64).unsigned_abs() > LEAST_DRIFT_NS.max(took)
        {
            self.offset = offset;
        }
    }

    /// The record's times on the monotonic clock, if it has any that fit its launch.
    pub fn times(&self, record: &Activity) -> Option<(u64, u64)> {
        let ((start, end), launch) = (record.times()?, self.awaited.get(&record.correlation())?);
        let (start, end) = (start.wrapping_sub(self.offset), end.wrapping_sub(self.offset));
        let likely = launch.time.saturating_sub(MOST_SKEW_NS)..monotonic_ns() + MOST_SKEW_NS;
        (likely.contains(&start) && likely.contains(&end)).then_some((start, end))
    }

    /// Work that was launched outside the recording is left out.
    pub fn write(&mut self, record: &Activity) {
        let times = self.times(record);
        let Some(launch) = self.awaited.get_mut(&record.correlation()) else { return };
        let queue = self.queues.entry(record.place()).or_insert_with_key(|&(device, stream)| {
            Queue::new(device, Some(stream), format!("GPU {device} stream {stream}"))
        });
        self.args.clear();
        _ = record.args(&mut self.args);
        device::finish(
            launch.ticket,
            &Work { name: &record.name(), queue, times, args: &self.args },
        );
        launch.is_settled = true;
        if launch.expected == Expected::One {
            self.awaited.remove(&record.correlation());
        }
    }

    /// The first `back` buffers are all back. Returns how many kernels are given up for lack of a record.
    pub fn close(&mut self, back: u64, is_last: bool) -> usize {
        let (now, is_crowded, mut missing) = (monotonic_ns(), self.awaited.len() > MOST_KEPT, 0);
        self.awaited.retain(|_, launch| {
            if launch.closed.is_none() && launch.buffers.is_some_and(|buffers| buffers <= back) {
                launch.closed = Some(now);
                if launch.expected == Expected::Any
                    && !std::mem::replace(&mut launch.is_settled, true)
                {
                    device::cancel(launch.ticket);
                }
            }
            let is_over = launch
                .closed
                .is_some_and(|closed| is_last || is_crowded || now - closed > LINGER_NS);
            missing += usize::from(is_over && !launch.is_settled);
            !(is_over || is_last || is_crowded && launch.is_settled)
        });
        missing
    }
}

/// A wait lasts as long as its call, so it needs no record of CUPTI's.
pub fn finish_wait(ticket: Ticket, name: &Name, device: u32, times: (u64, u64)) {
    let new = || Queue::new(device, None, format!("GPU {device} synchronisation"));
    let finish =
        |queue: &Queue| device::finish(ticket, &Work { name, queue, times: Some(times), args: "" });
    thread_local! {
        /// By device.
        static QUEUES: RefCell<HashMap<u32, Queue>> = RefCell::default();
    }
    let known = QUEUES.try_with(|queues| {
        queues.try_borrow_mut().map(|mut all| finish(all.entry(device).or_insert_with(new)))
    });
    if !matches!(known, Ok(Ok(()))) {
        finish(&new());
    }
}

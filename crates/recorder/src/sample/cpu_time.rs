//! Decides which samples of a runnable thread count as CPU time.
//!
//! The kernel shows a thread as running even while it waits for a CPU, but accounts for the two
//! times separately. So samples are thinned by the share of that wait. Most of the wait happens
//! just after a wake-up, so it is taken from the samples at those places first.

use std::time::Duration;

use foldhash::HashSet;

use super::trace::Frame;

/// The decay factors per sample period for the recent and the long-term totals.
const RECENT_DECAY: f64 = 0.6;
const LONG_DECAY: f64 = 0.99;
const MAX_SLEEP_SITES: usize = 1024;

/// A thread's totals in `schedstat`, or their change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    pub on_cpu_ns: u64,
    pub queued_ns: u64,
    /// How often it has been given a CPU.
    pub timeslices: u64,
}

pub struct CpuTime {
    /// The last change that was added, or `None` if the kernel keeps no such statistics.
    latest: Option<Times>,
    recent_on_cpu: f64,
    recent_queued: f64,
    long_queued: f64,
    /// For how long the thread was seen runnable at one of its `sleep_sites`.
    long_waking: f64,
    /// The innermost frames in which it has been seen asleep.
    sleep_sites: HashSet<Frame>,
    /// The fractions of a sample carried over: one for ordinary frames, and one for sleep sites.
    owed: [f64; 2],
}

impl CpuTime {
    pub fn new() -> Self {
        Self {
            latest: None,
            recent_on_cpu: 0.0,
            recent_queued: 0.0,
            long_queued: 0.0,
            long_waking: 0.0,
            sleep_sites: HashSet::default(),
            owed: [fastrand::f64(); 2],
        }
    }

    /// Adds the kernel's times since the last sample period.
    pub fn add(&mut self, change: Times) {
        self.latest = Some(change);
        // The kernel adds a running thread's time only at its ticks, and a wait only at its end.
        if change == Times::default() {
            return;
        }
        let (on_cpu, queued) = (change.on_cpu_ns as f64, change.queued_ns as f64);
        self.recent_on_cpu = self.recent_on_cpu * RECENT_DECAY + on_cpu;
        self.recent_queued = self.recent_queued * RECENT_DECAY + queued;
        self.long_queued = self.long_queued * LONG_DECAY + queued;
        self.long_waking *= LONG_DECAY;
    }

    pub fn note_asleep(&mut self, leaf: &Frame) {
        if self.sleep_sites.len() < MAX_SLEEP_SITES && !self.sleep_sites.contains(leaf) {
            self.sleep_sites.insert(leaf.clone());
        }
    }

    /// How many of the `due` periods a sample of the runnable thread stands for.
    pub fn count(&mut self, leaf: &Frame, holds_gil: bool, due: u32, period: Duration) -> u32 {
        let Some(latest) = self.latest else { return due };
        let period = period.as_nanos() as f64;
        // Whatever delayed the recorder, such as a CPU quota, may have stopped the thread too.
        let due = f64::from(due)
            .min(1.0 + ((latest.on_cpu_ns + latest.queued_ns) as f64 / period).floor());
        let is_waking = !holds_gil && self.sleep_sites.contains(leaf);
        let share = if is_waking {
            self.long_waking += due * period;
            1.0 - self.long_queued / self.long_waking
        } else {
            let elsewhere = 1.0 - (self.long_waking / self.long_queued.max(1.0)).min(1.0);
            let queued = self.recent_queued * elsewhere;
            1.0 - queued / (self.recent_on_cpu + queued).max(1.0)
        };
        let owed = &mut self.owed[usize::from(is_waking)];
        *owed += due * share.max(0.0);
        let whole = owed.floor();
        *owed -= whole;
        whole as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_millis(10);

    fn site(name: &str) -> Frame {
        Frame { name: name.into(), ..Frame::default() }
    }

    fn times(on_cpu_ms: u64, queued_ms: u64) -> Times {
        Times { on_cpu_ns: on_cpu_ms * 1_000_000, queued_ns: queued_ms * 1_000_000, timeslices: 1 }
    }

    #[test]
    fn a_thread_that_shares_its_cpu_gets_its_share_of_the_samples() {
        let mut cpu = CpuTime::new();
        let mut sample = |_| {
            cpu.add(times(3, 7));
            cpu.count(&site("work"), true, 1, PERIOD)
        };
        assert!((299..=301).contains(&(0..1000).map(&mut sample).sum::<u32>()));
    }

    #[test]
    fn a_wait_after_waking_is_taken_from_the_place_of_the_sleep() {
        let (mut cpu, mut counts) = (CpuTime::new(), [0, 0]);
        cpu.note_asleep(&site("sleep"));
        for index in 0..1000 {
            cpu.add(times(5, 5));
            counts[index % 2] += cpu.count(&site(["work", "sleep"][index % 2]), false, 1, PERIOD);
        }
        assert!(counts[0] > 480 && counts[1] < 20, "{counts:?}");
    }

    #[test]
    fn a_late_sample_does_not_stand_for_time_in_which_the_thread_was_stopped() {
        let mut cpu = CpuTime::new();
        cpu.add(times(15, 0));
        assert_eq!(cpu.count(&site("work"), true, 9, PERIOD), 2);
    }
}

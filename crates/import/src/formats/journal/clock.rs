//! From ticks to the wall clock, by straight lines between the moments at which chunks were claimed.

use tracewell_journal::{Chunk, ClockSnapshot};

/// Over less time, the error of two readings would outweigh any drift.
const MIN_STEP_NS: i64 = 20_000_000;
/// A rate is in ns per tick, shifted left by this.
const SHIFT: u32 = 40;

pub(super) struct Clock {
    /// Ticks, time, and the rate from there on. Never empty.
    lines: Vec<(u64, i64, i128)>,
    /// The last one used.
    current: usize,
}

impl Clock {
    pub fn new(chunks: &[Chunk]) -> Self {
        let mut moments: Vec<ClockSnapshot> = chunks.iter().map(|chunk| chunk.claimed).collect();
        moments.sort_unstable_by_key(|moment| moment.ticks);
        moments.dedup_by(|next, last| {
            next.ticks == last.ticks || next.wall_ns.saturating_sub(last.wall_ns) < MIN_STEP_NS
        });
        let rate = |ns: i128, ticks: u64| ((ns << SHIFT) / i128::from(ticks.max(1))).min(1 << 60);
        let between = |a: &ClockSnapshot, b: &ClockSnapshot| {
            rate(i128::from(b.wall_ns) - i128::from(a.wall_ns), b.ticks - a.ticks)
        };
        let last = match &moments[..] {
            [] => (0, 0, 1 << SHIFT),
            [only] => (only.ticks, only.wall_ns, rate(1_000_000_000, only.rate)),
            [first, .., last] => (last.ticks, last.wall_ns, between(first, last)),
        };
        let lines = moments
            .windows(2)
            .map(|pair| (pair[0].ticks, pair[0].wall_ns, between(&pair[0], &pair[1])));
        Self { lines: lines.chain([last]).collect(), current: 0 }
    }

    /// Later ticks never give an earlier time.
    #[inline]
    pub fn ns(&mut self, ticks: u64) -> i64 {
        let is_past = self.lines.get(self.current + 1).is_some_and(|next| next.0 <= ticks);
        if is_past || ticks < self.lines[self.current].0 {
            self.current = self.lines.partition_point(|line| line.0 <= ticks).saturating_sub(1);
        }
        let (from, ns, rate) = self.lines[self.current];
        let ns = i128::from(ns) + (((i128::from(ticks) - i128::from(from)) * rate) >> SHIFT);
        ns.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}

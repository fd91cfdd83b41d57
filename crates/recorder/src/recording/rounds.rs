//! The recorder's loop, which takes each census, count and sample when it is due.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracewell_journal::State;

use super::{LONGEST_NAP, Recording};
use crate::member::Member;
use crate::{loaded, sample};

const CENSUS_EVERY: Duration = Duration::from_millis(15);
const COUNT_EVERY: Duration = Duration::from_millis(100);
/// A late sample stands for the periods that were missed, but not for a suspension.
const MOST_PERIODS: u32 = 10;
/// A duration counts from when sampling has begun, or from this long after the start.
const LONGEST_PREPARATION: Duration = Duration::from_secs(2);

impl Recording {
    pub(super) fn record(&mut self, on_ready: impl FnOnce()) {
        let period = Duration::from_secs(1).checked_div(self.options.rate);
        wake_promptly();
        let start = Instant::now();
        let (mut on_ready, mut recorded) = (Some(on_ready), Duration::ZERO);
        // Each period has one sample, at a random moment, so that none keeps step with the program.
        let (mut period_start, mut next_sample) = (start, start);
        let (mut next_census, mut next_count, mut before) = (start, start, start);
        loop {
            let (now, state) = (Instant::now(), self.log.journal.state());
            let is_on = state == State::Recording;
            let elapsed = now - std::mem::replace(&mut before, now);
            recorded += if is_on && on_ready.is_none() { elapsed } else { Duration::ZERO };
            let left =
                self.options.duration.map_or(Duration::MAX, |most| most.saturating_sub(recorded));
            if self.status.is_some()
                || self.is_interrupted
                || left.is_zero()
                || state == State::Ended
            {
                return;
            }
            self.answer_alarm();
            if now >= next_census {
                next_census = now + CENSUS_EVERY;
                self.take_census(now - start < COUNT_EVERY);
            }
            if now >= next_count {
                next_count = now + COUNT_EVERY;
                self.count(is_on);
                self.look_for_runtimes(false);
            }
            if let Some(period) = period {
                self.members.values_mut().for_each(|member| member.prepare(period, &mut self.log));
                if now >= next_sample {
                    let periods = 1 + (now - period_start).div_duration_f64(period) as u32;
                    period_start += period * periods;
                    next_sample = period_start + period.mul_f64(fastrand::f64());
                    self.sample(is_on, periods.min(MOST_PERIODS), period);
                }
            }
            let is_ready = period.is_none()
                || now - start > LONGEST_PREPARATION
                || self.members.get(&self.root).is_none_or(Member::is_sampled);
            on_ready.take_if(|_| is_ready).into_iter().for_each(|on_ready| on_ready());
            let to_sample = period
                .map_or(Duration::MAX, |_| next_sample.saturating_duration_since(Instant::now()));
            self.wait(to_sample.min(left).min(if is_ready {
                LONGEST_NAP
            } else {
                LONGEST_NAP / 10
            }));
        }
    }

    pub(super) fn answer_alarm(&mut self) {
        let journal = Arc::clone(&self.log.journal);
        let Some(raised @ (pid, address)) = journal.alarm() else { return };
        let alarm = sample::read_alarm(pid, address);
        if alarm.is_some_and(|alarm| alarm.signal != 0) && !self.members.contains_key(&pid) {
            self.admit(pid);
        }
        let release = || journal.dismiss(raised);
        match alarm.zip(self.members.get_mut(&pid)) {
            Some((alarm, member)) => {
                member.take_fault(alarm, release, &mut self.binaries, &mut self.log)
            }
            None => release(),
        }
    }

    pub(super) fn look_for_runtimes(&mut self, is_last: bool) {
        if !loaded::has_work(&self.log.journal) {
            self.loaded.look(self.members.keys().copied(), is_last);
        }
    }

    /// Wrappers exec soon after they start, so the young are looked at more often.
    pub(super) fn take_census(&mut self, is_young: bool) {
        if is_young {
            self.members.values_mut().for_each(|member| _ = member.follow_exec(&self.log));
        }
        if self.options.subprocesses {
            let journal = self.is_launched().then(|| self.log.journal.path());
            for (pid, _) in self.census.newcomers(|pid| self.members.contains_key(&pid), journal) {
                self.admit(pid);
            }
        }
    }

    fn count(&mut self, is_on: bool) {
        let mut ended = Vec::new();
        for (&pid, member) in &mut self.members {
            if !member.follow_exec(&self.log) && member.has_ended() {
                ended.push(pid);
            } else if is_on {
                member.count(&mut self.log, false);
            } else {
                member.rest();
            }
            self.has_python |= member.is_python();
        }
        ended.into_iter().for_each(|pid| self.end(pid, None));
    }

    fn sample(&mut self, is_on: bool, due: u32, period: Duration) {
        for member in self.members.values_mut() {
            if is_on {
                member.sample(due, period, &mut self.binaries, &mut self.log);
            } else {
                member.rest();
            }
        }
    }
}

/// On a core that it shares with the program, the recorder would otherwise often wake only once
/// the program blocks, and so miss its work. Neither setting takes privileges or more CPU time.
fn wake_promptly() {
    /// The shortest slice that Linux grants, since 6.12. Earlier versions ignore it.
    const SLICE_NS: u64 = 100_000;
    _ = nix::sys::prctl::set_timerslack(1);
    // SAFETY: zeros are valid attributes, and both calls are given the size of the structure.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let size = size_of_val(&attributes);
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            attributes.sched_runtime = SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

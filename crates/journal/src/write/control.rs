//! Whether events are wanted: one word of the header, which users and programs change in any order.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Journal;
use crate::layout::{State, header};

const MOST_OPEN: u16 = (1 << 13) - 1;

/// A kind of range by which a program says what to record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// From `cuProfilerStart` to `cuProfilerStop`.
    Profiler,
    /// The NVTX range that the settings name.
    Nvtx,
}

/// All that the [`State`] follows from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Control {
    /// The recording is over, for good.
    pub is_ended: bool,
    /// The user has stopped it.
    pub is_stopped: bool,
    /// Events are wanted only while such a range is open.
    pub trigger: Option<Trigger>,
    /// The end of such a range stops the recording.
    pub is_once: bool,
    /// Whether events have been wanted at any time.
    pub has_recorded: bool,
    /// How many ranges of each kind are open. They are counted even while nothing waits for them.
    open: [u16; 2],
}

impl Control {
    /// Whether events are wanted.
    pub fn state(self) -> State {
        let waits = self.trigger.is_some_and(|trigger| self.open[trigger as usize] == 0);
        match (self.is_ended, self.is_stopped || waits) {
            (true, _) => State::Ended,
            (_, true) => State::Paused,
            _ => State::Recording,
        }
    }

    /// The state is in the low half, where writers and readers look.
    pub(super) fn word(self) -> u64 {
        let has_recorded = self.has_recorded || self.state() == State::Recording;
        let trigger = self.trigger.map_or(0, |trigger| trigger as u64 + 1);
        let flags = u64::from(self.is_stopped)
            | u64::from(self.is_once) << 1
            | u64::from(has_recorded) << 2
            | trigger << 3;
        self.state() as u64
            | flags << 32
            | u64::from(self.open[0]) << 38
            | u64::from(self.open[1]) << 51
    }

    fn of(word: u64) -> Self {
        Self {
            is_ended: State::of(word as u32) == State::Ended,
            is_stopped: word >> 32 & 1 == 1,
            is_once: word >> 33 & 1 == 1,
            has_recorded: word >> 34 & 1 == 1,
            trigger: [None, Some(Trigger::Profiler), Some(Trigger::Nvtx), None]
                [(word >> 35 & 3) as usize],
            open: [38, 51].map(|shift| (word >> shift) as u16 & MOST_OPEN),
        }
    }
}

impl Journal {
    /// Whether events are wanted.
    #[inline(always)]
    pub fn state(&self) -> State {
        State::of(self.header.u64(header::STATE).load(Relaxed) as u32)
    }

    /// Why they are or are not.
    pub fn control(&self) -> Control {
        Control::of(self.header().u64(header::STATE).load(SeqCst))
    }

    /// Applies `edit`, unless the recording has ended, and returns what was there before.
    pub fn change(&self, edit: impl Fn(&mut Control)) -> Control {
        let change = |word| {
            let mut control = Some(Control::of(word)).filter(|control| !control.is_ended)?;
            edit(&mut control);
            Some(control.word())
        };
        let before = self.header().u64(header::STATE).fetch_update(SeqCst, SeqCst, change);
        Control::of(before.unwrap_or_else(|word| word))
    }

    /// Counts a range as it opens or closes.
    pub fn count_range(&self, trigger: Trigger, opens: bool) {
        self.change(|control| {
            let was_on = control.state() == State::Recording;
            let open = &mut control.open[trigger as usize];
            *open = if opens { (*open + 1).min(MOST_OPEN) } else { open.saturating_sub(1) };
            control.is_stopped |= control.is_once && was_on && control.state() == State::Paused;
        });
    }
}

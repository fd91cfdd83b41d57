//! Puts the times of all clocks on one: the first that the trace uses.

use foldhash::HashMap;
use tracewell_io::protobuf::Field;

use crate::schema::perfetto::{BOOTTIME, REALTIME};

/// Two snapshots differ by less than this through the order in which their clocks were read.
const JITTER_NS: u64 = 1_000_000;

#[derive(Clone, Copy)]
struct Clock {
    id: u64,
    /// Added to its nanoseconds.
    offset: i64,
    unit_ns: i64,
    /// The reading that the next time counts from, if the clock is incremental.
    last: Option<i64>,
}

/// A sequence has a few clocks of its own, and the trace a few more.
#[derive(Default)]
pub(super) struct SequenceClocks(Vec<Clock>);

#[derive(Default)]
pub(super) struct Clocks {
    shared: HashMap<u64, Clock>,
    reference: Option<u64>,
    primary: Option<u64>,
}

fn is_own(id: u64) -> bool {
    (64..128).contains(&id)
}

impl Clocks {
    pub fn snapshot(&mut self, snapshot: Field, own: &mut SequenceClocks) {
        self.primary = self.primary.or(snapshot.get(2).map(|field| field.value));
        // Here `offset` is the reading in nanoseconds.
        let mut readings: Vec<Clock> = (snapshot.fields().filter(|field| field.number == 1))
            .map(|clock| {
                let (value, unit_ns) =
                    (clock.number_in(2) as i64, (clock.number_in(4) as i64).max(1));
                Clock {
                    id: clock.number_in(1),
                    offset: value.saturating_mul(unit_ns),
                    unit_ns,
                    last: (clock.number_in(3) != 0).then_some(value),
                }
            })
            .collect();
        readings.sort_by_key(|clock| {
            (
                Some(clock.id) != self.reference,
                !self.shared.contains_key(&clock.id),
                clock.id != BOOTTIME,
                is_own(clock.id),
            )
        });
        let Some(anchor) = readings.first() else { return };
        self.reference.get_or_insert(anchor.id);
        let now = anchor
            .offset
            .saturating_add(self.shared.get(&anchor.id).map_or(0, |clock| clock.offset));
        for reading in readings {
            let mut clock = Clock { offset: now.saturating_sub(reading.offset), ..reading };
            if is_own(clock.id) {
                own.0.retain(|old| old.id != clock.id);
                own.0.push(clock);
                continue;
            }
            let old = self.shared.get(&clock.id).map(|old| old.offset);
            clock.offset =
                old.filter(|old| old.abs_diff(clock.offset) < JITTER_NS).unwrap_or(clock.offset);
            self.shared.insert(clock.id, clock);
        }
    }

    /// A packet's time, unless its sequence's snapshot of that clock was lost.
    #[inline]
    pub fn time(&mut self, id: u64, value: i64, own: &mut SequenceClocks) -> Option<i64> {
        let clock = if is_own(id) {
            own.0.iter_mut().find(|clock| clock.id == id)?
        } else {
            self.reference.get_or_insert(id);
            self.shared.entry(id).or_insert(Clock { id, offset: 0, unit_ns: 1, last: None })
        };
        let value = clock.last.as_mut().map_or(value, |last| {
            *last = last.saturating_add(value);
            *last
        });
        Some(value.saturating_mul(clock.unit_ns).saturating_add(clock.offset))
    }

    /// What puts all times on the wall clock or, without one, on the trace's primary clock.
    pub fn base_ns(&self) -> i64 {
        let clock = self
            .shared
            .get(&REALTIME)
            .or_else(|| self.shared.get(&self.primary.unwrap_or(BOOTTIME)));
        clock.map_or(0, |clock| clock.offset.saturating_neg())
    }
}

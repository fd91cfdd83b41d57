//! Finds the rank that the others wait for.
//!
//! All ranks leave a collective together, so the one that spends the least time in it came last.
//! That needs no common clock.

use std::cmp::Reverse;

use tracewell_model::{Nanos, ShownId};

use super::Cause;
use super::summary::WorkerSummary;
use crate::collectives;
use crate::figures::{median, median_duration, share};
use crate::intervals::{Interval, covered, duration, overlap};

/// Some rank always comes last, so it is called late only if that costs this much.
const MIN_SAVING: f64 = 0.10;
/// Shares are turned into integers with this factor to take their median.
const SHARE_SCALE: f64 = 1e6;

/// The rank that holds up the others most.
pub(super) struct Lateness<'a> {
    pub worker: &'a WorkerSummary,
    pub others: Vec<&'a WorkerSummary>,
    /// How long the others wait for it over all measured steps.
    pub delay: Nanos,
    pub saving: f64,
    /// The longest wait comes first.
    pub waits: Vec<Wait<'a>>,
}

/// A collective in which the other ranks waited for one.
#[derive(Clone)]
pub(super) struct Wait<'a> {
    pub name: &'a str,
    /// On the late rank's clock, the interval from when most others had entered until it did.
    interval: Interval,
    /// The collective's slice on one of the other ranks.
    pub slice: ShownId,
}

impl<'a> Lateness<'a> {
    pub fn detect(ranks: &[&'a WorkerSummary]) -> Option<Self> {
        let mut waits = waits_for_each_rank(ranks);
        let delays = ranks.iter().zip(&waits).map(|(rank, waits)| {
            covered(waits.iter().map(|wait| wait.interval.clone()), &rank.window)
        });
        let (index, delay) =
            delays.enumerate().max_by_key(|&(index, delay)| (delay, Reverse(index)))?;
        let (worker, mut waits) = (ranks[index], waits.swap_remove(index));
        waits.sort_by_key(|wait| Reverse(duration(&wait.interval)));
        let others: Vec<_> =
            ranks.iter().copied().filter(|other| other.rank != worker.rank).collect();
        // A wait that the others hide behind their own work costs nothing.
        let exposed = others.iter().map(|other| {
            let share = other.saving(Cause::Communication).max(other.exposed_communication);
            (SHARE_SCALE * share) as i64
        });
        let saving =
            share(delay, duration(&worker.window)).min(median(exposed) as f64 / SHARE_SCALE);
        (saving >= MIN_SAVING).then_some(Self { worker, others, delay, saving, waits })
    }
}

/// For each rank, the collectives in its measured steps that it entered last.
fn waits_for_each_rank<'a>(ranks: &[&'a WorkerSummary]) -> Vec<Vec<Wait<'a>>> {
    let series: Vec<_> = ranks.iter().map(|rank| rank.collectives.as_slice()).collect();
    let mut waits = vec![Vec::new(); ranks.len()];
    for mut collective in collectives::match_across_ranks(&series) {
        let durations =
            collective.participants.iter().map(|participant| duration(&participant.call.interval));
        let Some((position, _)) = durations.enumerate().min_by_key(|&(_, time)| time) else {
            continue;
        };
        let last = collective.participants.remove(position);
        let (own, others) = (&last.call.interval, &collective.participants);
        if overlap(own, &ranks[last.index].window).is_positive() {
            let usual = median_duration(others.iter().map(|other| duration(&other.call.interval)));
            let interval = own.start - (usual - duration(own))..own.start;
            waits[last.index].push(Wait {
                name: collective.name,
                interval,
                slice: others[0].call.id,
            });
        }
    }
    waits
}

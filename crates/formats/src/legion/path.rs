//! The critical path: from the program's last work back to its first, always by what was waited for.

use foldhash::HashSet;
use tracewell_model::NONE;

use super::causes::{Cause, Causes};
use super::machine::Machine;
use super::tables::Sort;

/// How the time of a stretch was spent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Spent {
    Running,
    /// Ready, while its processor or channel did something else.
    Queued,
    /// Between an event's cause and its effect.
    Signalling,
    /// On the way from another node.
    InTransit,
    /// Waiting for something that the log does not show.
    Unexplained,
}

/// A part of the path, which starts where the one before it stops.
pub(super) struct Stretch {
    pub spent: Spent,
    /// What ran, or was held up.
    pub work: u32,
    pub start: i64,
    pub stop: i64,
}

struct Walk {
    stretches: Vec<Stretch>,
    work: u32,
    time: i64,
}

impl Walk {
    fn back_to(&mut self, start: i64, spent: Spent) {
        if start < self.time {
            self.stretches.push(Stretch { spent, work: self.work, start, stop: self.time });
            self.time = start;
        }
    }

    /// Goes on from the cause of a wait that began at `since`, or else from `since`. Says which.
    fn follow(&mut self, cause: Cause, since: i64) -> bool {
        let is_known = cause.work != NONE && cause.work != self.work && cause.at > since;
        let spent = if cause.is_sure && (is_known || cause.at <= since) {
            Spent::Signalling
        } else {
            Spent::Unexplained
        };
        self.back_to(if is_known { cause.at } else { since }, spent);
        if is_known {
            self.work = cause.work;
        }
        is_known
    }
}

/// Empty if the log has no event records.
pub(super) fn find(machine: &Machine, causes: &Causes) -> Vec<Stretch> {
    let tables = &machine.tables;
    let Some(work) = last_work(machine).filter(|_| !causes.is_empty()) else {
        return Vec::new();
    };
    let mut walk = Walk { stretches: Vec::new(), work, time: machine.work(work).stop };
    // Each step passes a wait or a start. More would be going round in a circle.
    for _ in 0..tables.works.len() + tables.waits.len() {
        let (work, waits) = (machine.work(walk.work), tables.waits_of(walk.work));
        if let Some(wait) = waits[..waits.partition_point(|wait| wait.start < walk.time)].last() {
            walk.back_to(wait.end, Spent::Running);
            walk.back_to(wait.ready, Spent::Queued);
            walk.follow(causes.of(wait.event), wait.start);
            continue;
        }
        // All that an instance can hold others up with is its allocation.
        walk.back_to(
            if work.sort == Sort::Instance { work.create } else { work.start },
            Spent::Running,
        );
        walk.back_to(work.ready, Spent::Queued);
        let cause = if work.critical == 0 {
            Cause { work: NONE, at: 0, is_sure: true }
        } else {
            causes.of(work.critical)
        };
        if !walk.follow(cause, work.create) {
            if work.sort == Sort::Message && work.extra != 0 {
                walk.back_to(work.extra.min(work.create as u64) as i64, Spent::InTransit);
            }
            let Some(creator) = machine.creator(walk.work) else { break };
            walk.back_to(machine.work(creator).stop, Spent::Unexplained);
            walk.work = creator;
        }
    }
    walk.stretches.reverse();
    walk.stretches
}

/// Any thread that calls Legion is an implicit task. Only one that launched something is the program.
fn last_work(machine: &Machine) -> Option<u32> {
    let (tables, mut last) = (&machine.tables, 0);
    let parents = tables.operations.0.iter().map(|(_, operation)| operation.parent);
    let parents: HashSet<u64> =
        parents.filter(|&parent| std::mem::replace(&mut last, parent) != parent).collect();
    let works = tables.works.iter().zip(0..).filter(|(work, _)| match work.sort {
        Sort::Task | Sort::Kernel | Sort::Copy | Sort::Fill => true,
        Sort::ImplicitTask => parents.contains(&work.op),
        _ => false,
    });
    works.max_by_key(|(work, _)| work.stop).map(|(_, index)| index)
}

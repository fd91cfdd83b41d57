//! Finds the critical path by walking back from the program's last work, always to what was waited for.

use foldhash::HashSet;
use tracewell_model::NONE;

use super::causes::{Cause, Causes};
use super::machine::Machine;
use super::tables::Sort;

/// How the time of an interval was spent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Activity {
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
pub(super) struct Interval {
    pub activity: Activity,
    /// What ran, or was held up.
    pub work: u32,
    pub start: i64,
    pub stop: i64,
}

struct Walk {
    intervals: Vec<Interval>,
    work: u32,
    time: i64,
}

impl Walk {
    fn back_to(&mut self, start: i64, activity: Activity) {
        if start < self.time {
            self.intervals.push(Interval { activity, work: self.work, start, stop: self.time });
            self.time = start;
        }
    }

    /// Continues from the cause of a wait that began at `since`, or else from `since`. Returns which it
    /// did.
    fn follow(&mut self, cause: Cause, since: i64) -> bool {
        let is_known = cause.work != NONE && cause.work != self.work && cause.at > since;
        let activity = if cause.is_sure && (is_known || cause.at <= since) {
            Activity::Signalling
        } else {
            Activity::Unexplained
        };
        self.back_to(if is_known { cause.at } else { since }, activity);
        if is_known {
            self.work = cause.work;
        }
        is_known
    }
}

/// Empty if the log has no event records.
pub(super) fn find(machine: &Machine, causes: &Causes) -> Vec<Interval> {
    let tables = &machine.tables;
    let Some(work) = last_work(machine).filter(|_| !causes.is_empty()) else {
        return Vec::new();
    };
    let mut walk = Walk { intervals: Vec::new(), work, time: machine.work(work).stop };
    // Each step passes a wait or a start. Any more steps would mean a cycle.
    for _ in 0..tables.works.len() + tables.waits.len() {
        let (work, waits) = (machine.work(walk.work), tables.waits_of(walk.work));
        if let Some(wait) = waits[..waits.partition_point(|wait| wait.start < walk.time)].last() {
            walk.back_to(wait.end, Activity::Running);
            walk.back_to(wait.ready, Activity::Queued);
            walk.follow(causes.for_event(wait.event), wait.start);
            continue;
        }
        // An instance blocks other work only until it is allocated.
        walk.back_to(
            if work.sort == Sort::Instance { work.create } else { work.start },
            Activity::Running,
        );
        walk.back_to(work.ready, Activity::Queued);
        let cause = if work.critical == 0 {
            Cause { work: NONE, at: 0, is_sure: true }
        } else {
            causes.for_event(work.critical)
        };
        if !walk.follow(cause, work.create) {
            if work.sort == Sort::Message && work.extra != 0 {
                walk.back_to(work.extra.min(work.create as u64) as i64, Activity::InTransit);
            }
            let Some(creator) = machine.creator(walk.work) else { break };
            walk.back_to(machine.work(creator).stop, Activity::Unexplained);
            walk.work = creator;
        }
    }
    walk.intervals.reverse();
    walk.intervals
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

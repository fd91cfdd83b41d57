//! Finds each rank's collectives, and matches them across ranks.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracewell_model::{Kind, ShownId};

use crate::intervals::Interval;
use crate::roles::{self, Role};
use crate::view::{Operation, TraceView, Worker};

/// One rank's part in a collective.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub id: ShownId,
    /// The number of the annotated step that launched it.
    pub step: Option<i64>,
    pub interval: Interval,
}

/// A rank's collectives of one name and process group, in order of time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Series {
    pub name: String,
    pub group: Option<String>,
    pub calls: Vec<Call>,
}

/// A worker's collectives, on its devices and on the host.
pub(crate) fn operations(view: &TraceView, worker: &Worker) -> Vec<Operation> {
    let on_device = worker.device_work.iter().copied();
    let on_device = on_device.filter(|work| view.kind(work.slice) == Kind::Collective);
    let on_host = view.threads(worker).flat_map(|track| view.slices_on(track));
    let on_host = on_host.filter(|&slice| view.role(slice) == Role::Collective);
    on_device.chain(on_host.map(|slice| Operation { slice, launch: None })).collect()
}

/// A worker's finished collectives of the kinds that all ranks leave together.
pub(crate) fn series(view: &TraceView, worker: &Worker) -> Vec<Series> {
    let mut operations = operations(view, worker);
    // Arguments are fastest to read in the order of the events.
    operations.sort_by_key(|operation| view.event(operation.slice));
    let (mut args, mut synchronises) = (view.trace.args.reader(), HashMap::default());
    let mut by_name_and_group = BTreeMap::<_, Vec<Call>>::new();
    for operation in operations {
        let (slice, name) = (operation.slice, view.name(operation.slice));
        if !*synchronises.entry(name).or_insert_with(|| roles::synchronises_ranks(name))
            || view.is_unfinished(slice)
        {
            continue;
        }
        let requested = view.start(operation.requester());
        let begun = worker.steps.partition_point(|step| view.start(step.slice) <= requested);
        let step = worker.steps[..begun].last().map(|step| step.number);
        let group = args.member(view.event(slice), "Process Group Name");
        let call = Call { id: view.shown_id(slice), step, interval: view.interval(slice) };
        by_name_and_group.entry((name, group)).or_default().push(call);
    }
    let series = by_name_and_group.into_iter().map(|((name, group), mut calls)| {
        calls.sort_by_key(|call| call.interval.start);
        Series { name: name.into(), group, calls }
    });
    series.collect()
}

/// One collective, as two or more ranks saw it.
pub(crate) struct Collective<'a> {
    pub name: &'a str,
    pub participants: Vec<Participant<'a>>,
}

pub(crate) struct Participant<'a> {
    /// The rank's index in the list that was matched.
    pub index: usize,
    pub call: &'a Call,
}

/// Matches the calls of several ranks.
///
/// No clock is trusted. Calls are paired by their order within a step, and only in steps in which
/// all ranks have equally many.
pub(crate) fn match_across_ranks<'a>(ranks: &[&'a [Series]]) -> Vec<Collective<'a>> {
    struct CallsInStep<'a> {
        index: usize,
        calls: &'a [Call],
    }
    let mut by_step = BTreeMap::<_, Vec<CallsInStep>>::new();
    for (index, all_series) in ranks.iter().enumerate() {
        for series in *all_series {
            for calls in series.calls.chunk_by(|a, b| a.step == b.step) {
                let key = (series.name.as_str(), &series.group, calls[0].step);
                by_step.entry(key).or_default().push(CallsInStep { index, calls });
            }
        }
    }
    let mut collectives = Vec::new();
    for ((name, ..), ranks) in by_step {
        let count = ranks[0].calls.len();
        let agree =
            |pair: &[CallsInStep]| pair[0].index != pair[1].index && pair[1].calls.len() == count;
        if ranks.len() > 1 && ranks.windows(2).all(agree) {
            collectives.extend((0..count).map(|nth| {
                let participants = ranks
                    .iter()
                    .map(|rank| Participant { index: rank.index, call: &rank.calls[nth] });
                Collective { name, participants: participants.collect() }
            }));
        }
    }
    collectives
}

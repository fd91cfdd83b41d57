//! Prices each cause by a replay, and says where it lies.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;
use tracewell_model::{Kind, NONE, merged};

use super::Study;
use super::graph::Work;
use super::host::Segment;
use crate::explain::Cause;
use crate::explain::summary::Observation;
use crate::figures::{median, share};
use crate::reading::{covered, length, overlap};
use crate::roles::{Role, Shape};
use crate::steps::Origin;
use crate::text::{percent, quoted, span};

const CURABLE: [Cause; 7] = [
    Cause::Communication,
    Cause::LaunchBound,
    Cause::InputWait,
    Cause::HostSync,
    Cause::Transfer,
    Cause::Allocation,
    Cause::Recompilation,
];
const MOST_EVIDENCE: usize = 10;
/// Taking over a batch that workers have ready can take this long, so less is seldom worth curing.
const HAND_OVER_NS: i64 = 2_000_000;
/// Honest work is described from this share of the time on.
const WORTH_DESCRIBING: f64 = 0.25;

/// A slice, or `NONE`, and some of its time.
type Piece = (u32, Range<i64>);

/// The pieces of one cause, and the name under which most of their time falls.
struct Tally {
    /// How many slices bear that name.
    count: usize,
    /// The time under that name. Pieces that run at once count once.
    top_ns: i64,
    /// Its longest pieces, longest first. Never empty.
    longest: Vec<Piece>,
}

pub(super) fn of(study: &Study) -> Vec<Observation> {
    let whole = study.graph.replay(&study.steps, &[]);
    let honest = [Cause::DeviceCompute, Cause::HostCompute];
    let honest = honest.into_par_iter().filter(|_| !study.worker.launched.is_empty());
    let priced = CURABLE.par_iter().filter_map(|&cause| priced(study, cause, whole));
    priced.chain(honest.filter_map(|cause| described(study, cause))).collect()
}

fn time_of(pieces: &[Piece], window: &Range<i64>) -> i64 {
    covered(pieces.iter().map(|(_, times)| times.clone()), window)
}

fn tally(study: &Study, pieces: Vec<Piece>) -> Option<Tally> {
    let reading = study.reading;
    let label = |slice: u32| match slice {
        NONE => NONE,
        _ if reading.kind(slice) == Kind::Step => NONE,
        _ => reading.label(reading.operator(slice)),
    };
    let mut by_label: HashMap<u32, Vec<Piece>> = HashMap::default();
    pieces.into_iter().for_each(|piece| by_label.entry(label(piece.0)).or_default().push(piece));
    let times = by_label.iter().map(|(&label, pieces)| (time_of(pieces, &(0..i64::MAX)), label));
    let (top_ns, top) = times.max()?;
    let mut longest = by_label.remove(&top)?;
    let whole = |slice: u32| if slice == NONE { NONE } else { reading.operator(slice) };
    longest.sort_by_cached_key(|(slice, times)| (whole(*slice), Reverse(length(times))));
    longest.dedup_by_key(|it| if it.0 == NONE { (NONE, it.1.start) } else { (whole(it.0), 0) });
    let count = longest.len();
    longest.sort_by_key(|(_, times)| Reverse(length(times)));
    longest.truncate(MOST_EVIDENCE);
    Some(Tally { count, top_ns, longest })
}

impl Study<'_> {
    fn steady_work(&self, cause: Cause) -> impl Iterator<Item = &Work> {
        let window = self.steps.host_window();
        let is_steady = move |it: &&Work| window.contains(&it.launch.unwrap_or(it.times.start));
        self.graph.work.iter().filter(move |it| it.cause == cause).filter(is_steady)
    }

    /// The ids of some pieces. Time outside any slice is shown by the work that ends it.
    fn evidence(&self, pieces: &[Piece]) -> Vec<u32> {
        let work = &self.graph.work;
        let show = |(slice, times): &Piece| match *slice {
            NONE => Some(work.get(work.partition_point(|it| it.times.start < times.end))?.slice),
            slice => Some(slice),
        };
        pieces.iter().filter_map(show).map(|it| self.reading.id(it)).collect()
    }

    fn each_step(&self) -> &'static str {
        if self.steps.origin == Origin::None { "" } else { " a step" }
    }

    fn how_often(&self, count: usize) -> String {
        let steps = self.steps.steady().len();
        match (count + steps / 2) / steps {
            _ if count < steps => format!("in {count} of {steps} steps"),
            1 => format!("once{}", self.each_step()),
            times => format!("{times} times{}", self.each_step()),
        }
    }
}

/// The share of the time in which a collective runs, no kernel does, and the host shows no activity.
pub(super) fn exposed(study: &Study) -> f64 {
    let (window, graph) = (study.steps.window(), &study.graph);
    let is_active = |it: &&Segment| match it.cause {
        Cause::Communication | Cause::HostSync => false,
        Cause::HostCompute => it.slice != NONE && study.reading.shape(it.slice) == Shape::Operator,
        _ => true,
    };
    let work =
        |cause| graph.work.iter().filter(move |it| it.cause == cause).map(|it| it.times.clone());
    let active = merged(
        graph
            .host
            .iter()
            .filter(is_active)
            .map(|it| it.times.clone())
            .chain(work(Cause::DeviceCompute))
            .collect(),
    );
    let either = merged(active.iter().cloned().chain(work(Cause::Communication)).collect());
    let total = |times: &[Range<i64>]| times.iter().map(|it| overlap(it, &window)).sum::<i64>();
    share(total(&either) - total(&active), length(&window))
}

fn saved(study: &Study, cause: Cause, whole: i64) -> i64 {
    let replay = |cured: &[Cause]| study.graph.replay(&study.steps, cured);
    let alone = whole - replay(&[cause]);
    if cause != Cause::LaunchBound {
        return alone;
    }
    // Whatever empties the device's queue makes launches look slow: they get what that leaves.
    alone.min(replay(&CURABLE[2..]) - replay(&CURABLE[1..]))
}

fn priced(study: &Study, cause: Cause, whole: i64) -> Option<Observation> {
    let window = study.steps.host_window();
    let on_host = (study.graph.host.iter())
        .filter(|it| it.cause == cause && overlap(&it.times, &window) > 0)
        .filter(|it| cause != Cause::LaunchBound || it.is_wasteful);
    let mut pieces: Vec<Piece> = Vec::new();
    if matches!(cause, Cause::Transfer | Cause::Communication) {
        pieces.extend(study.steady_work(cause).map(|it| (it.slice, it.times.clone())));
    }
    let is_on_device = !pieces.is_empty();
    if !is_on_device {
        pieces.extend(on_host.clone().map(|it| (it.slice, it.times.clone())));
    }
    let all_ns =
        time_of(&pieces, &if is_on_device { study.steps.window() } else { window.clone() });
    // The place is that of the calls themselves, and not of the time between them.
    let is_call = |slice: u32| slice != NONE && study.reading.role(slice) != Role::None;
    if matches!(cause, Cause::HostSync | Cause::Allocation) && pieces.iter().any(|it| is_call(it.0))
    {
        pieces.retain(|it| is_call(it.0) || length(&it.1) > all_ns / 100);
    }
    let tally = tally(study, pieces)?;
    let saving = share(saved(study, cause, whole), whole).clamp(0.0, 1.0);
    // Without launches, nothing ties the host to the device, and a replay shows nothing.
    let is_untied =
        || study.worker.launched.iter().all(|it| it.1 == NONE) && !study.worker.launched.is_empty();
    let saving = if cause == Cause::Communication && is_untied() {
        saving.max(exposed(study))
    } else {
        saving
    };
    let (slice, times) = &tally.longest[0];
    let (ns, each) = (study.per_step(all_ns), study.each_step());
    let (time, often) = (study.describe_time(all_ns), study.how_often(tally.count));
    let mut place = study.places.describe(*slice, times);
    if is_on_device {
        let call =
            study.steady_work(cause).find(|it| it.slice == *slice).map_or(NONE, |it| it.call);
        let from = (call != NONE).then(|| study.places.describe(call, &study.reading.times(call)));
        place.extend(from.map(|from| format!(", from {from}")));
    }
    let title = match cause {
        Cause::InputWait if ns < HAND_OVER_NS && saving < 0.25 => return None,
        Cause::InputWait if tally.top_ns < all_ns - all_ns / 10 => {
            let part = percent(share(tally.top_ns, all_ns));
            format!("Getting input takes {time}, {part} of that in {place}")
        }
        Cause::InputWait => format!("Getting input takes {time}, in {place}"),
        Cause::HostSync => format!("The host stops to wait for the device {often}, in {place}"),
        Cause::LaunchBound => {
            let lengths = || study.steady_work(Cause::DeviceCompute).map(|it| length(&it.times));
            let typical = span(median(lengths()));
            let launches = match study.per_step(lengths().count() as i64) {
                1 => format!("one launch{each} typically runs for {typical}"),
                count => format!("{count} launches{each} typically run for {typical} each"),
            };
            format!("The host cannot launch fast enough: {launches}, and most time goes to {place}")
        }
        Cause::Transfer if (saving * whole as f64) > 2.0 * all_ns as f64 => {
            format!("Blocking copies make the host wait for the device {often}: {place}")
        }
        Cause::Transfer => format!("Copies between host and device take {time}: {place}"),
        Cause::Allocation => {
            let calls = on_host.filter(|it| it.role == Role::Allocate).count();
            format!(
                "The driver allocates or frees memory {}, for {time}: {place}",
                study.how_often(calls)
            )
        }
        // Without steps, only compiling the same thing again tells it from warm-up.
        Cause::Recompilation if study.steps.origin == Origin::None && tally.count < 3 => {
            return None;
        }
        Cause::Recompilation => {
            format!("Code is compiled again {often}, for {time}: {place}")
        }
        _ => {
            format!("Communication is not hidden behind other work; it takes {time}: {place}")
        }
    };
    Some(Observation { cause, title, saving, evidence: study.evidence(&tally.longest) })
}

/// Kernels, or the host's other work as far as the device has nothing to do meanwhile.
fn described(study: &Study, cause: Cause) -> Option<Observation> {
    let (window, graph) = (study.steps.window(), &study.graph);
    let clip = |times: &Range<i64>| times.start.max(window.start)..times.end.min(window.end);
    let mut pieces: Vec<Piece> = Vec::new();
    if cause == Cause::DeviceCompute {
        let kernels = graph.work.iter().filter(|it| study.reading.kind(it.slice) == Kind::Kernel);
        pieces.extend(kernels.map(|it| (it.slice, clip(&it.times))));
    } else {
        let busy = merged(graph.work.iter().map(|it| it.times.clone()).collect());
        let is_start_up =
            |it: Cause| it == Cause::Recompilation && study.steps.origin == Origin::None;
        for segment in graph.host.iter().filter(|it| it.cause == cause || is_start_up(it.cause)) {
            let Range { mut start, end } = clip(&segment.times);
            let later = &busy[busy.partition_point(|it| it.end <= start)..];
            for work in later.iter().take_while(|it| it.start < end) {
                pieces.push((segment.slice, start..work.start));
                start = work.end;
            }
            pieces.push((segment.slice, start..end));
        }
    }
    pieces.retain(|it| !it.1.is_empty());
    let part = share(time_of(&pieces, &window), length(&window));
    let tally = tally(study, pieces)?;
    let (slice, times) = &tally.longest[0];
    let [all, top] = [part, share(tally.top_ns, length(&window))].map(percent);
    let title = match cause {
        Cause::DeviceCompute => {
            let kernel = quoted(study.reading.trace.name(*slice));
            format!("Kernels take {all} of the time, and {kernel} alone takes {top}")
        }
        _ => {
            let place = study.places.describe(*slice, times);
            format!("Other work on the host takes {all} of the time, with {top} in {place}")
        }
    };
    let evidence = study.evidence(&tally.longest);
    (part >= WORTH_DESCRIBING).then_some(Observation { cause, title, saving: 0.0, evidence })
}

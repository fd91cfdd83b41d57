//! Where a rank spends its time when it does not wait, to be compared with the other ranks.

use std::ops::Range;

use foldhash::HashMap;
use tracewell_model::{Kind, NONE};

use super::Study;
use crate::explain::Cause;
use crate::explain::summary::Activity;
use crate::reading::{length, overlap};
use crate::roles::{self, Shape};
use crate::text::quoted;

const MOST: usize = 100;

/// Adds up stretches that come in order of their starts. Those that run at once, or within one
/// another, count once.
#[derive(Default)]
struct Elapsed {
    ns: i64,
    reached: i64,
}

impl Elapsed {
    fn add(&mut self, times: &Range<i64>) {
        self.ns += length(&(times.start.max(self.reached)..times.end));
        self.reached = self.reached.max(times.end);
    }
}

pub(super) fn of(study: &Study) -> Vec<Activity> {
    let (reading, trace, window) = (study.reading, study.reading.trace, study.steps.host_window());
    let clip = |times: &Range<i64>| times.start.max(window.start)..times.end.min(window.end);
    // By label: the time, and the longest piece of it.
    let (mut slices, mut frames) =
        (HashMap::<u32, (Elapsed, (i64, u32))>::default(), HashMap::default());
    let mut add = |slice: u32, times: &Range<i64>| {
        let (elapsed, longest) = slices.entry(reading.label(slice)).or_default();
        elapsed.add(times);
        *longest = (length(times), slice).max(*longest);
    };
    let busy =
        study.graph.host.iter().filter(|it| it.awaits == NONE && it.cause != Cause::Communication);
    let mut unnamed = 0;
    for segment in busy.filter(|it| overlap(&it.times, &window) > 0) {
        let times = clip(&segment.times);
        let ns = length(&times);
        let stack =
            reading.stack(segment.slice).take(64).filter(|&it| reading.kind(it) != Kind::Step);
        let stack = stack
            .chain(study.places.loose_around(&segment.times).filter(|&it| it != segment.slice));
        if stack.inspect(|&slice| add(slice, &times)).count() == 0 {
            unnamed += ns;
        }
        let samples = study.places.samples_in(&segment.times);
        for at in samples.clone() {
            for (frame, height) in trace.stack(trace.samples.frame[at]).zip(0..64) {
                let it = trace.frames[frame as usize];
                let entry = frames.entry((it.name, it.file)).or_insert((0, 64 - height, None));
                // A function that recurses counts once in a sample.
                if entry.2.replace(at) != Some(at) {
                    entry.0 += ns / samples.len() as i64;
                }
            }
        }
    }
    let work = study.graph.work.iter().filter(|it| it.cause != Cause::Communication);
    let mut on_device = Elapsed::default();
    for work in work.filter(|it| window.contains(&it.times.start)) {
        on_device.add(&clip(&work.times));
        add(work.slice, &clip(&work.times));
    }
    let of_slices = slices.into_values().map(|(Elapsed { ns, .. }, (_, slice))| Activity {
        name: quoted(trace.name(slice)),
        ns,
        telling: (
            reading.shape(slice) == Shape::Annotation,
            1 + trace.slices.depth[slice as usize],
        ),
        slice: Some(reading.id(slice)),
    });
    let of_frames = frames.into_iter().map(|((name, file), (ns, depth, _))| {
        let file = trace.names.strings.get(file);
        let telling = (file.ends_with(".py") && !roles::is_library(file), depth);
        Activity { name: quoted(trace.names.strings.get(name)), ns, telling, slice: None }
    });
    let others =
        [("its device's work", on_device.ns), ("code that the trace does not show", unnamed)];
    let others = others.map(|(name, ns)| Activity {
        name: name.into(),
        ns,
        telling: (false, 0),
        slice: None,
    });
    let mut all: Vec<Activity> = of_slices.chain(of_frames).chain(others).collect();
    all.sort_by(|a, b| (b.ns, &a.name, a.slice).cmp(&(a.ns, &b.name, b.slice)));
    all.truncate(MOST);
    all
}

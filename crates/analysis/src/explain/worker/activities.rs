//! Where a rank spends its time when it does not wait, to be compared with the other ranks.

use foldhash::HashMap;
use tracewell_model::{Kind, NONE};

use super::Study;
use crate::explain::Cause;
use crate::explain::summary::Activity;
use crate::reading::{length, overlap};
use crate::roles::{self, Shape};
use crate::text::quoted;

const MOST: usize = 100;

pub(super) fn of(study: &Study) -> Vec<Activity> {
    let (reading, trace, window) = (study.reading, study.reading.trace, study.steps.host_window());
    // By label or by function: the time, and the longest piece of it.
    let (mut slices, mut frames) =
        (HashMap::<u32, (i64, (i64, u32))>::default(), HashMap::default());
    let mut add = |slice: u32, ns: i64| {
        let (sum, longest) = slices.entry(reading.label(slice)).or_default();
        (*sum, *longest) = (sum.saturating_add(ns), (ns, slice).max(*longest));
    };
    let busy =
        study.graph.host.iter().filter(|it| it.awaits == NONE && it.cause != Cause::Communication);
    let mut unnamed = 0;
    for segment in busy.filter(|it| overlap(&it.times, &window) > 0) {
        let ns = length(&segment.times);
        let stack =
            reading.stack(segment.slice).take(64).filter(|&it| reading.kind(it) != Kind::Step);
        let stack = stack
            .chain(study.places.loose_around(&segment.times).filter(|&it| it != segment.slice));
        if stack.inspect(|&slice| add(slice, ns)).count() == 0 {
            unnamed += ns;
        }
        let samples = study.places.samples_in(&segment.times);
        for at in samples.clone() {
            for (frame, height) in trace.stack(trace.samples.frame[at]).zip(0..64) {
                let it = trace.frames[frame as usize];
                let entry = frames.entry((it.name, it.file)).or_insert((0, 64 - height));
                entry.0 += ns / samples.len() as i64;
            }
        }
    }
    let work = study.graph.work.iter().filter(|it| it.cause != Cause::Communication);
    let mut on_device = 0i64;
    for work in work.filter(|it| window.contains(&it.times.start)) {
        on_device = on_device.saturating_add(length(&work.times));
        add(work.slice, length(&work.times));
    }
    let of_slices = slices.into_values().map(|(ns, (_, slice))| Activity {
        name: quoted(trace.name(slice)),
        ns,
        telling: (
            reading.shape(slice) == Shape::Annotation,
            1 + trace.slices.depth[slice as usize],
        ),
        slice: Some(reading.id(slice)),
    });
    let of_frames = frames.into_iter().map(|((name, file), (ns, depth))| {
        let file = trace.names.strings.get(file);
        let telling = (file.ends_with(".py") && !roles::is_library(file), depth);
        Activity { name: quoted(trace.names.strings.get(name)), ns, telling, slice: None }
    });
    let others = [("its device's work", on_device), ("code that the trace does not show", unnamed)];
    let others = others.map(|(name, ns)| Activity {
        name: name.into(),
        ns,
        telling: (false, 0),
        slice: None,
    });
    let mut all: Vec<Activity> = of_slices.chain(of_frames).chain(others).collect();
    all.sort_by(|a, b| (b.ns, &a.name, a.slice).cmp(&(a.ns, &b.name, b.slice)));
    all.truncate(MOST);
    all.iter_mut().for_each(|it| it.ns = study.per_step(it.ns));
    all
}

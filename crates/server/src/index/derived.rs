//! Tracks that the trace does not hold: a process's steps, and how busy a device is.

use std::collections::BTreeMap;

use tracewell_model::{Kind, Trace};

use super::layer::{Columns, Span};

pub struct Derived {
    /// A track of the same process, and so on the same clock.
    pub beside: u32,
    pub shows: Shows,
}

pub enum Shows {
    /// With their numbers.
    Steps(Box<Columns>, Vec<i64>),
    /// With the device's number.
    Utilisation(Busy, Option<i64>),
}

/// The times in which a device runs anything: disjoint and ascending.
#[derive(Default)]
pub struct Busy {
    pub start: Vec<i64>,
    pub end: Vec<i64>,
    /// The lengths of all earlier ones, added up.
    earlier: Vec<i64>,
}

impl Busy {
    fn new(mut work: Vec<(i64, i64)>) -> Self {
        work.sort();
        let (mut busy, mut sum) = (Self::default(), 0);
        for (start, end) in work {
            match busy.end.last_mut().filter(|reached| start <= **reached) {
                Some(reached) => {
                    sum += (end - *reached).max(0);
                    *reached = end.max(*reached);
                }
                None => {
                    busy.start.push(start);
                    busy.end.push(end);
                    busy.earlier.push(sum);
                    sum += end - start;
                }
            }
        }
        busy
    }

    /// How long the device was busy before `time`.
    pub fn until(&self, time: i128) -> i128 {
        let last = self.start.partition_point(|&start| i128::from(start) < time).checked_sub(1);
        last.map_or(0, |at| {
            i128::from(self.earlier[at]) + time.min(self.end[at].into())
                - i128::from(self.start[at])
        })
    }
}

pub fn tracks(trace: &Trace) -> Vec<Derived> {
    let (slices, steps) = (&trace.slices, trace.steps());
    let track_of = |slice: u32| slices.track[slice as usize];
    let process_of = |slice: u32| trace.tracks[track_of(slice) as usize].process;
    let rows = steps.chunk_by(|a, b| process_of(a.slice) == process_of(b.slice)).map(|steps| {
        let spans = steps.iter().map(|step| {
            let (ts, dur) = (slices.ts[step.slice as usize], slices.dur[step.slice as usize]);
            Span { ts, dur, self_dur: dur, name: trace.label(step.slice).name, id: step.slice }
        });
        let beside = track_of(steps[0].slice);
        let columns = Box::new(Columns::new([(beside, 0, spans.collect())]));
        Derived { beside, shows: Shows::Steps(columns, steps.iter().map(|it| it.number).collect()) }
    });
    rows.chain(devices(trace)).collect()
}

fn devices(trace: &Trace) -> impl Iterator<Item = Derived> {
    let (slices, mut devices) = (&trace.slices, BTreeMap::new());
    let kinds: Vec<Kind> = trace.names.labels().iter().map(|label| label.kind).collect();
    let has_work = kinds.iter().any(|kind| kind.is_device_work());
    for (track, id) in trace.tracks.iter().zip(0..).filter(|_| has_work) {
        // Copies and collectives on a host's threads make no device.
        let is_work = |&at: &usize| match kinds[slices.label[at] as usize] {
            Kind::Kernel => true,
            kind => kind.is_device_work() && track.device.is_some(),
        };
        let mut work = trace.slices_on(track).filter(is_work).peekable();
        if work.peek().is_some() {
            let (_, all) = devices.entry((track.process, track.device)).or_insert((id, Vec::new()));
            all.extend(work.map(|at| (slices.ts[at], slices.ts[at] + slices.dur[at])));
        }
    }
    devices.into_iter().map(|((_, device), (beside, work))| Derived {
        beside,
        shows: Shows::Utilisation(Busy::new(work), device),
    })
}

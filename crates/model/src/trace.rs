//! The finished trace: columns in Arrow's layout, and small tables that describe them.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, ScalarBuffer};
use serde::{Deserialize, Serialize};

use crate::args::Args;
use crate::{
    Clipped, Ending, FlowKind, Label, NO_TIME, Names, Problem, Selection, Severity, TrackKind, Unit,
};

/// An immutable snapshot of one or more sources. Its tables refer to one another by index.
#[derive(Debug)]
pub struct Trace {
    /// The files, by rank and then in the order given.
    pub sources: Vec<Source>,
    /// In display order.
    pub processes: Vec<Process>,
    /// In display order; a process's tracks are adjacent.
    pub tracks: Vec<Track>,
    /// Ordered by track, lane and depth.
    pub rows: Vec<Row>,
    /// Ordered by row and time, so a parent precedes its children.
    pub slices: Slices,
    /// Ordered by track and time.
    pub counters: Counters,
    /// Ordered by track and time.
    pub samples: Samples,
    /// The call tree that samples point into.
    pub frames: Vec<Frame>,
    /// Ordered by `slice_out`, then `slice_in`.
    pub flows: Flows,
    /// Texts and labels.
    pub names: Names,
    /// Arguments by [`Slices::event`].
    pub args: Args,
    /// What was noticed, repaired or lost.
    pub problems: Vec<Problem>,
    /// From the first event to the last on the corrected clock, ignoring outliers.
    pub span: Option<TimeSpan>,
    /// The same with the outliers.
    pub extent: Option<TimeSpan>,
    /// In a selection, the ids that users see. Otherwise those are the indexes.
    pub ids: Option<Ids>,
    /// The slices that reach out of a selection, in order.
    pub clipped: Vec<Clipped>,
    /// What was asked for when it was narrowed.
    pub selection: Selection,
}

impl Trace {
    /// Whether nothing was lost and no source ends early.
    pub fn is_complete(&self) -> bool {
        self.problems.iter().all(|problem| problem.severity != Severity::Loss)
    }

    /// How processes ended, by source.
    pub fn endings(&self) -> impl Iterator<Item = &Ending> {
        self.sources.iter().flat_map(|source| &source.endings)
    }

    /// A slice's name, category and kind.
    pub fn label(&self, slice: u32) -> Label {
        self.names.label(self.slices.label[slice as usize])
    }

    /// A slice's name.
    pub fn name(&self, slice: u32) -> &str {
        self.names.name(self.slices.label[slice as usize])
    }

    /// The index in [`Self::rows`] of the row that holds a slice.
    pub fn row_of(&self, slice: u32) -> usize {
        self.rows.partition_point(|row| row.slices.end <= slice)
    }

    /// The process of the track with this index.
    pub fn process_of(&self, track: u32) -> &Process {
        &self.processes[self.tracks[track as usize].process as usize]
    }

    /// Whether a track holds samples that have times.
    pub fn is_timed(&self, track: &Track) -> bool {
        track.kind == TrackKind::Samples && self.samples.ts[track.content.start] != NO_TIME
    }

    /// The id that users know a slice by.
    pub fn shown_id(&self, slice: u32) -> u32 {
        self.ids.as_ref().map_or(slice, |ids| ids.slices[slice as usize])
    }

    /// The slice that users know by `id`, if it is here.
    pub fn slice_of(&self, id: u32) -> Option<u32> {
        match &self.ids {
            Some(ids) => ids.slices.binary_search(&id).ok().map(|at| at as u32),
            None => ((id as usize) < self.slices.ts.len()).then_some(id),
        }
    }

    /// Moves each source's clock by what `by` gives for its index. The spans stay as they are.
    pub fn shift_sources(&mut self, by: impl Fn(u32) -> Option<i64>) {
        for process in &mut self.processes {
            let by = by(process.source).unwrap_or(0);
            process.clock_offset_ns = process.clock_offset_ns.saturating_add(by);
        }
    }

    /// The indexes of a track's slices.
    pub fn slices_on(&self, track: &Track) -> Range<usize> {
        match track.kind {
            TrackKind::Thread | TrackKind::Async => {
                let rows = &self.rows[track.content.clone()];
                rows[0].ids().start..rows[rows.len() - 1].ids().end
            }
            TrackKind::Samples | TrackKind::Counter => 0..0,
        }
    }

    /// The slices that enclose a slice, innermost first.
    pub fn ancestors(&self, slice: u32) -> impl Iterator<Item = u32> {
        let parent =
            |&slice: &u32| Some(self.slices.parent[slice as usize]).filter(|&at| at != crate::NONE);
        std::iter::successors(parent(&slice), parent)
    }

    /// The frames of a stack, from its leaf to its root.
    pub fn stack(&self, leaf: u32) -> impl Iterator<Item = u32> {
        let present = |frame: u32| (frame != crate::NONE).then_some(frame);
        std::iter::successors(present(leaf), move |&frame| {
            present(self.frames[frame as usize].parent)
        })
    }
}

/// For each row of a selection's tables, the id that it has in the whole trace. All ascend.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    /// Of [`Trace::slices`].
    pub slices: Vec<u32>,
    /// Of [`Trace::tracks`].
    pub tracks: Vec<u32>,
    /// Of [`Trace::processes`].
    pub processes: Vec<u32>,
    /// Of [`Trace::frames`].
    pub frames: Vec<u32>,
}

/// The times from `start` to `end`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeSpan {
    /// Nanoseconds.
    pub start: i64,
    /// Nanoseconds.
    pub end: i64,
}

impl TimeSpan {
    /// The least span that holds both.
    pub fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The same, so much later.
    pub fn shifted(self, by: i64) -> Self {
        Self { start: self.start.saturating_add(by), end: self.end.saturating_add(by) }
    }
}

/// A file that was read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    /// As the user named it.
    pub path: String,
    /// The reader's name for the format.
    pub format: String,
    /// Its place in a distributed job, if all its processes share one.
    pub rank: Option<i32>,
    /// The stored trace that it was read from, if not from the file itself.
    #[serde(skip)]
    pub stored_in: Option<String>,
    /// How its processes ended, where it says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub endings: Vec<Ending>,
    /// The format that it first had, if tracewell converted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub converted_from: Option<String>,
    /// Which part of it is here, if a selection was applied now or before it was converted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<String>,
}

impl Source {
    /// The format that its producer wrote.
    pub fn original_format(&self) -> &str {
        self.converted_from.as_deref().unwrap_or(&self.format)
    }
}

/// One of several values that each sample of a track has, such as a pprof file's `inuse_space`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measure {
    /// As the file wrote it.
    pub name: String,
    /// What the weights are in.
    pub unit: Unit,
    /// One for each of the track's samples, which have no times.
    pub weights: Vec<i64>,
}

/// A process, or a device that the file shows as one.
#[derive(Clone, Debug)]
pub struct Process {
    /// An index into [`Trace::sources`].
    pub source: u32,
    /// As the file wrote it.
    pub pid: Option<String>,
    /// As the file wrote it.
    pub name: Option<String>,
    /// What tells it from others of the same name.
    pub labels: Option<String>,
    /// The machine that it ran on.
    pub host: Option<String>,
    /// Its place in a distributed job.
    pub rank: Option<i32>,
    /// Added to its times to put them on the common timeline.
    pub clock_offset_ns: i64,
}

/// A thread, a stream, a counter or a group of asynchronous operations.
#[derive(Clone, Debug)]
pub struct Track {
    /// An index into [`Trace::processes`].
    pub process: u32,
    /// What it holds.
    pub kind: TrackKind,
    /// As the file wrote it.
    pub tid: Option<String>,
    /// As the file wrote it.
    pub name: Option<String>,
    /// The device whose work it shows.
    pub device: Option<i64>,
    /// The queue on that device.
    pub stream: Option<i64>,
    /// What its samples measure, such as `cycles`, where the file says.
    pub measure: Option<String>,
    /// All the values of its samples, if they have several. `measure` names the one in use.
    pub measures: Vec<Measure>,
    /// Its part of [`Trace::rows`], [`Trace::counters`] or [`Trace::samples`], as `kind` says. Never empty.
    pub content: Range<usize>,
}

/// The slices at one depth of one lane of a track. They never overlap.
#[derive(Clone, Debug)]
pub struct Row {
    /// An index into [`Trace::tracks`].
    pub track: u32,
    /// 0, or more for slices that overlap others without nesting in them.
    pub lane: u32,
    /// How many slices enclose these.
    pub depth: u32,
    /// Their ids.
    pub slices: Range<u32>,
}

impl Row {
    /// Its slices' ids, as indexes into the columns.
    pub fn ids(&self) -> Range<usize> {
        self.slices.start as usize..self.slices.end as usize
    }
}

/// The columns of the slices: 44 bytes and a bit each.
#[derive(Clone, Debug)]
pub struct Slices {
    /// Start.
    pub ts: ScalarBuffer<i64>,
    /// Length.
    pub dur: ScalarBuffer<i64>,
    /// Length less that of the children.
    pub self_dur: ScalarBuffer<i64>,
    /// An id in [`Trace::names`].
    pub label: ScalarBuffer<u32>,
    /// An index into [`Trace::tracks`].
    pub track: ScalarBuffer<u32>,
    /// How many slices enclose it.
    pub depth: ScalarBuffer<u32>,
    /// The innermost of those, or [`NONE`](crate::NONE).
    pub parent: ScalarBuffer<u32>,
    /// Its event number: the order in which it was written, and the key to its arguments.
    pub event: ScalarBuffer<u32>,
    /// Whether its end was never seen.
    pub unfinished: BooleanBuffer,
}

/// The columns of the counter values. A counter's name is its track's.
#[derive(Clone, Debug)]
pub struct Counters {
    /// When the value took force.
    pub ts: ScalarBuffer<i64>,
    /// An index into [`Trace::tracks`].
    pub track: ScalarBuffer<u32>,
    /// As the file gave it, which may be NaN or infinite.
    pub value: ScalarBuffer<f64>,
}

/// The columns of the stack samples. Those of one track share a unit, and all or none have a time.
#[derive(Clone, Debug)]
pub struct Samples {
    /// When it was taken, or [`NO_TIME`].
    pub ts: ScalarBuffer<i64>,
    /// An index into [`Trace::tracks`].
    pub track: ScalarBuffer<u32>,
    /// The leaf in [`Trace::frames`], or [`NONE`](crate::NONE) for an empty stack.
    pub frame: ScalarBuffer<u32>,
    /// How much it stands for.
    pub weight: ScalarBuffer<i64>,
    /// What `weight` measures.
    pub unit: Vec<Unit>,
}

/// A node of the call tree.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// The caller, or [`NONE`](crate::NONE).
    pub parent: u32,
    /// An id in [`Strings`](crate::Strings).
    pub name: u32,
    /// An id in [`Strings`](crate::Strings); the empty text where unknown.
    pub file: u32,
    /// Counted from 1.
    pub line: Option<i32>,
}

/// The columns of the links between slices.
#[derive(Clone, Debug)]
pub struct Flows {
    /// Where it starts.
    pub slice_out: ScalarBuffer<u32>,
    /// Where it leads.
    pub slice_in: ScalarBuffer<u32>,
    /// What it means.
    pub kind: Vec<FlowKind>,
}

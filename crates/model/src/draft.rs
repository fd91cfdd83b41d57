//! One source as its reader leaves it: events in any order, not yet paired or nested.
//!
//! Every begin, end and whole slice has an *event number*, counted from 0 in file order. It breaks
//! ties between equal times, finds the event's arguments, and names a slice before it has an id.
//! Times lie within [`MAX_TIME`](crate::MAX_TIME) of zero and do not include [`Draft::base_ns`].

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::args::Args;
use crate::{
    Clipped, Ending, FlowKind, Frame, Ids, Measure, Names, Problems, Process, Source, TimeSpan,
    Track, TrackKind, Unit,
};

/// One source, ready for [`Trace::build`](crate::Trace::build).
#[derive(Debug, Default)]
pub struct Draft {
    /// The file, as the user named it.
    pub path: String,
    /// The reader's name for the format.
    pub format: &'static str,
    /// Its sources, if it is not just `path`: those of a stored trace, or the logs of several nodes.
    pub origins: Vec<Source>,
    /// The rank of the processes that have none of their own.
    pub rank: Option<i32>,
    /// Likewise their host.
    pub host: Option<String>,
    /// Added to every time.
    pub base_ns: i64,
    /// How many event numbers are in use.
    pub events: u32,
    /// Texts and labels.
    pub names: Names,
    /// Arguments by event number.
    pub args: Args,
    /// Processes; those without events are left out of the trace.
    pub processes: Vec<DraftProcess>,
    /// Tracks; those without events are left out of the trace.
    pub tracks: Vec<DraftTrack>,
    /// Begins, ends and instants that belong to no thread.
    pub async_events: Vec<AsyncEvent>,
    /// Launches and the device work that they started.
    pub correlations: Vec<Correlation>,
    /// Flows whose two ends are known: the event numbers of slices.
    pub links: Vec<(u32, u32, FlowKind)>,
    /// The event numbers of slices that have a length and yet are unfinished.
    pub unfinished: Vec<u32>,
    /// By event number. On an asynchronous track or in a selection, a slice nests only in those of its family, 0 unless listed.
    pub families: HashMap<u32, u32>,
    /// If the file stores a selection, what that keeps of the whole trace.
    pub selected: Option<Selected>,
    /// If the file stores a selection, the times that count.
    pub window: Window,
    /// The call tree that samples point into. It has no cycle.
    pub frames: Vec<Frame>,
    /// How its processes ended.
    pub endings: Vec<Ending>,
    /// What the reader noticed.
    pub problems: Problems,
}

impl Draft {
    /// A trace has its sources in order of this.
    pub fn least_rank(&self) -> Option<i32> {
        self.processes.iter().filter_map(|process| process.rank).chain(self.rank).min()
    }
}

/// What cannot be worked out again from a selection alone, in the order of the finished trace.
#[derive(Debug, Default)]
pub struct Selected {
    /// The ids. Unless there is one for each row, the rows are numbered anew.
    pub ids: Ids,
    /// Each slice's own time, which leaves out children that were not selected.
    pub self_dur: Vec<i64>,
}

/// The times that count in a stored selection, whose slices are whole and may reach out of it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    /// The selection's span, with the base time and the clock offsets.
    pub span: Option<TimeSpan>,
    /// Here `slice` is an event number, and `ts` counts from the slice's start.
    pub clipped: Vec<Clipped>,
    /// By event number, the self time of each slice that has lost children to the selection.
    #[serde(skip)]
    pub self_dur: Vec<(u32, i64)>,
}

/// A process of a [`Draft`]. Stored traces hold it as JSON.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DraftProcess {
    /// An index into [`Draft::origins`], if there are any.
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
    /// A clock correction that the draft's times include, and the trace's `ts` will not.
    pub clock_offset_ns: i64,
    /// Lower comes first.
    #[serde(skip)]
    pub sort_index: i64,
}

impl From<&Process> for DraftProcess {
    fn from(process: &Process) -> Self {
        let Process { source, pid, name, labels, host, rank, clock_offset_ns } = process.clone();
        Self { source, pid, name, labels, host, rank, clock_offset_ns, sort_index: 0 }
    }
}

/// A track of a [`Draft`]. Stored traces hold it as JSON, without its events.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DraftTrack {
    /// An index into [`Draft::processes`].
    #[serde(rename = "process_id")]
    pub process: u32,
    /// What it holds.
    pub kind: TrackKind,
    /// As the file wrote it.
    pub tid: Option<String>,
    /// As the file wrote it.
    pub name: Option<String>,
    /// Lower comes first.
    #[serde(skip)]
    pub sort_index: i64,
    /// The device whose work it shows.
    pub device: Option<i64>,
    /// The queue on that device.
    pub stream: Option<i64>,
    /// What its samples measure.
    pub measure: Option<String>,
    /// All the values of its samples, if they have several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<Measure>,
    /// Whole slices and begins.
    #[serde(skip)]
    pub spans: Vec<Span>,
    /// If `spans` are already in the order of a finished trace, its rows. That spares nesting them.
    #[serde(skip)]
    pub rows: Vec<RowSize>,
    /// Ends for the begins among `spans`.
    #[serde(skip)]
    pub ends: Vec<End>,
    /// Places where flows touch this track.
    #[serde(skip)]
    pub flow_points: Vec<FlowPoint>,
    /// A counter's times and values.
    #[serde(skip)]
    pub values: Vec<(i64, f64)>,
    /// Stack samples.
    #[serde(skip)]
    pub samples: Vec<Sample>,
}

impl From<&Track> for DraftTrack {
    fn from(track: &Track) -> Self {
        let Track { process, kind, tid, name, device, stream, measure, measures, content: _ } =
            track.clone();
        Self { process, kind, tid, name, device, stream, measure, measures, ..Default::default() }
    }
}

/// One depth of one lane of a track.
#[derive(Clone, Copy, Debug)]
pub struct RowSize {
    /// The lane.
    pub lane: u32,
    /// The depth.
    pub depth: u32,
    /// How many slices it holds.
    pub slices: u32,
}

/// A slice before nesting.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// Its start.
    pub ts: i64,
    /// Its length, [`Self::BEGIN`] or [`Self::ENDLESS`].
    pub dur: i64,
    /// An id in [`Draft::names`].
    pub label: u32,
    /// Its event number.
    pub event: u32,
}

impl Span {
    /// The `dur` of a begin, which an [`End`] may close.
    pub const BEGIN: i64 = -1;
    /// The `dur` of a slice whose end the file does not give.
    pub const ENDLESS: i64 = -2;

    pub(crate) fn end(&self) -> i64 {
        self.ts + self.dur.max(0)
    }
}

/// The end of a slice.
#[derive(Clone, Copy, Debug)]
pub struct End {
    /// Its time.
    pub ts: i64,
    /// An id in [`Draft::names`]; with an empty name it closes the innermost begin.
    pub label: u32,
    /// Its event number.
    pub event: u32,
    /// Its place in the file.
    pub offset: u64,
    /// Whether it has arguments to add to its begin's.
    pub has_args: bool,
}

/// What ties together the events of one asynchronous operation or one flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// The namespace of `id`.
    pub scope: u64,
    /// The file's number for it.
    pub id: u64,
}

/// An event of an asynchronous operation. Those with one key nest in one another and in no others.
#[derive(Clone, Copy, Debug)]
pub struct AsyncEvent {
    /// The operation.
    pub key: Key,
    /// An index into [`Draft::processes`].
    pub process: u32,
    /// What happened.
    pub edge: Edge,
}

/// A slice or a begin, or else an end.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    /// A whole slice or a begin.
    Span(Span),
    /// An end.
    End(End),
}

/// One stop of a flow.
#[derive(Clone, Copy, Debug)]
pub struct FlowPoint {
    /// The flow.
    pub key: Key,
    /// Its time.
    pub ts: i64,
    /// An id in [`Draft::names`], which tells apart flows that share a key.
    pub label: u32,
    /// Its place in the flow.
    pub phase: FlowPhase,
    /// The slice that it touches.
    pub binding: Binding,
    /// What the producer means by it. A `Launch` point is expected to lack a partner at times.
    pub kind: FlowKind,
}

/// A point's place in its flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FlowPhase {
    /// The first.
    Start,
    /// One between.
    Step,
    /// The last.
    End,
}

/// How a flow point finds its slice on its track.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    /// The innermost slice at the point's time.
    Enclosing,
    /// The first slice to start at or after that time.
    Next,
    /// The slice with this event number.
    Event(u32),
}

/// A slice's share in a launch: one of kind `api` leads to all device work with the same `id`.
#[derive(Clone, Copy, Debug)]
pub struct Correlation {
    /// The runtime's number for the launch.
    pub id: u64,
    /// The slice's event number.
    pub event: u32,
}

/// One stack sample.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// Its time, or [`NO_TIME`](crate::NO_TIME).
    pub ts: i64,
    /// An index into [`Draft::frames`], or [`NONE`](crate::NONE) for an empty stack.
    pub frame: u32,
    /// How much it stands for.
    pub weight: i64,
    /// What `weight` measures.
    pub unit: Unit,
}

//! One source as its reader leaves it: events in any order, not yet paired or nested.
//!
//! Every begin, end and whole slice has an *event number*, counted from 0 in file order. It breaks
//! ties between equal times, finds the event's arguments, and names a slice before it has an id.
//! Times lie within [`MAX_TIME`](crate::MAX_TIME) of zero and do not include [`Draft::base_ns`].

use crate::args::Args;
use crate::{FlowKind, Frame, Names, Problems, TrackKind, Unit};

/// One source, ready for [`Trace::build`](crate::Trace::build).
#[derive(Debug, Default)]
pub struct Draft {
    /// The file, as the user named it.
    pub path: String,
    /// The reader's name for the format.
    pub format: &'static str,
    /// The source's place in a distributed job.
    pub rank: Option<i32>,
    /// The machine that it was recorded on.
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
    /// The call tree that samples point into. It has no cycle.
    pub frames: Vec<Frame>,
    /// What the reader noticed.
    pub problems: Problems,
}

/// A process of a [`Draft`].
#[derive(Debug, Default)]
pub struct DraftProcess {
    /// As the file wrote it.
    pub pid: Option<String>,
    /// As the file wrote it.
    pub name: Option<String>,
    /// What tells it from others of the same name.
    pub labels: Option<String>,
    /// Lower comes first.
    pub sort_index: i64,
}

/// A track of a [`Draft`].
#[derive(Debug, Default)]
pub struct DraftTrack {
    /// An index into [`Draft::processes`].
    pub process: u32,
    /// What it holds.
    pub kind: TrackKind,
    /// As the file wrote it.
    pub tid: Option<String>,
    /// As the file wrote it.
    pub name: Option<String>,
    /// Lower comes first.
    pub sort_index: i64,
    /// The device whose work it shows.
    pub device: Option<i64>,
    /// The queue on that device.
    pub stream: Option<i64>,
    /// Whole slices and begins.
    pub spans: Vec<Span>,
    /// Ends for the begins among `spans`.
    pub ends: Vec<End>,
    /// Places where flows touch this track.
    pub flow_points: Vec<FlowPoint>,
    /// A counter's times and values.
    pub values: Vec<(i64, f64)>,
    /// Stack samples.
    pub samples: Vec<Sample>,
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
    /// Its time.
    pub ts: i64,
    /// An index into [`Draft::frames`], or [`NONE`](crate::NONE) for an empty stack.
    pub frame: u32,
    /// How much it stands for.
    pub weight: i64,
    /// What `weight` measures.
    pub unit: Unit,
}

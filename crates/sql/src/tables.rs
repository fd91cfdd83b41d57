//! The tables and their columns, as `docs/sql.md` lists them.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringViewArray,
};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::error::Result;
use datafusion::prelude::{Expr, col};
use tracewell_model::{Ids, Trace, columns};

use crate::lookup::Lookup;

/// The columns that are stored, and the expressions over them that users see (none: all, as they are).
pub struct Table {
    pub stored: RecordBatch,
    pub shown: Vec<Expr>,
}

pub type Make = fn(&Arc<Trace>) -> Result<Table>;

pub const TABLES: [(&str, Make); 8] = [
    ("slice", slice),
    ("track", track),
    ("process", process),
    ("sample", sample),
    ("stack", stack),
    ("counter", counter),
    ("flow", flow),
    ("problem", problem),
];

fn slice(trace: &Arc<Trace>) -> Result<Table> {
    let slices = &trace.slices;
    let index = columns::row_numbers(slices.ts.len());
    let stored = [
        ("id", ids(&SLICES.of(trace, index.clone()))),
        ("index", ids(&index)),
        ("ts", integers(&slices.ts)),
        ("dur", integers(&slices.dur)),
        ("self_dur", integers(&slices.self_dur)),
        ("label", ids(&slices.label)),
        ("track_id", ids(&TRACKS.of(trace, slices.track.clone()))),
        ("depth", ids(&slices.depth)),
        ("parent_id", optional_ids(&SLICES.of(trace, slices.parent.clone()))),
        ("unfinished", Arc::new(BooleanArray::new(slices.unfinished.clone(), None))),
        ("event", ids(&slices.event)),
    ];
    let shown = vec![
        col("id"),
        col("ts"),
        col("dur"),
        col("self_dur"),
        Lookup::Name.of(trace, "label").alias("name"),
        Lookup::Category.of(trace, "label").alias("category"),
        Lookup::Kind.of(trace, "label").alias("kind"),
        col("track_id"),
        col("depth"),
        col("parent_id"),
        col("unfinished"),
        Lookup::Args.of(trace, "event").alias("args"),
        Lookup::Lane.of(trace, "index").alias("lane"),
    ];
    table(stored, shown)
}

fn track(trace: &Arc<Trace>) -> Result<Table> {
    let tracks = || trace.tracks.iter();
    let stored = [
        ("id", TRACKS.all(trace, tracks().len())),
        ("name", texts(tracks().map(|track| track.name.as_deref()))),
        ("process_id", ids(&PROCESSES.of(trace, tracks().map(|track| track.process).collect()))),
        ("tid", texts(tracks().map(|track| track.tid.as_deref()))),
        ("device", optional_integers(tracks().map(|track| track.device))),
        ("stream", optional_integers(tracks().map(|track| track.stream))),
        ("measure", texts(tracks().map(|track| track.measure.as_deref()))),
    ];
    table(stored, Vec::new())
}

fn process(trace: &Arc<Trace>) -> Result<Table> {
    let processes = || trace.processes.iter();
    let sources = || processes().map(|process| &trace.sources[process.source as usize]);
    let stored = [
        ("id", PROCESSES.all(trace, processes().len())),
        ("pid", texts(processes().map(|process| process.pid.as_deref()))),
        ("name", texts(processes().map(|process| process.name.as_deref()))),
        ("host", texts(processes().map(|process| process.host.as_deref()))),
        ("rank", optional_integers(processes().map(|process| process.rank.map(i64::from)))),
        ("source", texts(sources().map(|source| Some(source.path.as_str())))),
        (
            "clock_offset_ns",
            integers(&processes().map(|process| process.clock_offset_ns).collect()),
        ),
        ("labels", texts(processes().map(|process| process.labels.as_deref()))),
    ];
    table(stored, Vec::new())
}

fn sample(trace: &Arc<Trace>) -> Result<Table> {
    let samples = &trace.samples;
    let stored = [
        (
            "ts",
            Arc::new(Int64Array::new(
                samples.ts.clone(),
                Some(NullBuffer::new(columns::timed(&samples.ts))),
            )) as ArrayRef,
        ),
        ("track_id", ids(&TRACKS.of(trace, samples.track.clone()))),
        ("stack_id", optional_ids(&FRAMES.of(trace, samples.frame.clone()))),
        ("weight", integers(&samples.weight)),
        ("unit", texts(samples.unit.iter().map(|unit| Some(unit.as_str())))),
        ("frame", optional_ids(&samples.frame)),
    ];
    let mut shown = ["ts", "track_id", "stack_id", "weight", "unit"].map(col).to_vec();
    shown.push(Lookup::FrameName.of(trace, "frame").alias("name"));
    table(stored, shown)
}

fn stack(trace: &Arc<Trace>) -> Result<Table> {
    let frames = || trace.frames.iter();
    let stored = [
        ("id", FRAMES.all(trace, frames().len())),
        ("index", ids(&columns::row_numbers(frames().len()))),
        (
            "parent_id",
            optional_ids(&FRAMES.of(trace, frames().map(|frame| frame.parent).collect())),
        ),
        ("line", optional_integers(frames().map(|frame| frame.line.map(i64::from)))),
    ];
    let (name, file) = (Lookup::FrameName.of(trace, "index"), Lookup::FrameFile.of(trace, "index"));
    table(
        stored,
        vec![col("id"), col("parent_id"), name.alias("name"), file.alias("file"), col("line")],
    )
}

fn counter(trace: &Arc<Trace>) -> Result<Table> {
    let counters = &trace.counters;
    let stored = [
        ("ts", integers(&counters.ts)),
        ("track_id", ids(&TRACKS.of(trace, counters.track.clone()))),
        ("track", ids(&counters.track)),
        ("value", Arc::new(Float64Array::new(counters.value.clone(), None))),
    ];
    let name = Lookup::TrackName.of(trace, "track").alias("name");
    table(stored, vec![col("ts"), col("track_id"), name, col("value")])
}

fn flow(trace: &Arc<Trace>) -> Result<Table> {
    let flows = &trace.flows;
    let stored = [
        ("slice_out", ids(&SLICES.of(trace, flows.slice_out.clone()))),
        ("slice_in", ids(&SLICES.of(trace, flows.slice_in.clone()))),
        ("kind", texts(flows.kind.iter().map(|kind| Some(kind.as_str())))),
    ];
    table(stored, Vec::new())
}

fn problem(trace: &Arc<Trace>) -> Result<Table> {
    let problems = || trace.problems.iter();
    let stored = [
        ("source", texts(problems().map(|problem| Some(problem.source.as_str())))),
        ("severity", texts(problems().map(|problem| Some(problem.severity.as_str())))),
        ("kind", texts(problems().map(|problem| Some(&*problem.kind)))),
        ("count", integers(&problems().map(|problem| problem.count as i64).collect())),
        (
            "offset",
            optional_integers(problems().map(|problem| problem.offset.map(|offset| offset as i64))),
        ),
        ("message", texts(problems().map(|problem| Some(problem.message.as_str())))),
    ];
    table(stored, Vec::new())
}

/// Every column may hold nulls, so that a table's schema is the same for all traces.
fn table<const N: usize>(columns: [(&str, ArrayRef); N], shown: Vec<Expr>) -> Result<Table> {
    let stored = RecordBatch::try_from_iter_with_nullable(
        columns.map(|(name, column)| (name, column, true)),
    )?;
    Ok(Table { stored, shown })
}

/// The ids of one table, which in a selection are not its indexes.
struct Numbering(fn(&Ids) -> &[u32]);

const SLICES: Numbering = Numbering(|ids| &ids.slices);
const TRACKS: Numbering = Numbering(|ids| &ids.tracks);
const PROCESSES: Numbering = Numbering(|ids| &ids.processes);
const FRAMES: Numbering = Numbering(|ids| &ids.frames);

impl Numbering {
    fn of(&self, trace: &Trace, indexes: ScalarBuffer<u32>) -> ScalarBuffer<u32> {
        columns::shown(indexes, trace.ids.as_ref().map(self.0))
    }

    fn all(&self, trace: &Trace, count: usize) -> ArrayRef {
        ids(&self.of(trace, columns::row_numbers(count)))
    }
}

fn integers(column: &ScalarBuffer<i64>) -> ArrayRef {
    Arc::new(Int64Array::new(column.clone(), None))
}

fn optional_integers(values: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(values.collect::<Int64Array>())
}

/// Ids are shown signed, since a difference of unsigned numbers would wrap.
fn ids(column: &ScalarBuffer<u32>) -> ArrayRef {
    Arc::new(Int32Array::new(column.inner().clone().into(), None))
}

fn optional_ids(column: &ScalarBuffer<u32>) -> ArrayRef {
    let present = columns::present(column);
    Arc::new(Int32Array::new(column.inner().clone().into(), Some(NullBuffer::new(present))))
}

fn texts<'a>(values: impl Iterator<Item = Option<&'a str>>) -> ArrayRef {
    Arc::new(values.collect::<StringViewArray>())
}

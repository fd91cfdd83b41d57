//! The tables and their columns, as `docs/sql.md` lists them.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringViewArray,
};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::error::Result;
use datafusion::prelude::{Expr, col};
use tracewell_model::{Trace, columns};

use crate::lookup::Lookup;

/// The columns that are stored, and the expressions over them that users see (none: all, as they are).
pub struct Table {
    pub stored: RecordBatch,
    pub shown: Vec<Expr>,
}

type Make = fn(&Arc<Trace>) -> Result<Table>;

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
    let stored = [
        ("id", row_numbers(slices.ts.len())),
        ("ts", integers(&slices.ts)),
        ("dur", integers(&slices.dur)),
        ("self_dur", integers(&slices.self_dur)),
        ("label", ids(&slices.label)),
        ("track_id", ids(&slices.track)),
        ("depth", ids(&slices.depth)),
        ("parent_id", optional_ids(&slices.parent)),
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
        Lookup::Lane.of(trace, "id").alias("lane"),
    ];
    table(stored, shown)
}

fn track(trace: &Arc<Trace>) -> Result<Table> {
    let tracks = || trace.tracks.iter();
    let stored = [
        ("id", row_numbers(tracks().len())),
        ("name", texts(tracks().map(|track| track.name.as_deref()))),
        ("process_id", ids(&tracks().map(|track| track.process).collect())),
        ("tid", texts(tracks().map(|track| track.tid.as_deref()))),
        ("device", optional_integers(tracks().map(|track| track.device))),
        ("stream", optional_integers(tracks().map(|track| track.stream))),
    ];
    table(stored, Vec::new())
}

fn process(trace: &Arc<Trace>) -> Result<Table> {
    let processes = || trace.processes.iter();
    let sources = || processes().map(|process| &trace.sources[process.source as usize]);
    let stored = [
        ("id", row_numbers(processes().len())),
        ("pid", texts(processes().map(|process| process.pid.as_deref()))),
        ("name", texts(processes().map(|process| process.name.as_deref()))),
        ("host", texts(sources().map(|source| source.host.as_deref()))),
        ("rank", optional_integers(sources().map(|source| source.rank.map(i64::from)))),
        ("source", texts(sources().map(|source| Some(source.path.as_str())))),
        ("clock_offset_ns", integers(&sources().map(|source| source.clock_offset_ns).collect())),
        ("labels", texts(processes().map(|process| process.labels.as_deref()))),
    ];
    table(stored, Vec::new())
}

fn sample(trace: &Arc<Trace>) -> Result<Table> {
    let samples = &trace.samples;
    let stored = [
        ("ts", integers(&samples.ts)),
        ("track_id", ids(&samples.track)),
        ("stack_id", optional_ids(&samples.frame)),
        ("weight", integers(&samples.weight)),
        ("unit", texts(samples.unit.iter().map(|unit| Some(unit.as_str())))),
    ];
    let mut shown: Vec<Expr> = stored.iter().map(|&(name, _)| col(name)).collect();
    shown.push(Lookup::FrameName.of(trace, "stack_id").alias("name"));
    table(stored, shown)
}

fn stack(trace: &Arc<Trace>) -> Result<Table> {
    let frames = || trace.frames.iter();
    let stored = [
        ("id", row_numbers(frames().len())),
        ("parent_id", optional_ids(&frames().map(|frame| frame.parent).collect())),
        ("line", optional_integers(frames().map(|frame| frame.line.map(i64::from)))),
    ];
    let (name, file) = (Lookup::FrameName.of(trace, "id"), Lookup::FrameFile.of(trace, "id"));
    table(
        stored,
        vec![col("id"), col("parent_id"), name.alias("name"), file.alias("file"), col("line")],
    )
}

fn counter(trace: &Arc<Trace>) -> Result<Table> {
    let counters = &trace.counters;
    let stored = [
        ("ts", integers(&counters.ts)),
        ("track_id", ids(&counters.track)),
        ("value", Arc::new(Float64Array::new(counters.value.clone(), None))),
    ];
    let name = Lookup::TrackName.of(trace, "track_id").alias("name");
    table(stored, vec![col("ts"), col("track_id"), name, col("value")])
}

fn flow(trace: &Arc<Trace>) -> Result<Table> {
    let flows = &trace.flows;
    let stored = [
        ("slice_out", ids(&flows.slice_out)),
        ("slice_in", ids(&flows.slice_in)),
        ("kind", texts(flows.kind.iter().map(|kind| Some(kind.as_str())))),
    ];
    table(stored, Vec::new())
}

fn problem(trace: &Arc<Trace>) -> Result<Table> {
    let problems = || trace.problems.iter();
    let stored = [
        ("source", texts(problems().map(|problem| Some(problem.source.as_str())))),
        ("severity", texts(problems().map(|problem| Some(problem.severity.as_str())))),
        ("kind", texts(problems().map(|problem| Some(problem.kind)))),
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

fn row_numbers(count: usize) -> ArrayRef {
    ids(&columns::row_numbers(count))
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

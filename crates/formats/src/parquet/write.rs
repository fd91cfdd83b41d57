//! Writes each table in row groups of its own, the small ones first.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, LargeStringArray, new_null_array,
};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::errors::{ParquetError, Result};
use tracewell_model::draft::{DraftProcess, DraftTrack, Window};
use tracewell_model::{Clipped, Ids, NO_TIME, NONE, Trace};

use super::checkpoint::{self, Part, Summary};
use super::schema::{self, GROUP_ROWS};
use super::{SIGNATURE, VERSION};
use crate::parallel;

/// A row of one of the small tables: its table, id and name, and all of it as JSON.
type Record<'a> = (&'static str, Option<u32>, Option<&'a str>, String);

type Columns = Vec<(&'static str, ArrayRef)>;

/// Keeps what passes through, for the checksum.
struct Recording<'a> {
    out: &'a mut (dyn Write + Send),
    recent: Vec<u8>,
}

impl Write for Recording<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write_all(bytes)?;
        self.recent.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn write(trace: &Trace, out: &mut (dyn Write + Send)) -> io::Result<()> {
    write_groups(trace, out).map_err(|error| match error {
        ParquetError::External(error) => {
            error.downcast::<io::Error>().map_or_else(io::Error::other, |error| *error)
        }
        error => io::Error::other(error),
    })
}

fn write_groups(trace: &Trace, out: &mut (dyn Write + Send)) -> Result<()> {
    let tables = Tables { trace, head: head(trace) };
    let sizes = [
        (Part::Head, tables.head.len()),
        (Part::Stack, trace.frames.len()),
        (Part::Slice, trace.slices.ts.len()),
        (Part::Sample, trace.samples.ts.len()),
        (Part::Counter, trace.counters.ts.len()),
        (Part::Flow, trace.flows.kind.len()),
    ];
    let groups: Vec<(Part, Range<usize>)> = sizes
        .into_iter()
        .flat_map(|(part, size)| {
            (0..size)
                .step_by(GROUP_ROWS)
                .map(move |start| (part, start..size.min(start + GROUP_ROWS)))
        })
        .collect();

    let options = ArrowWriterOptions::new()
        .with_properties(schema::properties())
        .with_skip_arrow_metadata(true);
    let (mut file, factory) = ArrowWriter::try_new_with_options(
        Recording { out, recent: Vec::new() },
        schema::written(),
        options,
    )?
    .into_serialized_writer()?;
    file.write_all(&[SIGNATURE, &[VERSION]].concat())?;
    let encode = |(index, (part, rows)): (usize, &(Part, Range<usize>))| {
        let columns = tables.columns(*part, rows.clone());
        let has_args = columns
            .iter()
            .any(|(name, column)| *name == "args" && column.null_count() < column.len());
        let summary = Summary {
            part: *part,
            has_args,
            groups: groups.len(),
            is_selection: trace.ids.is_some(),
        };
        Ok((summary, chunks(&factory, index, &columns, rows.len())?))
    };
    parallel::in_order(
        groups.iter().enumerate(),
        encode,
        |encoded: Result<(Summary, Vec<ArrowColumnChunk>)>| -> Result<()> {
            let (summary, chunks) = encoded?;
            file.flush()?;
            file.inner_mut().recent.clear();
            let mut group = file.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            let metadata = group.close()?;
            file.flush()?;
            Ok(file.write_all(&checkpoint::encode(&file.inner().recent, &metadata, summary)?)?)
        },
    )?;
    file.close().map(drop)
}

/// Encodes `columns`, and nulls for all others.
fn chunks(
    factory: &ArrowRowGroupWriterFactory,
    index: usize,
    columns: &Columns,
    rows: usize,
) -> Result<Vec<ArrowColumnChunk>> {
    let (writers, schema) = (factory.create_column_writers(index)?, schema::written());
    (writers.into_iter().zip(schema.fields()))
        .map(|(mut writer, field)| {
            let column = columns.iter().find(|(name, _)| name == field.name());
            let column = column.map_or_else(
                || new_null_array(field.data_type(), rows),
                |(_, column)| column.clone(),
            );
            compute_leaves(field, &column)?.iter().try_for_each(|leaf| writer.write(leaf))?;
            writer.close()
        })
        .collect()
}

/// The id that users see of the row with this index.
fn shown(trace: &Trace, list: fn(&Ids) -> &Vec<u32>, index: u32) -> u32 {
    trace.ids.as_ref().filter(|_| index != NONE).map_or(index, |ids| list(ids)[index as usize])
}

fn head(trace: &Trace) -> Vec<Record<'_>> {
    fn json(record: impl serde::Serialize) -> String {
        serde_json::to_string(&record).expect("a record is plain data")
    }
    let process_id = |index| shown(trace, |ids| &ids.processes, index);
    let sources = trace
        .sources
        .iter()
        .zip(0..)
        .map(|(source, id)| ("source", Some(id), Some(&*source.path), json(source)));
    let processes = (trace.processes.iter().zip(0..)).map(|(process, at)| {
        (
            "process",
            Some(process_id(at)),
            process.name.as_deref(),
            json(DraftProcess::from(process)),
        )
    });
    let tracks = trace.tracks.iter().zip(0..).map(|(track, at)| {
        (
            "track",
            Some(shown(trace, |ids| &ids.tracks, at)),
            track.name.as_deref(),
            json(DraftTrack { process: process_id(track.process), ..track.into() }),
        )
    });
    let problems =
        trace.problems.iter().map(|problem| ("problem", None, Some(&*problem.kind), json(problem)));
    let window = trace.ids.as_ref().map(|_| {
        let stored = |part: &Clipped| Clipped {
            slice: trace.shown_id(part.slice),
            ts: part.ts - trace.slices.ts[part.slice as usize],
            ..*part
        };
        let clipped = trace.clipped.iter().map(stored).collect();
        ("window", None, None, json(Window { span: trace.span, clipped, ..Window::default() }))
    });
    sources.chain(processes).chain(tracks).chain(problems).chain(window).collect()
}

struct Tables<'a> {
    trace: &'a Trace,
    head: Vec<Record<'a>>,
}

impl Tables<'_> {
    fn columns(&self, part: Part, rows: Range<usize>) -> Columns {
        let trace = self.trace;
        let Trace { slices, samples, counters, flows, names, .. } = trace;
        let all = || rows.clone();
        let text = |id| Some(names.strings.get(id));
        let unless_empty = |id| text(id).filter(|text| !text.is_empty());
        let table = |name| ("table", texts(all().map(|_| Some(name))));
        let ids = |list, column: &[u32]| {
            numbers(column[all()].iter().map(|&index| shown(trace, list, index)))
        };
        let own_ids = |list| ("id", numbers(all().map(|index| shown(trace, list, index as u32))));
        let track_ids = |column| ("track_id", ids(|ids| &ids.tracks, column));
        let integers =
            |column: &[i64]| Arc::new(Int64Array::from(column[all()].to_vec())) as ArrayRef;
        match part {
            Part::Head => {
                let records = || self.head[all()].iter();
                vec![
                    ("table", texts(records().map(|record| Some(record.0)))),
                    ("id", numbers(records().map(|record| record.1.unwrap_or(NONE)))),
                    ("name", texts(records().map(|record| record.2))),
                    ("args", texts(records().map(|record| Some(&*record.3)))),
                ]
            }
            Part::Stack => {
                let frames = || trace.frames[all()].iter();
                vec![
                    table("stack"),
                    own_ids(|ids| &ids.frames),
                    (
                        "parent_id",
                        numbers(
                            frames().map(|frame| shown(trace, |ids| &ids.frames, frame.parent)),
                        ),
                    ),
                    ("name", texts(frames().map(|frame| text(frame.name)))),
                    ("file", texts(frames().map(|frame| unless_empty(frame.file)))),
                    ("line", Arc::new(frames().map(|frame| frame.line).collect::<Int32Array>())),
                ]
            }
            Part::Slice => {
                let labels = || slices.label[all()].iter().map(|&label| names.label(label));
                let lanes = trace.rows[trace.row_of(rows.start as u32)..].iter().flat_map(|row| {
                    (row.ids().start.max(rows.start)..row.ids().end).map(|_| row.lane)
                });
                let args = trace.args.all(&slices.event[all()]);
                vec![
                    table("slice"),
                    own_ids(|ids| &ids.slices),
                    ("ts", integers(&slices.ts)),
                    ("dur", integers(&slices.dur)),
                    ("self_dur", integers(&slices.self_dur)),
                    ("name", texts(labels().map(|label| text(label.name)))),
                    ("category", texts(labels().map(|label| unless_empty(label.category)))),
                    ("kind", texts(labels().map(|label| Some(label.kind.as_str())))),
                    track_ids(&slices.track),
                    ("depth", numbers(slices.depth[all()].iter().copied())),
                    ("parent_id", ids(|ids| &ids.slices, &slices.parent)),
                    (
                        "unfinished",
                        Arc::new(BooleanArray::new(
                            slices.unfinished.slice(rows.start, rows.len()),
                            None,
                        )),
                    ),
                    ("args", texts(args.iter().map(Option::as_deref))),
                    ("lane", numbers(lanes.take(rows.len()))),
                ]
            }
            Part::Sample => vec![
                table("sample"),
                (
                    "ts",
                    Arc::new(
                        samples.ts[all()]
                            .iter()
                            .map(|&ts| (ts != NO_TIME).then_some(ts))
                            .collect::<Int64Array>(),
                    ),
                ),
                track_ids(&samples.track),
                ("stack_id", ids(|ids| &ids.frames, &samples.frame)),
                ("weight", integers(&samples.weight)),
                ("unit", texts(samples.unit[all()].iter().map(|unit| Some(unit.as_str())))),
                (
                    "name",
                    texts(
                        samples.frame[all()]
                            .iter()
                            .map(|&leaf| text(trace.frames.get(leaf as usize)?.name)),
                    ),
                ),
            ],
            Part::Counter => vec![
                table("counter"),
                ("ts", integers(&counters.ts)),
                track_ids(&counters.track),
                (
                    "name",
                    texts(
                        counters.track[all()]
                            .iter()
                            .map(|&track| trace.tracks[track as usize].name.as_deref()),
                    ),
                ),
                ("value", Arc::new(Float64Array::from(counters.value[all()].to_vec()))),
            ],
            Part::Flow => vec![
                table("flow"),
                ("slice_out", ids(|ids| &ids.slices, &flows.slice_out)),
                ("slice_in", ids(|ids| &ids.slices, &flows.slice_in)),
                ("kind", texts(flows.kind[all()].iter().map(|kind| Some(kind.as_str())))),
            ],
        }
    }
}

fn numbers(values: impl Iterator<Item = u32>) -> ArrayRef {
    Arc::new(values.map(|value| (value != NONE).then_some(value as i32)).collect::<Int32Array>())
}

fn texts<'a>(values: impl Iterator<Item = Option<&'a str>>) -> ArrayRef {
    Arc::new(values.collect::<LargeStringArray>())
}

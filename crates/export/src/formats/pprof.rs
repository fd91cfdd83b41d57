//! Writes a `Profile` with one sample for each call path.
//!
//! Each sample lists its whole stack, so they are written one at a time, and the tables after them.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use tracewell_import::schema::pprof::{PROVENANCE_COMMENT, SAMPLE};
use tracewell_model::{Frame, FrameId, StringId, StringTable, Strings, Trace, Unit};

use crate::call_path::CallPath;
use crate::format::{Compression, Format, LeftOut, Request};
use crate::left_out::Omissions;
use crate::provenance::{self, caveats};
use crate::weights::Weights;

/// pprof's protobuf, which is gzipped by default.
pub static FORMAT: Format = Format {
    name: "pprof",
    label: "pprof",
    suffixes: &[".pprof", ".prof", ".pb"],
    is_binary: true,
    uses_stacks: true,
    allows_compression: true,
    default_compression: Some(Compression::Gzip),
    write,
};

fn write(
    trace: &Arc<Trace>,
    request: Request,
    out: &mut (dyn Write + Send),
) -> io::Result<LeftOut> {
    let weights = Weights::with_columns(trace, request.stacks)?;
    write_profile(&weights, out)?;
    let measures: Vec<&str> = weights.columns.iter().map(|column| column.name).collect();
    Ok(Omissions::new(trace).events_outside(&weights).unused_measures(&measures).ranks().finish())
}

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(uint32, repeated, tag = "13")]
    comment: Vec<u32>,
    #[prost(uint32, tag = "14")]
    default_sample_type: u32,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint32, tag = "1")]
    kind: u32,
    #[prost(uint32, tag = "2")]
    unit: u32,
}

/// The field of a sample that lists its locations, from the leaf.
const LOCATION_IDS: u32 = 1;

/// The rest of a sample.
#[derive(Message)]
struct Values {
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint32, tag = "2")]
    name: u32,
    #[prost(uint32, tag = "4")]
    filename: u32,
}

fn write_profile(weights: &Weights, out: &mut dyn Write) -> io::Result<()> {
    let Weights { trace, tree, unit, measure, columns, .. } = weights;
    let mut tables = Tables::default();
    let sample_type = match &columns[..] {
        [] => vec![tables.value_type(*measure, *unit)],
        all => all.iter().map(|column| tables.value_type(Some(column.name), column.unit)).collect(),
    };
    out.write_all(&Profile { sample_type, ..Profile::default() }.encode_to_vec())?;

    let values_of = |node: Option<FrameId>| {
        let weight =
            |weights: &[i64], without_stack| node.map_or(without_stack, |node| weights[node]);
        match &columns[..] {
            [] => vec![weight(&tree.self_weight, tree.without_stack)],
            all => {
                all.iter().map(|column| weight(&column.self_weight, column.without_stack)).collect()
            }
        }
    };
    // The encoded ids of the path's locations, and for each depth how many bytes lead up to it.
    let (mut path, mut stack, mut lengths) = (CallPath::new(tree), VecDeque::new(), vec![0]);
    for node in tree.nodes.ids().map(Some).chain([None]) {
        let value = values_of(node);
        if value.iter().all(|&weight| weight == 0) {
            continue;
        }
        let (shared, added) = path.move_to(node);
        lengths.truncate(shared + 1);
        stack.drain(..stack.len() - lengths[shared]);
        let mut id = Vec::new();
        for &node in added {
            encode_varint(tables.location(&tree.nodes[node], &trace.names.strings), &mut id);
            id.drain(..).rev().for_each(|byte| stack.push_front(byte));
            lengths.push(stack.len());
        }
        write_sample(&stack, &Values { value }, out)?;
    }

    let Tables { mut profile, mut strings, .. } = tables;
    profile.duration_nanos =
        trace.span.map_or(0, |span| span.end.saturating_since(span.start).ns());
    if let Some(measure) = measure.filter(|_| !columns.is_empty()) {
        profile.default_sample_type = strings.intern(measure);
    }
    let mut comments = caveats(trace);
    if let Some(provenance) = provenance::merged(trace) {
        comments.push(format!("{PROVENANCE_COMMENT}{}", serde_json::to_string(&provenance)?));
    }
    profile.comment = comments.iter().map(|comment| strings.intern(comment)).collect();
    profile.string_table = strings.ids().map(|id| strings.get(id).to_owned()).collect();
    out.write_all(&profile.encode_to_vec())
}

fn write_sample(stack: &VecDeque<u8>, values: &Values, out: &mut dyn Write) -> io::Result<()> {
    let field_head = |number: u32, length: usize| {
        let mut head = Vec::new();
        encode_key(number, WireType::LengthDelimited, &mut head);
        encode_varint(length as u64, &mut head);
        head
    };
    let (stack_head, values) = (field_head(LOCATION_IDS, stack.len()), values.encode_to_vec());
    let head = field_head(SAMPLE, stack_head.len() + stack.len() + values.len());
    let (inner, outer) = stack.as_slices();
    [&head[..], &stack_head, inner, outer, &values].iter().try_for_each(|part| out.write_all(part))
}

/// What the samples refer to.
#[derive(Default)]
struct Tables {
    profile: Profile,
    strings: Strings,
    functions: HashMap<(StringId, StringId), u64>,
    locations: HashMap<(StringId, StringId, Option<i32>), u64>,
}

impl Tables {
    fn value_type(&mut self, measure: Option<&str>, unit: Unit) -> ValueType {
        let (kind, unit) = match unit {
            Unit::Nanoseconds => ("cpu", "nanoseconds"),
            Unit::Count => ("samples", "count"),
            Unit::Bytes => ("space", "bytes"),
        };
        let [kind, unit] = [measure.unwrap_or(kind), unit].map(|text| self.strings.intern(text));
        ValueType { kind, unit }
    }

    /// `texts` are those that the frame refers to.
    fn location(&mut self, frame: &Frame, texts: &StringTable) -> u64 {
        let Self { profile, strings, functions, locations } = self;
        *locations.entry((frame.name, frame.file, frame.line)).or_insert_with(|| {
            let function_id = *functions.entry((frame.name, frame.file)).or_insert_with(|| {
                let [name, filename] =
                    [frame.name, frame.file].map(|id| strings.intern(texts.get(id)));
                let id = profile.function.len() as u64 + 1;
                profile.function.push(Function { id, name, filename });
                id
            });
            let id = profile.location.len() as u64 + 1;
            let line = vec![Line { function_id, line: frame.line.unwrap_or(0).into() }];
            profile.location.push(Location { id, line });
            id
        })
    }
}

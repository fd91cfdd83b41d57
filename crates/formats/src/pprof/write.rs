//! Writes a `Profile` with one sample for each call path.

use std::io::{self, Write};

use foldhash::HashMap;
use prost::Message;
use tracewell_model::{Strings, Unit};

use crate::export::Weights;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint32, tag = "1")]
    kind: u32,
    #[prost(uint32, tag = "2")]
    unit: u32,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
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

pub(crate) fn write(
    Weights { trace, tree, unit, measure }: &Weights,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut profile, mut strings) = (Profile::default(), Strings::default());
    let (kind, unit) = match unit {
        Unit::Nanoseconds => ("cpu", "nanoseconds"),
        Unit::Count => ("samples", "count"),
        Unit::Bytes => ("space", "bytes"),
    };
    profile.sample_type.push(ValueType {
        kind: strings.intern(measure.unwrap_or(kind)),
        unit: strings.intern(unit),
    });
    profile.duration_nanos = trace.span.map_or(0, |span| span.end.saturating_sub(span.start));
    let (mut functions, mut locations) = (HashMap::default(), HashMap::default());
    for (node, &weight) in tree.own.iter().enumerate().filter(|&(_, &weight)| weight != 0) {
        let location_id = tree.path(node).map(|frame| {
            *locations.entry((frame.name, frame.file, frame.line)).or_insert_with(|| {
                let function_id = *functions.entry((frame.name, frame.file)).or_insert_with(|| {
                    let [name, filename] = [frame.name, frame.file]
                        .map(|id| strings.intern(trace.names.strings.get(id)));
                    let id = profile.function.len() as u64 + 1;
                    profile.function.push(Function { id, name, filename });
                    id
                });
                let id = profile.location.len() as u64 + 1;
                profile.location.push(Location {
                    id,
                    line: vec![Line { function_id, line: frame.line.unwrap_or(0).into() }],
                });
                id
            })
        });
        profile.sample.push(Sample { location_id: location_id.collect(), value: vec![weight] });
    }
    profile.sample.extend(
        (tree.without_stack != 0)
            .then(|| Sample { location_id: Vec::new(), value: vec![tree.without_stack] }),
    );
    profile.string_table = strings.ids().map(|id| strings.get(id).to_owned()).collect();
    out.write_all(&profile.encode_to_vec())
}

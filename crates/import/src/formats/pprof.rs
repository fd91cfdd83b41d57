//! Each sample is kept without a time. Its weight is its default value, and its track has the others.

use std::borrow::Cow;

use foldhash::HashMap;
use tracewell_io::Cause;
use tracewell_io::content::Content;
use tracewell_io::protobuf::{self, Field, Fields, Stop};
use tracewell_model::{Measure, NONE, ParsedFile, Unit};

use crate::builder::{Builder, Function};
use crate::format::{Format, Options};
use crate::schema::pprof::{PROVENANCE_COMMENT, SAMPLE};
use crate::schema::provenance::Provenance;

pub(crate) const FORMAT: Format = Format::new("pprof", sniff, read);

const SAMPLE_TYPE: u32 = 1;
const MAPPING: u32 = 3;
const LOCATION: u32 = 4;
const FUNCTION: u32 = 5;
const STRING: u32 = 6;
const PERIOD_TYPE: u32 = 11;
const COMMENT: u32 = 13;
const DEFAULT_SAMPLE_TYPE: u32 = 14;

/// Whether a profile can have such a field.
fn is_plausible(field: Field) -> bool {
    let holds = |most: u32, may_nest: bool| {
        field.is_message()
            && field
                .fields()
                .take(16)
                .all(|inner| inner.number <= most && (may_nest || !inner.is_bytes))
    };
    match field.number {
        SAMPLE_TYPE | PERIOD_TYPE => holds(2, false),
        SAMPLE => holds(3, true),
        MAPPING => holds(10, false),
        LOCATION => holds(5, true),
        FUNCTION => holds(5, false),
        STRING => field.is_bytes,
        COMMENT => true,
        number => number <= 15 && !field.is_bytes,
    }
}

/// There is no magic, and fields come in any order.
fn sniff(head: &[u8]) -> bool {
    let first: Vec<Field> = Fields::new(head).take(12).collect();
    let is_telling = |field: &Field| match field.number {
        STRING => field.bytes.is_empty(),
        number => number <= FUNCTION && !field.bytes.is_empty(),
    };
    first.len() > 1 && first.iter().copied().all(is_plausible) && first.iter().any(is_telling)
}

#[derive(Default)]
struct Profile<'a> {
    types: Vec<Field<'a>>,
    default_type: u64,
    comments: Vec<u64>,
    samples: Vec<&'a [u8]>,
    /// Mappings, locations and functions, by their field and their id.
    parts: HashMap<(u32, u64), Field<'a>>,
    strings: Vec<Cow<'a, str>>,
}

fn read(content: Content, _: Options) -> Result<ParsedFile, Cause> {
    let name = content.name.clone();
    let (bytes, error) = content.into_bytes()?;
    let mut builder = Builder::default();
    builder.stopped(bytes.len(), error);
    let profile = Profile::gather(&bytes, &mut builder);

    let by_default = profile.types.iter().position(|kind| {
        profile.default_type != 0
            && profile.text(kind.number_in(1)) == profile.text(profile.default_type)
    });
    let column = by_default.unwrap_or(profile.types.len().saturating_sub(1));
    let text_of = |kind: &Field, number| profile.text(kind.number_in(number));
    let measure = profile.types.get(column).and_then(|kind| text_of(kind, 1));
    let track = builder.only_track(measure.map(str::to_owned), measure.map(str::to_owned));
    // Each measure has a scale, which converts the file's unit to the model's.
    let (mut measures, scales): (Vec<Measure>, Vec<i64>) = (profile.types.iter())
        .map(|kind| {
            let (unit, scale) = self::unit(text_of(kind, 2).unwrap_or(""));
            let name = text_of(kind, 1).unwrap_or("").to_owned();
            (Measure { name, unit, weights: Vec::new() }, scale)
        })
        .unzip();
    let unit = measures.get(column).map_or(Unit::Count, |measure| measure.unit);

    // The functions at each location, as a range of one list.
    let (mut locations, mut functions) = (HashMap::<u64, (u32, u32)>::default(), Vec::new());
    let mut stack = Vec::new();
    for &sample in &profile.samples {
        let (mut values, mut weight) = (0, 1);
        stack.clear();
        for field in Fields::new(sample) {
            match field.number {
                1 => field.varints().for_each(|id| stack.push(id)),
                2 => field.varints().for_each(|value| {
                    let value = (value as i64).saturating_mul(*scales.get(values).unwrap_or(&1));
                    if let Some(measure) = measures.get_mut(values) {
                        measure.weights.push(value);
                    }
                    if values <= column {
                        weight = value;
                    }
                    values += 1;
                }),
                _ => {}
            }
        }
        let mut leaf = NONE;
        for &id in stack.iter().rev() {
            let (start, end) = *locations.entry(id).or_insert_with(|| {
                let start = functions.len() as u32;
                functions.extend(profile.functions_at(id, &mut builder));
                (start, functions.len() as u32)
            });
            for &function in &functions[start as usize..end as usize] {
                leaf = builder.call(leaf, function);
            }
        }
        builder.sample(track, None, leaf, weight, unit);
    }
    measures.retain(|measure| !measure.name.is_empty());
    if measures.len() > 1 {
        builder.parsed.tracks[track as usize].measures = measures;
    }
    let comments = profile.comments.iter().filter_map(|&index| profile.text(index));
    let mut own = comments.filter_map(|comment| comment.strip_prefix(PROVENANCE_COMMENT));
    if let Some(provenance) = own.find_map(|json| serde_json::from_str::<Provenance>(json).ok()) {
        provenance.restore(&mut builder.parsed, &name, FORMAT.name);
    }
    builder.finish()
}

/// The model's unit, and the factor that converts the file's unit to it.
fn unit(name: &str) -> (Unit, i64) {
    match name.to_ascii_lowercase().as_str() {
        "nanoseconds" | "nanosecond" | "ns" => (Unit::Nanoseconds, 1),
        "microseconds" | "microsecond" | "us" => (Unit::Nanoseconds, 1_000),
        "milliseconds" | "millisecond" | "ms" => (Unit::Nanoseconds, 1_000_000),
        "seconds" | "second" | "s" => (Unit::Nanoseconds, 1_000_000_000),
        "bytes" | "byte" => (Unit::Bytes, 1),
        "kilobytes" | "kb" => (Unit::Bytes, 1 << 10),
        "megabytes" | "mb" => (Unit::Bytes, 1 << 20),
        _ => (Unit::Count, 1),
    }
}

impl<'a> Profile<'a> {
    fn gather(bytes: &'a [u8], builder: &mut Builder) -> Self {
        let (mut profile, mut fields) = (Self::default(), Fields::new(bytes));
        // A string is known by its index, so none after a gap among them can be trusted.
        let mut strings_are_lost = false;
        while !fields.rest.is_empty() {
            let start = fields.rest;
            let Some(field) = fields
                .next()
                .filter(|&field| field.number > 15 && field.number < 32 || is_plausible(field))
            else {
                let (is_cut, offset) = (
                    matches!(fields.stop, Some(Stop::Cut(_))),
                    Some(protobuf::offset(bytes, start)),
                );
                fields = Fields::new(start);
                let goes_on = fields.resume(|field| {
                    field.is_bytes && field.number <= STRING && is_plausible(field)
                });
                match is_cut && !goes_on {
                    true => builder.report_loss(
                        "ends_early",
                        offset,
                        "the file ends before the profile does",
                    ),
                    false => builder.report_loss(
                        "damaged_profile",
                        offset,
                        "damaged bytes were skipped up to the next whole part",
                    ),
                }
                strings_are_lost |= !profile.strings.is_empty();
                if goes_on {
                    continue;
                } else {
                    break;
                }
            };
            match field.number {
                SAMPLE_TYPE => profile.types.push(field),
                SAMPLE => profile.samples.push(field.bytes),
                MAPPING | LOCATION | FUNCTION => {
                    _ = profile.parts.insert((field.number, field.number_in(1)), field)
                }
                STRING if profile.strings.is_empty() && !field.bytes.is_empty() => {
                    strings_are_lost = true
                }
                STRING if !strings_are_lost => profile.strings.push(field.text()),
                COMMENT => profile.comments.extend(field.varints()),
                DEFAULT_SAMPLE_TYPE => profile.default_type = field.value,
                _ => {}
            }
        }
        if profile.strings.is_empty() && builder.parsed.problems.first_loss().is_none() {
            builder.report_loss(
                "ends_early",
                Some(bytes.len() as u64),
                "the file ends before the profile's texts",
            );
        }
        profile
    }

    fn text(&self, index: u64) -> Option<&str> {
        self.strings.get(index as usize).map(|text| &**text)
    }

    /// The functions at a location, callers before what was inlined in them.
    fn functions_at(&self, id: u64, builder: &mut Builder) -> Vec<Function> {
        let Some(location) = self.parts.get(&(LOCATION, id)) else {
            return vec![builder.unknown_function(id)];
        };
        let text = |part: &Field, number| self.text(part.number_in(number));
        let mut functions: Vec<Function> = (location.fields().filter(|field| field.number == 4))
            .map(|line| {
                let function = self.parts.get(&(FUNCTION, line.number_in(1)));
                let name = function.and_then(|function| {
                    text(function, 2)
                        .filter(|name| !name.is_empty())
                        .or(text(function, 3).filter(|_| function.number_in(2) == 0))
                });
                match name {
                    Some(name) => builder.function(
                        name,
                        function.and_then(|function| text(function, 4)).unwrap_or(""),
                        Some(line.number_in(2) as i64),
                    ),
                    None => {
                        builder.unknown_function(format_args!("of function {}", line.number_in(1)))
                    }
                }
            })
            .collect();
        functions.reverse();
        if functions.is_empty() {
            let module = self
                .parts
                .get(&(MAPPING, location.number_in(2)))
                .and_then(|mapping| text(mapping, 5));
            functions.push(builder.function(
                &format!("{:#x}", location.number_in(3)),
                module.unwrap_or(""),
                None,
            ));
        }
        functions
    }
}

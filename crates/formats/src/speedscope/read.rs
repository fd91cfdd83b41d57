//! An evented profile becomes slices, and a sampled one samples without times.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, SeqAccess, Visitor};
use tracewell_model::draft::{DraftProcess, DraftTrack, End, Span};
use tracewell_model::{Draft, Kind, NONE, Unit};

use crate::builder::{Builder, Function};
use crate::container::Content;
use crate::document::Document;
use crate::{Cause, Options};

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    name: Option<String>,
    shared: Shared,
    profiles: Vec<Profile>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shared {
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct Frame {
    name: Option<String>,
    file: Option<String>,
    line: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Profile {
    name: Option<String>,
    unit: String,
    events: Vec<Event>,
    samples: Stacks,
    weights: Vec<f64>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    edge: Option<char>,
    at: Option<f64>,
    frame: Option<u32>,
}

/// Lists of frames end to end, each followed by [`NONE`]. A vector for each would cost more than parsing.
#[derive(Default)]
struct Stacks(Vec<u32>);

impl<'de> Deserialize<'de> for Stacks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut frames = Vec::new();
        deserializer.deserialize_seq(Append { frames: &mut frames, is_stack: false })?;
        Ok(Self(frames))
    }
}

/// Appends one stack, or else a list of them.
struct Append<'a> {
    frames: &'a mut Vec<u32>,
    is_stack: bool,
}

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Append<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if self.is_stack {
            while let Some(frame) = items.next_element::<u32>()? {
                self.frames.push(frame.min(NONE - 1));
            }
            self.frames.push(NONE);
        } else {
            while items.next_element_seed(Append { frames: self.frames, is_stack: true })?.is_some()
            {
            }
        }
        Ok(())
    }
}

pub(super) fn read(content: Content, _: Options) -> Result<Draft, Cause> {
    let mut builder = Builder::default();
    Document::read(content, &mut builder)?.salvage(
        builder,
        &["shared", "profiles"],
        |text, builder| {
            let File { name, shared: Shared { frames }, profiles } = serde_json::from_str(text)?;
            builder.process(DraftProcess { name, ..Default::default() });
            let name = |at: usize| frames.get(at).and_then(|frame| frame.name.as_deref());
            let functions: Vec<Function> = (frames.iter().enumerate())
                .map(|(at, frame)| match name(at) {
                    Some(name) => {
                        builder.function(name, frame.file.as_deref().unwrap_or(""), frame.line)
                    }
                    None => builder.unknown_function(at),
                })
                .collect();
            let mut labels = foldhash::HashMap::default();
            for profile in profiles {
                sampled(&profile, &functions, builder);
                evented(profile, builder, |frame, builder| {
                    *labels.entry(frame).or_insert_with(|| match name(frame as usize) {
                        Some(name) => builder.draft.names.intern(name, "", Kind::Host),
                        None => {
                            builder.unknown_function(frame);
                            builder.draft.names.intern(&format!("(frame {frame})"), "", Kind::Host)
                        }
                    })
                });
            }
            Ok(())
        },
    )
}

/// The model's unit, and how many of it make one of the file's.
fn unit(name: &str) -> (Unit, f64) {
    match name {
        "seconds" => (Unit::Nanoseconds, 1e9),
        "milliseconds" => (Unit::Nanoseconds, 1e6),
        "microseconds" => (Unit::Nanoseconds, 1e3),
        "nanoseconds" => (Unit::Nanoseconds, 1.0),
        "bytes" => (Unit::Bytes, 1.0),
        _ => (Unit::Count, 1.0),
    }
}

fn sampled(profile: &Profile, functions: &[Function], builder: &mut Builder) {
    let (unit, scale) = unit(&profile.unit);
    let [weighed, counted] = [(); 2].map(|()| builder.only_track(profile.name.clone(), None));
    let (mut weights, mut leaf) = (profile.weights.iter(), NONE);
    for &frame in &profile.samples.0 {
        if frame != NONE {
            let function = functions
                .get(frame as usize)
                .copied()
                .unwrap_or_else(|| builder.unknown_function(frame));
            leaf = builder.call(leaf, function);
            continue;
        }
        match weights.next() {
            Some(weight) => {
                builder.sample(weighed, None, leaf, (weight * scale).round() as i64, unit)
            }
            None => builder.sample(counted, None, leaf, 1, Unit::Count),
        }
        leaf = NONE;
    }
}

fn evented(
    profile: Profile,
    builder: &mut Builder,
    mut label: impl FnMut(u32, &mut Builder) -> u32,
) {
    let (unit, scale) = unit(&profile.unit);
    if unit != Unit::Nanoseconds && !profile.events.is_empty() {
        builder.note(
            "no_time_unit",
            1,
            "a profile's unit is not a time; one of it is shown as a nanosecond",
        );
    }
    let sort_index = builder.draft.tracks.len() as i64;
    let track =
        builder.track(DraftTrack { name: profile.name, sort_index, ..Default::default() }) as usize;
    for event in profile.events {
        let Event { edge: Some(edge @ ('O' | 'C')), at: Some(at), frame: Some(frame) } = event
        else {
            builder.lose_often(
                "damaged_event",
                1,
                "an event lacks its type, time or frame, and was skipped",
            );
            continue;
        };
        let (ts, label) = ((at * scale).round() as i64, label(frame, builder));
        match (builder.event(ts, b""), &mut builder.draft.tracks[track]) {
            (Some(event), track) if edge == 'O' => {
                track.spans.push(Span { ts, dur: Span::BEGIN, label, event })
            }
            (Some(event), track) => {
                track.ends.push(End { ts, label, event, offset: 0, has_args: false })
            }
            (None, _) => {}
        }
    }
}

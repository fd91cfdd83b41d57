//! The counter values that track events carry.

use tracewell_io::protobuf::Field;
use tracewell_model::{TrackKind, json};

use super::scope::Scope;
use super::sequence::repeated;
use super::tracks::TrackRef;

pub(super) fn add(uuid: u64, ts: i64, value: f64, scope: &mut Scope) {
    let counter = scope.tracks.counter(uuid);
    let mut value = value * counter.multiplier.max(1) as f64;
    if counter.is_incremental {
        value = *scope.sequence.sums.entry(uuid).and_modify(|sum| *sum += value).or_insert(value);
    }
    let track = scope.track(TrackRef::Track(uuid), TrackKind::Counter, 0);
    scope.builder.value(track, ts, value);
}

/// Adds the extra counter values that an event carries.
pub(super) fn add_extra(event: Field, ts: i64, scope: &mut Scope) {
    let whole: Vec<f64> = repeated(Some(event), 12).map(|value| value as i64 as f64).collect();
    let fractional = event
        .fields()
        .filter(|field| field.number == 46)
        .flat_map(Field::fixed)
        .map(f64::from_bits)
        .collect();
    for (at, (values, number)) in [(whole, 31), (fractional, 45)].into_iter().enumerate() {
        let mut uuids: Vec<u64> = repeated(Some(event), number).collect();
        if uuids.is_empty() {
            uuids.extend(scope.sequence.default_counters[at].iter().take(values.len()));
        }
        for (uuid, value) in uuids.into_iter().zip(values) {
            if !scope.tracks.counter(uuid).is_builtin {
                add(uuid, ts, value, scope);
            }
        }
    }
}

/// Each argument is a counter, named as in Chrome's JSON.
pub(super) fn add_legacy(args: &str, label: u32, track_ref: TrackRef, ts: i64, scope: &mut Scope) {
    for (key, value) in json::members(args).unwrap_or_default() {
        let names = &mut scope.builder.parsed.names;
        let name = if key == "value" {
            names.name(label).to_owned()
        } else {
            format!("{} {key}", names.name(label))
        };
        let name = names.strings.intern(&name);
        let track = scope.track(track_ref, TrackKind::Counter, name);
        match json::value_text(value).parse() {
            Ok(value) => scope.builder.value(track, ts, value),
            Err(_) => scope.builder.report_loss(
                "counter_value",
                Some(scope.offset),
                "a counter's value is not a number, and was skipped",
            ),
        }
    }
}

//! What a trace says about itself: `M` events, and the members beside the events.

use tracewell_model::{Draft, json};

use super::batch::Message;
use super::syntax::number;

/// The members beside the events that are read.
pub const MEMBERS: [&str; 7] = [
    "baseTimeNanoseconds",
    "beginningOfTime",
    "distributedInfo",
    "host_name",
    "schemaVersion",
    "tracewell",
    "viztracer_metadata",
];

/// Applies an `M` event, whose `thread` is a track of the draft.
pub fn apply(message: &Message, draft: &mut Draft) {
    let text = |key| {
        json::lookup(&message.args, key)
            .map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty())
    };
    let sort_index = || integer(&text("sort_index")?, 0);
    let track = &mut draft.tracks[message.thread as usize];
    let process = &mut draft.processes[track.process as usize];
    match message.name.as_str() {
        "process_name" => process.name = text("name").or(process.name.take()),
        "process_labels" => process.labels = text("labels").or(process.labels.take()),
        "process_sort_index" => process.sort_index = sort_index().unwrap_or(process.sort_index),
        // onetrace's.
        "start_time" => {
            draft.base_ns =
                text("CLOCK_REALTIME").and_then(|ns| integer(&ns, 0)).unwrap_or(draft.base_ns)
        }
        "thread_name" => track.name = text("name").or(track.name.take()),
        "thread_sort_index" => track.sort_index = sort_index().unwrap_or(track.sort_index),
        _ => {}
    }
}

/// Applies a member of the outer object. Where a file has several, the first counts.
pub fn apply_member(key: &str, value: &str, draft: &mut Draft) {
    match key {
        "baseTimeNanoseconds" if draft.base_ns == 0 => {
            draft.base_ns = integer(value, 0).unwrap_or(0)
        }
        // Clang's, in microseconds.
        "beginningOfTime" if draft.base_ns == 0 => draft.base_ns = integer(value, 3).unwrap_or(0),
        "viztracer_metadata" => {
            if let Some(base) = json::lookup(value, "baseTimeNanoseconds") {
                apply_member("baseTimeNanoseconds", &base, draft);
            }
        }
        "distributedInfo" => {
            draft.rank = draft.rank.or_else(|| json::lookup(value, "rank")?.parse().ok())
        }
        "host_name" => draft.host = draft.host.take().or_else(|| serde_json::from_str(value).ok()),
        _ => {}
    }
}

fn integer(json: &str, scale: i32) -> Option<i64> {
    number::scaled(json.trim_matches('"').as_bytes(), scale).ok()
}

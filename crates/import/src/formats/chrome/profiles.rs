//! The V8 CPU profiles that DevTools spreads over `Profile` and `ProfileChunk` events.

use foldhash::HashMap;
use serde::Deserialize;
use tracewell_io::json::number;
use tracewell_model::parsed::Sample;
use tracewell_model::{MAX_TIME, ParsedFile, Unit, json};

use super::batch::{Message, RawFrame, RawStack};
use super::fault::Fault;
use super::stacks::Stacks;
use crate::formats::cpuprofile::CallFrame;

#[derive(Deserialize)]
struct Arguments {
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data {
    cpu_profile: Part,
    /// Microseconds since the sample before.
    time_deltas: Vec<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    nodes: Vec<Node>,
    samples: Vec<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: u64,
    parent: Option<u64>,
    call_frame: CallFrame,
}

/// Adds the samples of `messages`, whose `thread` is a track of the parsed file.
pub fn read(mut messages: Vec<Message>, parsed: &mut ParsedFile, stacks: &mut Stacks) {
    messages.sort_by_key(|message| (message.name != "Profile", message.ts));
    // The chunks come from the profiler's thread; only `Profile` comes from the one profiled.
    let mut profiles: HashMap<(u32, u64), (u32, i64)> = HashMap::default();
    for message in messages {
        let process = parsed.tracks[message.thread as usize].process;
        let (track, clock) = profiles.entry((process, message.id)).or_insert_with(|| {
            let start = json::lookup(&message.args, "data.startTime")
                .and_then(|start| number::scaled(start.as_bytes(), 3).ok());
            (message.thread, start.unwrap_or(message.ts))
        });
        let data = serde_json::from_str(&message.args).map(|Arguments { data }| data);
        let Some(data) =
            data.ok().filter(|data| data.time_deltas.len() == data.cpu_profile.samples.len())
        else {
            Fault::DamagedProfile.report(1, Some(message.offset), &mut parsed.problems);
            continue;
        };
        let pid = parsed.processes[process as usize].pid.clone().unwrap_or_default();
        let id = |node: u64| format!("{node} of profile {} in {pid}", message.id);
        for Node { id: node, parent, call_frame } in data.cpu_profile.nodes {
            let (name, line) = (call_frame.name().to_owned(), call_frame.line());
            stacks.define(
                parsed,
                RawFrame { id: id(node), name, parent: parent.map(id), file: call_frame.url, line },
            );
        }
        for (node, delta) in data.cpu_profile.samples.into_iter().zip(data.time_deltas) {
            *clock =
                clock.saturating_add((delta * 1000.0).round() as i64).clamp(-MAX_TIME, MAX_TIME);
            let frame = stacks.leaf(parsed, RawStack::Frame(id(node)));
            parsed.tracks[*track as usize].samples.push(Sample {
                ts: *clock,
                frame,
                weight: 1,
                unit: Unit::Count,
            });
        }
    }
}

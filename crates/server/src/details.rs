//! All that is known of one slice or one sample.

use serde_json::{Value, json};
use tracewell_model::{
    NO_TIME, NONE, Trace,
    json::{members, value_text},
};

use crate::session::Snapshot;

const MOST_FLOWS: usize = 100;
const MOST_FRAMES: usize = 1000;

pub fn slice(snapshot: &Snapshot, id: u32, brief: bool) -> Option<Value> {
    let (trace, slices, at) = (&snapshot.trace, &snapshot.trace.slices, id as usize);
    let (&ts, track, parent) = (slices.ts.get(at)?, slices.track[at], slices.parent[at]);
    let (args, (flows, flow_count)) =
        if brief { Default::default() } else { (args(trace, at), flows(trace, id)) };
    Some(json!({
        "id": id,
        "name": trace.name(id),
        "category": trace.names.category(slices.label[at]),
        "kind": trace.label(id).kind.as_str(),
        "track": track,
        "row": trace.row_of(id) - trace.tracks[track as usize].content.start,
        "depth": slices.depth[at],
        "start": relative(snapshot, track, ts),
        "ts_ns": ts.to_string(),
        "dur": slices.dur[at],
        "self_dur": slices.self_dur[at],
        "unfinished": slices.unfinished.value(at),
        "parent": (parent != NONE).then(|| json!({"id": parent, "name": trace.name(parent)})),
        "args": args,
        "flows": flows,
        "flow_count": flow_count,
    }))
}

fn relative(snapshot: &Snapshot, track: u32, ts: i64) -> i64 {
    (i128::from(ts) - snapshot.origin_on(track)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

fn args(trace: &Trace, slice: usize) -> Vec<(String, String)> {
    let Some(args) = trace.args.reader().json(trace.slices.event[slice]) else { return Vec::new() };
    match members(&args) {
        Some(members) => {
            members.into_iter().map(|(key, value)| (key, value_text(value).into_owned())).collect()
        }
        None => vec![("args".into(), args.clone())],
    }
}

/// The first of a slice's flows, and their number.
fn flows(trace: &Trace, id: u32) -> (Vec<Value>, usize) {
    let flows = &trace.flows;
    let into = (0..flows.kind.len())
        .filter(|&at| flows.slice_in[at] == id)
        .map(|at| ("in", at, flows.slice_out[at]));
    let out = flows.slice_out.partition_point(|&out| out < id)
        ..flows.slice_out.partition_point(|&out| out <= id);
    let all: Vec<_> = into.chain(out.map(|at| ("out", at, flows.slice_in[at]))).collect();
    let listed = all.iter().take(MOST_FLOWS).map(|&(direction, at, other)| {
        json!({"direction": direction, "kind": flows.kind[at].as_str(), "id": other, "name": trace.name(other)})
    });
    (listed.collect(), all.len())
}

pub fn sample(snapshot: &Snapshot, id: u32) -> Option<Value> {
    let (trace, samples, at) = (&snapshot.trace, &snapshot.trace.samples, id as usize);
    let (&ts, track) = (samples.ts.get(at)?, samples.track[at]);
    let frame = |id: u32| trace.frames.get(id as usize);
    let stack = std::iter::successors(frame(samples.frame[at]), |callee| frame(callee.parent)).map(
        |frame| {
            let file = Some(trace.names.strings.get(frame.file)).filter(|file| !file.is_empty());
            json!({"name": trace.names.strings.get(frame.name), "file": file, "line": frame.line})
        },
    );
    Some(json!({
        "id": id,
        "track": track,
        "start": (ts != NO_TIME).then(|| relative(snapshot, track, ts)),
        "weight": samples.weight[at],
        "unit": samples.unit[at].as_str(),
        "stack": stack.take(MOST_FRAMES).collect::<Vec<_>>(),
    }))
}

//! All that is known of one slice or one sample.

use serde_json::{Value, json};
use tracewell_model::json::{members, value_text};
use tracewell_model::{FlowKind, Kind, NO_TIME, NONE, Trace, TrackKind};

use super::Place;
use crate::session::Snapshot;

const MOST_FLOWS: usize = 100;
const MOST_PARENTS: usize = 200;
const MOST_FRAMES: usize = 1000;

pub fn slice(snapshot: &Snapshot, id: u32, brief: bool) -> Option<Value> {
    let (trace, slices, at) = (&snapshot.trace, &snapshot.trace.slices, id as usize);
    let (&ts, parent, place) = (slices.ts.get(at)?, slices.parent[at], Place::of(snapshot, id));
    let (args, (flows, flow_count), (launched, launched_count)) = match brief {
        true => Default::default(),
        false => (args(trace, at), flows(snapshot, id), launched(snapshot, id)),
    };
    let named = |id: u32| json!({"id": id, "name": trace.name(id)});
    let parents = trace.ancestors(id).take(if brief { 0 } else { MOST_PARENTS });
    let row = &trace.rows[trace.row_of(id)].slices;
    Some(json!({
        "id": id,
        "sql_id": trace.shown_id(id),
        "name": trace.name(id),
        "category": trace.names.category(slices.label[at]),
        "kind": trace.label(id).kind.as_str(),
        "mirror": snapshot.index.mirrors.contains(trace, id),
        "track": place.track,
        "row": place.row,
        "depth": slices.depth[at],
        "start": place.start,
        "ts_ns": ts.to_string(),
        "dur": slices.dur[at],
        "self_dur": slices.self_dur[at],
        "unfinished": slices.unfinished.value(at),
        "parent": (parent != NONE).then(|| named(parent)),
        "parents": parents.map(named).collect::<Vec<_>>(),
        "previous": (id > row.start).then(|| id - 1),
        "next": (id + 1 < row.end).then_some(id + 1),
        "args": args,
        "flows": flows,
        "flow_count": flow_count,
        "launched": launched,
        "launched_count": launched_count,
    }))
}

fn args(trace: &Trace, slice: usize) -> Vec<(String, String)> {
    trace.args.reader().json(trace.slices.event[slice]).map(pairs).unwrap_or_default()
}

/// Each key of an event's arguments, with its value as text.
pub fn pairs(args: String) -> Vec<(String, String)> {
    match members(&args) {
        Some(members) => {
            members.into_iter().map(|(key, value)| (key, value_text(value).into_owned())).collect()
        }
        None => vec![("args".into(), args.clone())],
    }
}

/// The first of a slice's flows, and their number.
fn flows(snapshot: &Snapshot, id: u32) -> (Vec<Value>, usize) {
    let (trace, flows) = (&snapshot.trace, &snapshot.trace.flows);
    let into = (0..flows.kind.len())
        .filter(|&at| flows.slice_in[at] == id)
        .map(|at| ("in", at, flows.slice_out[at]));
    let out = flows.slice_out.partition_point(|&out| out < id)
        ..flows.slice_out.partition_point(|&out| out <= id);
    let all: Vec<_> = into.chain(out.map(|at| ("out", at, flows.slice_in[at]))).collect();
    let listed = all.iter().take(MOST_FLOWS).map(|&(direction, at, other)| {
        json!({"direction": direction, "kind": flows.kind[at].as_str(), "id": other, "name": trace.name(other),
            "place": Place::of(snapshot, other)})
    });
    (listed.collect(), all.len())
}

/// The earliest of the launches by the slices within a slice, and their number.
fn launched(snapshot: &Snapshot, id: u32) -> (Vec<Value>, usize) {
    let (trace, flows, layer) = (&snapshot.trace, &snapshot.trace.flows, snapshot.slices());
    let (at, row) = (id as usize, trace.row_of(id));
    let window = layer.ts[at]..layer.ts[at] + layer.dur[at];
    let track = trace.rows[row].track;
    // An annotation of a thread names all that the thread does meanwhile, in whichever lane.
    let spans_lanes = matches!(trace.label(id).kind, Kind::Annotation | Kind::Step)
        && trace.tracks[track as usize].kind == TrackKind::Thread;
    let below = trace.rows[row + 1..].iter().take_while(|row| row.depth > 0);
    let other_lanes = (layer.rows_on(track).iter())
        .filter(|other| spans_lanes && other.lane != trace.rows[row].lane);
    let within = below.map(|row| layer.touching(row, &window)).take_while(|ids| !ids.is_empty());
    let within = within.chain(other_lanes.map(|row| layer.touching(row, &window)));
    let before = |slice: usize| flows.slice_out.partition_point(|&out| (out as usize) < slice);
    let mut all: Vec<usize> = within.flat_map(|ids| before(ids.start)..before(ids.end)).collect();
    let starts_within = |at: usize| layer.ts[flows.slice_out[at] as usize] >= window.start;
    all.retain(|&at| flows.kind[at] == FlowKind::Launch && starts_within(at));
    all.sort_by_key(|&at| layer.ts[flows.slice_out[at] as usize]);
    let listed = all.iter().take(MOST_FLOWS).map(|&at| {
        let [from, other] = [flows.slice_out[at], flows.slice_in[at]];
        json!({"id": other, "name": trace.name(other),
            "from": Place::of(snapshot, from), "place": Place::of(snapshot, other)})
    });
    (listed.collect(), all.len())
}

/// The call in this row of a flame chart that starts with a sample.
fn call(snapshot: &Snapshot, sample: u32, row: usize) -> Option<Value> {
    let (samples, calls) = (&snapshot.trace.samples, snapshot.calls());
    let (track, ts) = (samples.track[sample as usize], samples.ts[sample as usize]);
    let ids = calls.rows_on(track).get(row.checked_sub(1)?)?.ids();
    let first = ids.start + calls.ts[ids.clone()].partition_point(|&start| start < ts);
    let at =
        (first..ids.end).take_while(|&at| calls.ts[at] == ts).find(|&at| calls.id(at) == sample)?;
    let later = &samples.ts[sample as usize..snapshot.trace.tracks[track as usize].content.end];
    Some(json!({
        "name": snapshot.trace.names.strings.get(calls.name(at)),
        "row": row,
        "dur": calls.dur[at],
        "self_dur": calls.self_dur[at],
        "samples": later.partition_point(|&later| later < ts + calls.dur[at]).max(1),
    }))
}

pub fn sample(snapshot: &Snapshot, id: u32, row: usize) -> Option<Value> {
    let (trace, samples, at) = (&snapshot.trace, &snapshot.trace.samples, id as usize);
    let (&ts, track) = (samples.ts.get(at)?, samples.track[at]);
    let frame = |id: u32| trace.frames.get(id as usize);
    let stack = std::iter::successors(frame(samples.frame[at]), |callee| frame(callee.parent)).map(
        |frame| {
            let file = Some(trace.names.strings.get(frame.file)).filter(|file| !file.is_empty());
            json!({"name": trace.names.strings.get(frame.name), "file": file, "line": frame.line})
        },
    );
    let call = call(snapshot, id, row);
    // A call's stack ends with the call.
    let callees = call.as_ref().map_or(0, |_| trace.stack(samples.frame[at]).count() - row);
    Some(json!({
        "id": id,
        "call": call,
        "track": track,
        "start": (ts != NO_TIME).then(|| snapshot.relative(track, ts)),
        "weight": samples.weight[at],
        "unit": samples.unit[at].as_str(),
        "stack": stack.skip(callees).take(MOST_FRAMES).collect::<Vec<_>>(),
    }))
}

//! V8's `.cpuprofile`, from Chrome and Node: a call tree, and the node of each sample.

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use tracewell_io::Cause;
use tracewell_io::content::Content;
use tracewell_io::json::document::has_member;
use tracewell_model::{NONE, ParsedFile, Unit};

use crate::builder::Builder;
use crate::document::Document;
use crate::format::{Format, Options};

pub(crate) const FORMAT: Format = Format::new("cpuprofile", sniff, read);

/// Each level of the old, nested form is scanned once for every level above it.
const MAX_NESTED_DEPTH: usize = 2000;

fn sniff(head: &[u8]) -> bool {
    has_member(head, "nodes", "\"callFrame\"")
        || has_member(head, "head", "\"functionName\"")
        || has_member(head, "timeDeltas", "[")
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Profile<'a> {
    nodes: Vec<Node>,
    /// The old form's root.
    #[serde(borrow)]
    head: Option<&'a RawValue>,
    samples: Vec<u64>,
    /// Microseconds, as are the others.
    start_time: f64,
    time_deltas: Vec<f64>,
    timestamps: Vec<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    id: u64,
    call_frame: CallFrame,
    parent: Option<u64>,
    children: Vec<u64>,
    hit_count: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CallFrame {
    function_name: String,
    pub url: String,
    /// Counted from 0.
    line_number: Option<i32>,
}

impl CallFrame {
    pub fn name(&self) -> &str {
        if self.function_name.is_empty() { "(anonymous)" } else { &self.function_name }
    }

    pub fn line(&self) -> Option<i32> {
        self.line_number.filter(|&line| line >= 0).map(|line| line.saturating_add(1))
    }
}

/// A node of the old form. Its children stay text, since stacks are deeper than a parser recurses.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Nested<'a> {
    id: u64,
    function_name: String,
    url: String,
    /// Counted from 1.
    line_number: i32,
    hit_count: i64,
    #[serde(borrow)]
    children: Vec<&'a RawValue>,
}

fn read(content: Content, _: Options) -> Result<ParsedFile, Cause> {
    let mut builder = Builder::default();
    let later = ["startTime", "samples", "timeDeltas", "timestamps"];
    Document::read(content, &mut builder)?.salvage(builder, &later, |text, builder| {
        build(serde_json::from_str(text)?, builder);
        Ok(())
    })
}

fn build(mut profile: Profile, builder: &mut Builder) {
    flatten(profile.head, &mut profile.nodes, builder);
    let mut frames = frames(&profile.nodes, builder);
    let (timed, untimed) = (builder.only_track(None, None), builder.only_track(None, None));
    let mut clock = (profile.start_time * 1000.0) as i64;
    let deltas = profile.time_deltas.iter().map(|delta| {
        clock = clock.saturating_add((delta * 1000.0).round() as i64);
        clock
    });
    let mut times = deltas.chain(profile.timestamps.iter().map(|ts| (ts * 1000.0) as i64));
    for node in &profile.samples {
        let frame = *frames.entry(*node).or_insert_with(|| builder.unknown_stack(node));
        let ts = times.next();
        builder.sample(if ts.is_some() { timed } else { untimed }, ts, frame, 1, Unit::Count);
    }
    // The counts do not quite add up to the samples, so they only stand in for those.
    for node in profile.nodes.iter().filter(|node| profile.samples.is_empty() && node.hit_count > 0)
    {
        builder.sample(untimed, None, frames[&node.id], node.hit_count, Unit::Count);
    }
}

fn flatten(head: Option<&RawValue>, nodes: &mut Vec<Node>, builder: &mut Builder) {
    let mut waiting = Vec::from_iter(head.map(|head| (head, None, 0)));
    while let Some((text, parent, depth)) = waiting.pop() {
        let parsed =
            (depth < MAX_NESTED_DEPTH).then(|| serde_json::from_str::<Nested>(text.get()).ok());
        let Some(Nested { id, function_name, url, line_number, hit_count, children }) =
            parsed.flatten()
        else {
            builder.report_losses(
                "damaged_profile",
                1,
                "a part of the call tree is damaged or too deep, and was skipped",
            );
            continue;
        };
        waiting.extend(children.into_iter().map(|child| (child, Some(id), depth + 1)));
        let call_frame = CallFrame { function_name, url, line_number: line_number.checked_sub(1) };
        nodes.push(Node { id, call_frame, parent, hit_count, children: Vec::new() });
    }
}

/// The frame of each node. `(root)` is no function, and gets none.
fn frames(nodes: &[Node], builder: &mut Builder) -> HashMap<u64, u32> {
    let mut unvisited: HashMap<u64, &Node> = nodes.iter().map(|node| (node.id, node)).collect();
    let parents: HashMap<u64, u64> = (nodes.iter())
        .flat_map(|node| {
            node.children
                .iter()
                .map(|&child| (child, node.id))
                .chain(node.parent.map(|parent| (node.id, parent)))
        })
        .collect();
    let mut frames = HashMap::default();
    for node in nodes {
        // Each node is taken once, which also ends a cycle.
        let ancestors = std::iter::successors(Some(node.id), |id| parents.get(id).copied());
        let path: Vec<&Node> = ancestors.map_while(|id| unvisited.remove(&id)).collect();
        for Node { id, call_frame: call, .. } in path.into_iter().rev() {
            let caller = parents.get(id).and_then(|parent| frames.get(parent).copied());
            let function = builder.function(call.name(), &call.url, call.line().map(i64::from));
            let is_root = caller.is_none() && call.name() == "(root)";
            frames.insert(
                *id,
                if is_root { NONE } else { builder.call(caller.unwrap_or(NONE), function) },
            );
        }
    }
    frames
}

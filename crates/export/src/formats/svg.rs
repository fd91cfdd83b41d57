//! Writes a flame graph.
//!
//! inferno takes the text of every stack at once, which is quadratic in their depth. So it draws only
//! the page, with its script for zoom and search, and the frames are drawn here from the tree.

use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;
use inferno::flamegraph::{self, Options};
use tracewell_model::text::{grouped, printable};
use tracewell_model::{Strings, Trace, Unit};

use super::folded::{NO_STACK, frame_text};
use crate::format::{Format, LeftOut, Request};
use crate::left_out::Omissions;
use crate::provenance::caveats;
use crate::weights::Weights;

/// A flame graph.
pub static FORMAT: Format = Format {
    name: "svg",
    label: "Flame graph SVG",
    suffixes: &[".svg"],
    is_binary: false,
    uses_stacks: true,
    allows_compression: true,
    default_compression: None,
    write,
};

fn write(
    trace: &Arc<Trace>,
    request: Request,
    out: &mut (dyn Write + Send),
) -> io::Result<LeftOut> {
    let weights = Weights::new(trace, request.stacks)?;
    write_graph(&weights, request.title, out)?;
    Ok(Omissions::new(trace)
        .events_outside(&weights)
        .negative_stacks(&weights)
        .unused_measures(&[])
        .ranks()
        .exits()
        .finish())
}

/// A frame of less than this share of the whole is too narrow to draw, and counts as its caller.
const MIN_SHARE: f64 = 1e-4;
/// In pixels, until the script fits the graph to its window.
const PAGE_WIDTH: f64 = 1200.0;
const TEXT_INDENT: f64 = 3.0;

/// A function under one caller. The first is the root, and each comes after its caller.
#[derive(Default)]
struct Node {
    name: u32,
    caller: usize,
    self_weight: u64,
    total: u64,
    callees: Vec<usize>,
}

/// Where a node is drawn.
struct Placed {
    node: usize,
    start: u64,
    depth: usize,
}

fn write_graph(weights: &Weights, title: &str, out: &mut dyn Write) -> io::Result<()> {
    let (nodes, names) = by_function(weights)?;
    let (placed, whole) = (lay_out(&nodes, &names), nodes[0].total);
    let mut options = Options::default();
    options.title = markup_safe(title);
    options.subtitle = Some(markup_safe(&caveats(weights.trace).join(". ")))
        .filter(|subtitle| !subtitle.is_empty());
    let depth = placed.iter().map(|frame| frame.depth).max().unwrap_or(0).max(1);
    let Page { head, top } = Page::new(&mut options, depth, whole)?;
    out.write_all(head.as_bytes())?;

    let unit = match (weights.unit, weights.measure) {
        (Unit::Count, measure) => escaped(&markup_safe(measure.unwrap_or("samples"))),
        (unit, _) => unit.as_str().into(),
    };
    let letter_width = options.font_size as f64 * options.font_width;
    let height = options.frame_height - 1;
    for frame in placed {
        let Node { name, total, .. } = nodes[frame.node];
        let name = names.get(name);
        let [x, width] = [frame.start, total].map(|weight| 100.0 * weight as f64 / whole as f64);
        let share = if frame.depth == 0 { "100".into() } else { format!("{width:.2}") };
        let y = top + (depth - frame.depth) * options.frame_height;
        let room = (width / 100.0 * PAGE_WIDTH / letter_width) as usize;
        let label = match room {
            0..3 => String::new(),
            _ if name.chars().count() < room => name.to_owned(),
            _ => name.chars().take(room - 2).chain(['.', '.']).collect(),
        };
        write!(
            out,
            "<g><title>{} ({} {unit}, {share}%)</title>\
             <rect x=\"{x:.4}%\" y=\"{y}\" width=\"{width:.4}%\" height=\"{height}\" fill=\"{}\" fg:x=\"{}\" fg:w=\"{total}\"/>\
             <text x=\"{:.4}%\" y=\"{}\">{}</text></g>",
            escaped(name),
            grouped(total),
            colour(name),
            frame.start,
            x + 100.0 * TEXT_INDENT / PAGE_WIDTH,
            y as f64 + height as f64 / 2.0 + TEXT_INDENT,
            escaped(&label),
        )?;
    }
    out.write_all(b"</svg></svg>")
}

/// Joins the lines of each function.
fn by_function(Weights { trace, tree, .. }: &Weights) -> io::Result<(Vec<Node>, Strings)> {
    let mut names = Strings::default();
    let mut nodes = vec![Node { name: names.intern("all"), ..Node::default() }];
    let mut index = HashMap::default();
    let mut add = |caller: usize, name: u32, weight: i64| {
        let at = *index.entry((caller, name)).or_insert_with(|| {
            let at = nodes.len();
            nodes.push(Node { name, caller, ..Node::default() });
            nodes[caller].callees.push(at);
            at
        });
        nodes[at].self_weight = nodes[at].self_weight.saturating_add(weight.max(0) as u64);
        at
    };
    let (mut spelled, mut node_of) = (HashMap::default(), Vec::new());
    for (frame, &weight) in tree.nodes.iter().zip(&tree.self_weight) {
        let spell = || names.intern(&frame_text(trace.names.strings.get(frame.name)));
        let name = *spelled.entry(frame.name).or_insert_with(spell);
        let caller = frame.parent.get().map_or(0, |parent| node_of[parent.index()]);
        node_of.push(add(caller, name, weight));
    }
    add(0, names.intern(NO_STACK), tree.without_stack);
    for at in (1..nodes.len()).rev() {
        let (caller, total) =
            (nodes[at].caller, nodes[at].total.saturating_add(nodes[at].self_weight));
        (nodes[at].total, nodes[caller].total) = (total, nodes[caller].total.saturating_add(total));
    }
    match i64::try_from(nodes[0].total) {
        Ok(_) => Ok((nodes, names)),
        Err(_) => Err(io::Error::other("the weights are too large to add up")),
    }
}

/// A node's self_weight weight lies on its left, and its callees follow by name.
fn lay_out(nodes: &[Node], names: &Strings) -> Vec<Placed> {
    let min_weight = MIN_SHARE * nodes[0].total as f64;
    let (mut placed, mut due) = (Vec::new(), vec![Placed { node: 0, start: 0, depth: 0 }]);
    while let Some(frame) = due.pop() {
        let mut callees = nodes[frame.node].callees.clone();
        callees.sort_unstable_by_key(|&callee| names.get(nodes[callee].name));
        let mut start = frame.start + nodes[frame.node].self_weight;
        for node in callees {
            if nodes[node].total as f64 >= min_weight {
                due.push(Placed { node, start, depth: frame.depth + 1 });
            }
            start += nodes[node].total;
        }
        placed.push(frame);
    }
    placed.reverse();
    placed
}

/// All that precedes the frames.
struct Page {
    head: String,
    /// Where the deepest frames lie.
    top: usize,
}

impl Page {
    /// Has inferno draw one stack of this depth and weight, and keeps the rest.
    fn new(options: &mut Options, depth: usize, weight: u64) -> io::Result<Self> {
        let (stack, mut drawn) = (format!("{} {weight}", vec!["f"; depth].join(";")), Vec::new());
        flamegraph::from_lines(options, [stack.as_str()], &mut drawn)?;
        let drawn = String::from_utf8_lossy(&drawn);
        let page = drawn.find("<svg id=\"frames\"").and_then(|container| {
            let (head, frames) = drawn.split_at(container + drawn[container..].find('>')? + 1);
            let tops =
                frames.split(" y=\"").filter_map(|rest| rest.split('"').next()?.parse().ok());
            Some(Self { head: head.to_owned(), top: tops.min()? })
        });
        page.ok_or_else(|| io::Error::other("the flame graph's page has no place for frames"))
    }
}

/// Without the characters that XML forbids.
fn markup_safe(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// A warm colour that depends on the name alone.
fn colour(name: &str) -> String {
    let mut checksum = flate2::Crc::new();
    checksum.update(name.as_bytes());
    let [red, green, blue, _] = checksum.sum().to_le_bytes().map(u32::from);
    format!("rgb({},{},{})", 205 + red * 50 / 255, 60 + green * 170 / 255, blue * 55 / 255)
}

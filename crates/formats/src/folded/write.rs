//! Writes folded stacks, and the flame graph that is drawn from them.

use std::borrow::Cow;
use std::io::{self, Write};

use inferno::flamegraph;
use tracewell_model::text::printable;
use tracewell_model::{Frame, Unit};

use crate::export::Weights;

/// Stands for the frames of a sample that has none.
const NO_STACK: &str = "(no stack)";

/// A frame of less than this share of the whole is too narrow to draw, and counts as its caller.
const NARROWEST: i64 = 20_000;

/// `text` as one frame: without separators, and not to be taken for a comment.
fn frame_text(text: &str) -> String {
    let text =
        printable(text.trim()).replace(';', ":").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    match text.split_once(' ') {
        _ if text.is_empty() => "(unnamed)".into(),
        Some((mark @ ("#" | "//"), rest)) => format!("{mark}\u{a0}{rest}"),
        _ => text,
    }
}

/// Gives `take` the stack and weight of each node that has any.
fn lines(
    weights: &Weights,
    own: &[i64],
    spell: impl Fn(&Frame) -> String,
    mut take: impl FnMut(&str, i64) -> io::Result<()>,
) -> io::Result<()> {
    let (tree, mut spelled) = (&weights.tree, foldhash::HashMap::default());
    let mut line = String::new();
    for (node, &weight) in own.iter().enumerate().filter(|&(_, &weight)| weight > 0) {
        line.clear();
        for frame in tree.path(node).collect::<Vec<_>>().into_iter().rev() {
            line.extend([
                spelled
                    .entry((frame.name, frame.file, frame.line))
                    .or_insert_with(|| spell(frame))
                    .as_str(),
                ";",
            ]);
        }
        take(&line[..line.len() - 1], weight)?;
    }
    if tree.without_stack > 0 { take(NO_STACK, tree.without_stack) } else { Ok(()) }
}

/// A frame with a line is spelled as py-spy does it.
pub(crate) fn write(weights: &Weights, out: &mut dyn Write) -> io::Result<()> {
    let text = |id| weights.trace.names.strings.get(id);
    let spell = |frame: &Frame| match frame.line {
        Some(line) => frame_text(&format!("{} ({}:{line})", text(frame.name), text(frame.file))),
        None => frame_text(text(frame.name)),
    };
    lines(weights, &weights.tree.own, spell, |stack, weight| writeln!(out, "{stack} {weight}"))
}

pub(crate) fn write_svg(weights: &Weights, title: &str, out: &mut dyn Write) -> io::Result<()> {
    let tree = &weights.tree;
    let sum = tree.own.iter().map(|&weight| i128::from(weight.max(0))).sum::<i128>()
        + i128::from(tree.without_stack.max(0));
    let whole =
        i64::try_from(sum).map_err(|_| io::Error::other("the weights are too large to add up"))?;
    let (mut own, totals) = (tree.own.clone(), tree.totals());
    for (at, node) in tree.nodes.iter().enumerate().rev() {
        if totals[at] < whole / NARROWEST && (node.parent as usize) < at {
            own[node.parent as usize] =
                own[node.parent as usize].saturating_add(std::mem::take(&mut own[at]));
        }
    }
    let spell = |frame: &Frame| {
        let text = frame_text(weights.trace.names.strings.get(frame.name));
        // A number at the end would be taken for the weight of a second profile.
        match text
            .rsplit_once(' ')
            .filter(|(_, last)| last.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'))
        {
            Some((name, number)) => format!("{name}\u{a0}{number}"),
            None => text,
        }
    };
    let mut stacks = Vec::new();
    lines(weights, &own, spell, |stack, weight| {
        stacks.push(format!("{stack} {weight}"));
        Ok(())
    })?;
    let mut options = flamegraph::Options::default();
    (options.title, options.deterministic) = (printable(title).into_owned(), true);
    let counted: Cow<str> = match (weights.unit, weights.measure) {
        (Unit::Count, measure) => printable(measure.unwrap_or("samples")),
        (unit, _) => unit.as_str().into(),
    };
    options.count_name = counted.into_owned();
    flamegraph::from_lines(&mut options, stacks.iter().map(String::as_str), out)
}

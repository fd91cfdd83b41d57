//! Writes folded stacks.

use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;
use tracewell_model::Trace;
use tracewell_model::text::printable;

use crate::call_path::CallPath;
use crate::format::{Format, LeftOut, Request};
use crate::left_out::Omissions;
use crate::weights::Weights;

/// Folded stacks: lines of `root;…;leaf count`.
pub static FORMAT: Format = Format {
    name: "folded",
    label: "Folded stacks",
    suffixes: &[".folded", ".collapsed", ".txt"],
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
    write_stacks(&weights, out)?;
    Ok(Omissions::new(trace)
        .events_outside(&weights)
        .negative_stacks(&weights)
        .unused_measures(&[])
        .ranks()
        .exits()
        .caveats()
        .finish())
}

/// Stands for the frames of a sample that has none.
pub(super) const NO_STACK: &str = "(no stack)";

/// `text` as one frame: without separators, and not to be taken for a comment.
pub(super) fn frame_text(text: &str) -> String {
    let text =
        printable(text.trim()).replace(';', ":").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    match text.split_once(' ') {
        _ if text.is_empty() => "(unnamed)".into(),
        Some((mark @ ("#" | "//"), rest)) => format!("{mark}\u{a0}{rest}"),
        _ => text,
    }
}

/// A frame with a line is spelled as py-spy does it.
fn write_stacks(Weights { trace, tree, .. }: &Weights, out: &mut dyn Write) -> io::Result<()> {
    let text = |id| trace.names.strings.get(id);
    let mut spelled = HashMap::default();
    // The path's frames, each with a `;`, and for each depth how many bytes lead up to it.
    let (mut path, mut stack, mut lengths) = (CallPath::new(tree), String::new(), vec![0]);
    for (node, &weight) in
        tree.nodes.ids().zip(&tree.self_weight).filter(|&(_, &weight)| weight > 0)
    {
        let (shared, added) = path.move_to(Some(node));
        lengths.truncate(shared + 1);
        stack.truncate(lengths[shared]);
        for frame in added.iter().map(|&node| tree.nodes[node]) {
            let spell = || match frame.line {
                Some(line) => {
                    frame_text(&format!("{} ({}:{line})", text(frame.name), text(frame.file)))
                }
                None => frame_text(text(frame.name)),
            };
            stack.push_str(
                spelled.entry((frame.name, frame.file, frame.line)).or_insert_with(spell),
            );
            stack.push(';');
            lengths.push(stack.len());
        }
        writeln!(out, "{} {weight}", &stack[..stack.len() - 1])?;
    }
    if tree.without_stack > 0 {
        writeln!(out, "{NO_STACK} {}", tree.without_stack)?;
    }
    Ok(())
}

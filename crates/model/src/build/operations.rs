//! Puts asynchronous operations on tracks: one per process and name of the outermost slice.

use foldhash::HashMap;

use super::pair::{Paired, pair};
use crate::parsed::{AsyncEvent, Edge, ParsedTrack, Span};
use crate::{ParsedFile, TrackKind};

/// Pairs the asynchronous events and moves them to tracks. The slices under one outermost slice
/// form a nesting group.
pub(super) fn assign_tracks(file: &mut ParsedFile) -> Paired {
    let mut events = std::mem::take(&mut file.async_events);
    events.sort_by_key(|event| (event.key, event.process));
    let mut paired = Paired::default();
    let mut tracks = HashMap::default();
    for operation in events.chunk_by(|a, b| a.key == b.key) {
        let (mut spans, rest) = pair_operation(operation, file);
        paired = paired.join(rest);
        let end = |span: &Span| if span.dur < 0 { i64::MAX } else { span.end() };
        spans.sort_by_key(|(process, span)| (*process, span.ts, -end(span), span.event));
        // An id may be used again, so one key can hold several outermost slices.
        let mut outermost: Option<(u32, Span)> = None;
        for (process, span) in spans {
            let (_, root) = outermost
                .filter(|(owner, root)| *owner == process && span.ts < end(root))
                .unwrap_or((process, span));
            outermost = Some((process, root));
            let name = file.names.label(root.label).name;
            let track = *tracks.entry((process, name)).or_insert_with(|| {
                file.tracks.push(ParsedTrack {
                    process,
                    kind: TrackKind::Async,
                    name: Some(file.names.strings.get(name).to_owned()),
                    ..Default::default()
                });
                file.tracks.len() - 1
            });
            file.tracks[track].spans.push(span);
            file.families.insert(span.event, root.event);
        }
    }
    paired
}

/// Pairs within each process first, since processes often count their ids same_role, and then across.
fn pair_operation(operation: &[AsyncEvent], file: &ParsedFile) -> (Vec<(u32, Span)>, Paired) {
    let (mut spans, mut processes) = (Vec::new(), Vec::new());
    let mut paired = Paired::default();
    for events in operation.chunk_by(|a, b| a.process == b.process) {
        let (first, mut ends) = (spans.len(), Vec::new());
        for event in events {
            match event.edge {
                Edge::Span(span) => spans.push(span),
                Edge::End(end) => ends.push(end),
            }
        }
        processes.resize(spans.len(), events[0].process);
        paired = paired.join(pair(&mut spans[first..], ends, &file.names));
    }
    let across = pair(&mut spans, std::mem::take(&mut paired.unmatched_ends), &file.names);
    (processes.into_iter().zip(spans).collect(), paired.join(across))
}

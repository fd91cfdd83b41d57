//! Our own recordings.

mod clock;
mod definitions;
mod demangle;
mod devices;
mod endings;
mod events;
mod names;
mod routine;

use std::io;
use std::path::Path;

use tracewell_journal::{Contents, Fault, Kind};
use tracewell_model::{Draft, Severity, Trace};

use self::clock::Clock;
use self::definitions::Definitions;
use self::events::Replay;
use crate::builder::Builder;
use crate::registry::Format;
use crate::{Cause, name_of};

pub(crate) const FORMAT: Format = Format {
    name: "tracewell",
    sniff: tracewell_journal::is_journal,
    read: |content, _| {
        let is_live = content.path.as_deref().is_some_and(tracewell_journal::is_live);
        let contents =
            Contents::read(content).map_err(|error| Cause::Unsupported(error.to_string()))?;
        draft(&contents, if is_live { Extent::SoFar } else { Extent::All })
    },
};

/// The latest part of a recording that may still grow: about `bytes` of it, and all that is open.
pub fn latest(path: &Path, bytes: usize) -> io::Result<Trace> {
    let contents = Contents::latest(path, bytes / tracewell_journal::CHUNK)?;
    let draft = draft(&contents, Extent::Latest).map_err(io::Error::other)?;
    Trace::build(vec![Draft { path: name_of(path), format: FORMAT.name, ..draft }])
        .map_err(io::Error::other)
}

/// What has been read of a recording.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    /// All, and its writers are gone.
    All,
    /// All that its writers have written yet. It is not complete.
    SoFar,
    /// The part for a live view.
    Latest,
}

/// How often a thread's events break off, and for how long before the end none do.
struct Gaps {
    count: u64,
    whole_ns: i64,
}

fn draft(contents: &Contents, extent: Extent) -> Result<Draft, Cause> {
    let mut builder = Builder::default();
    builder.draft.host = Some(contents.settings.host.clone()).filter(|host| !host.is_empty());
    report_faults(contents, &mut builder);
    let definitions = Definitions::read(contents, &mut builder);
    let mut replay = Replay::new(builder, &definitions, Clock::new(&contents.chunks));
    for chunk in contents.chunks.iter().filter(|chunk| chunk.kind == Kind::Events) {
        replay.chunk(chunk, &contents.layouts);
    }
    let is_finished = contents.status.is_some_and(|status| status.final_length.is_some());
    let gaps = Gaps {
        count: replay.gaps,
        whole_ns: replay.latest_ts().saturating_sub(replay.whole_since),
    };
    let mut builder = replay.finish(is_finished, extent == Extent::Latest);
    report_status(contents, gaps, extent, &mut builder);
    // That nothing had been recorded when the writers died is an answer too.
    if contents.faults.is_empty() { Ok(builder.finish_anyway()) } else { builder.finish() }
}

fn report_faults(contents: &Contents, builder: &mut Builder) {
    for fault in &contents.faults {
        match fault {
            Fault::Header => builder.lose(
                "damaged_header",
                Some(0),
                "the header is damaged, so it is not known whether the recording is whole",
            ),
            Fault::Damage(offset) => {
                builder.lose("damaged_chunk", Some(*offset), "a chunk is damaged or cut")
            }
            Fault::Erased(offset) => {
                builder.lose("missing_chunk", Some(*offset), "a chunk has been replaced by zeros")
            }
            Fault::Stopped(offset, error) => {
                builder.lose("unreadable", Some(*offset), format!("reading stopped here: {error}"))
            }
        }
    }
}

fn report_status(contents: &Contents, gaps: Gaps, extent: Extent, builder: &mut Builder) {
    let is_live = extent == Extent::Latest;
    let status = contents.status.unwrap_or_default();
    if let Some(errno) = status.errno {
        let error = io::Error::from_raw_os_error(errno);
        builder.lose(
            "disk_full",
            None,
            format!("the file could not grow, which ended the recording: {error}"),
        );
    }
    match status.final_length {
        Some(length) if contents.length < length => {
            builder.lose(
                "ends_early",
                Some(contents.length),
                format!("the file is cut; it had {length} bytes"),
            );
        }
        None if contents.status.is_some() && !is_live && !status.is_ended => {
            let message = match extent {
                Extent::SoFar => "it is still being recorded; this is what it holds so far",
                _ => {
                    "no recorder has finished the recording: it was killed, or this is an early copy"
                }
            };
            builder.lose("ends_early", None, message);
        }
        _ => {}
    }
    let whole = match gaps.count {
        0 => String::new(),
        _ => format!("; they are whole for the last {:.3} s", gaps.whole_ns.max(0) as f64 / 1e9),
    };
    if status.recycled > 0 {
        builder.note(
            "ring",
            1,
            format!("the ring was full, so only the latest events are kept{whole}"),
        );
    }
    if contents.left_out > 0 {
        builder.note(
            "latest_part",
            1,
            format!("while the recording runs, only its latest events are shown{whole}"),
        );
    } else if status.recycled == 0 && contents.faults.is_empty() && !is_live {
        builder.draft.problems.add(
            Severity::Loss,
            "missing_chunk",
            gaps.count,
            contents.first_hole,
            || "a thread's chunk is missing, with its events".into(),
        );
    }
}

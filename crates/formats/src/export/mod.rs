//! Writes a trace in another format.

mod layout;

use std::io::{self, Write};

pub(crate) use self::layout::{Edge, Layout, time_span};
use flate2::write::GzEncoder;
use tracewell_model::calls::CallTree;
use tracewell_model::{NO_TIME, Trace, Unit};

use crate::{chrome, folded, parquet, perfetto, pprof, speedscope};

/// A format that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Chrome's Trace Event JSON.
    Chrome,
    /// Perfetto's protobuf.
    Perfetto,
    /// speedscope's JSON.
    Speedscope,
    /// Folded stacks.
    Folded,
    /// pprof, which is always gzipped.
    Pprof,
    /// A flame graph.
    Svg,
    /// The stored form.
    Parquet,
}

/// What a format that holds only call stacks is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stacks {
    /// The samples' weights.
    Samples,
    /// As by default, but a profile with samples that have no time comes before any other.
    UntimedFirst,
    /// The slices' own time.
    Slices,
}

/// What a file is compressed with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// gzip.
    Gzip,
    /// Zstandard.
    Zstd,
}

/// What to write.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The format.
    pub target: Target,
    /// By default, the samples if there are any.
    pub stacks: Option<Stacks>,
    /// Around the whole file.
    pub compression: Option<Compression>,
    /// For formats that have a heading.
    pub title: &'a str,
}

/// Weights by call path.
pub(crate) struct Weights<'a> {
    pub trace: &'a Trace,
    pub tree: CallTree,
    pub unit: Unit,
    pub measure: Option<&'a str>,
}

/// Writes `trace` to `out`. Returns how many there are of each thing that the format has no place for.
pub fn write(
    trace: &Trace,
    request: Request,
    out: &mut (dyn Write + Send),
) -> io::Result<Vec<(usize, &'static str)>> {
    let mut left_out = match request
        .compression
        .or((request.target == Target::Pprof).then_some(Compression::Gzip))
    {
        None => write_plain(trace, request, out)?,
        Some(Compression::Gzip) => {
            let mut encoder = io::BufWriter::new(GzEncoder::new(out, flate2::Compression::new(4)));
            let left_out = write_plain(trace, request, &mut encoder)?;
            encoder.into_inner()?.finish()?;
            left_out
        }
        Some(Compression::Zstd) => {
            let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            let left_out = write_plain(trace, request, &mut encoder)?;
            encoder.finish()?;
            left_out
        }
    };
    left_out.retain(|&(count, _)| count > 0);
    Ok(left_out)
}

fn write_plain(
    trace: &Trace,
    request: Request,
    out: &mut (dyn Write + Send),
) -> io::Result<Vec<(usize, &'static str)>> {
    let (slices, samples) = (trace.slices.ts.len(), trace.samples.ts.len());
    let mut left_out =
        vec![(trace.counters.ts.len(), "counter values"), (trace.flows.kind.len(), "flows")];
    let nothing =
        |reason: &str| Err(io::Error::other(format!("there is nothing to write: {reason}")));
    match request.target {
        Target::Chrome => chrome::write(trace, out).map(|()| Vec::new()),
        Target::Parquet => parquet::write(trace, out).map(|()| Vec::new()),
        Target::Perfetto => {
            let untimed = trace.samples.ts.iter().filter(|&&ts| ts == NO_TIME).count();
            if trace.span.is_none() && untimed > 0 {
                return nothing(
                    "these samples carry no times, which Perfetto's format needs; pprof holds them, and Perfetto opens that",
                );
            }
            let weighed = trace
                .samples
                .weight
                .iter()
                .zip(&trace.samples.ts)
                .filter(|&(&weight, &ts)| weight != 1 && ts != NO_TIME)
                .count();
            perfetto::write(trace, out).map(|()| {
                vec![(untimed, "samples without a time"), (weighed, "weights of samples")]
            })
        }
        Target::Speedscope if slices + samples == 0 => {
            nothing("the trace has no slices and no samples")
        }
        Target::Speedscope => speedscope::write(trace, request.title, out).map(|()| left_out),
        Target::Folded | Target::Pprof | Target::Svg => {
            let mut profiles = trace.profiles();
            if request.stacks == Some(Stacks::UntimedFirst) {
                let is_timed = |&track: &u32| {
                    trace.samples.ts[trace.tracks[track as usize].content.start] != NO_TIME
                };
                profiles.sort_by_key(|profile| profile.tracks.iter().all(is_timed));
            }
            let weights = match (request.stacks, profiles.first()) {
                (None | Some(Stacks::Samples | Stacks::UntimedFirst), Some(profile)) => {
                    left_out.extend([
                        (slices, "slices"),
                        (samples - profile.samples, "samples of another measure"),
                    ]);
                    Weights {
                        trace,
                        tree: trace.sample_tree(profile),
                        unit: profile.unit,
                        measure: profile.measure,
                    }
                }
                (Some(Stacks::Samples), None) => return nothing("the trace has no samples"),
                _ => {
                    left_out.push((samples, "samples"));
                    Weights {
                        trace,
                        tree: trace.slice_tree(),
                        unit: Unit::Nanoseconds,
                        measure: Some("wall"),
                    }
                }
            };
            let tree = &weights.tree;
            if request.target != Target::Pprof {
                left_out.push((
                    tree.own.iter().filter(|&&weight| weight < 0).count(),
                    "stacks of negative weight",
                ));
            }
            match request.target {
                _ if tree.without_stack <= 0 && tree.own.iter().all(|&weight| weight <= 0) => {
                    return nothing("no slice or sample has any weight");
                }
                Target::Folded => folded::write(&weights, out)?,
                Target::Pprof => pprof::write(&weights, out)?,
                _ => folded::write_svg(&weights, request.title, out)?,
            }
            Ok(left_out)
        }
    }
}

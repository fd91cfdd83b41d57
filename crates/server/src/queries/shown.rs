//! The flame graph on screen, for the formats that hold only call stacks.

use std::io;
use std::sync::Arc;

use serde::Deserialize;
use tracewell_formats::export::Stacks;
use tracewell_model::calls::{CallTree, Profile};
use tracewell_model::draft::{DraftProcess, DraftTrack, Sample};
use tracewell_model::{Draft, Frame, NO_TIME, NONE, Trace, TrackKind, Unit};

use super::tree::thread_titles;
use crate::Format;

/// What the graph is made of. By default the most numerous samples, or else the slices.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Shown {
    slices: bool,
    /// An index into the whole trace's profiles.
    profile: Option<usize>,
    threads: bool,
}

impl Shown {
    /// What to write as `format` in place of `part`, which is `whole` or an excerpt of it.
    pub fn choose(
        self,
        format: Format,
        whole: &Trace,
        part: Arc<Trace>,
    ) -> io::Result<(Arc<Trace>, Option<Stacks>)> {
        if !matches!(format, Format::Folded | Format::Pprof | Format::Svg) {
            return Ok((part, None));
        }
        let mut profiles = part.profiles();
        let place = match self.profile {
            _ if self.slices => None,
            None => (!profiles.is_empty()).then_some(0),
            Some(index) => {
                let wanted = whole.profiles().into_iter().nth(index);
                let is_wanted = |profile: &Profile| {
                    let key = (profile.unit, profile.measure);
                    wanted.as_ref().is_some_and(|wanted| (wanted.unit, wanted.measure) == key)
                };
                let absent = "there is nothing to write: the selection holds no such sample";
                Some(profiles.iter().position(is_wanted).ok_or_else(|| io::Error::other(absent))?)
            }
        };
        match place {
            None if !self.threads => Ok((part.clone(), Some(Stacks::Slices))),
            Some(0) if !self.threads => Ok((part.clone(), None)),
            _ => {
                let profile = place.map(|place| profiles.swap_remove(place));
                Ok((Arc::new(self.as_samples(&part, profile)?), None))
            }
        }
    }

    /// A trace with one sample for each call path of a profile, or else of the slices.
    fn as_samples(self, trace: &Trace, profile: Option<Profile>) -> io::Result<Trace> {
        let (unit, measure) = (profile.as_ref())
            .map_or((Unit::Nanoseconds, Some("wall")), |profile| (profile.unit, profile.measure));
        let all = || (0..trace.tracks.len() as u32).collect();
        let tracks: Vec<u32> = profile.as_ref().map_or_else(all, |profile| profile.tracks.clone());
        let (mirrors, mut draft, mut samples) = (trace.mirrors(), Draft::default(), Vec::new());
        for track in tracks {
            let tree = match profile {
                Some(Profile { samples, .. }) => {
                    trace.sample_tree(&Profile { unit, measure, tracks: vec![track], samples })
                }
                None => {
                    trace.slice_tree_of(trace.slices_on(&trace.tracks[track as usize]), &mirrors)
                }
            };
            let root = if self.threads { add_thread(&mut draft, trace, track) } else { NONE };
            let weights =
                add_frames(&mut draft, trace, &tree, root).filter(|&(_, weight)| weight != 0);
            samples.extend(weights.map(|(frame, weight)| Sample {
                ts: NO_TIME,
                frame,
                weight,
                unit,
            }));
        }
        let (kind, measure) = (TrackKind::Samples, measure.map(str::to_owned));
        draft.processes.push(DraftProcess::default());
        draft.tracks.push(DraftTrack { kind, measure, samples, ..DraftTrack::default() });
        let mut stacks = Trace::build(vec![draft]).map_err(io::Error::other)?;
        (stacks.sources, stacks.problems) = (trace.sources.clone(), trace.problems.clone());
        Ok(stacks)
    }
}

fn add_thread(draft: &mut Draft, trace: &Trace, track: u32) -> u32 {
    let (name, detail) = thread_titles(trace, track);
    let [name, file] = [name, detail].map(|text| draft.names.strings.intern(&text));
    draft.frames.push(Frame { parent: NONE, name, file, line: None });
    draft.frames.len() as u32 - 1
}

/// Hangs `tree` from `root`, and returns each frame with its own weight.
fn add_frames<'a>(
    draft: &mut Draft,
    trace: &Trace,
    tree: &'a CallTree,
    root: u32,
) -> impl Iterator<Item = (u32, i64)> + use<'a> {
    let first = draft.frames.len() as u32;
    for node in &tree.nodes {
        let [name, file] = [node.name, node.file]
            .map(|text| draft.names.strings.intern(trace.names.strings.get(text)));
        let parent = if node.parent == NONE { root } else { first + node.parent };
        draft.frames.push(Frame { parent, name, file, line: node.line });
    }
    (first..).zip(tree.own.iter().copied()).chain([(root, tree.without_stack)])
}

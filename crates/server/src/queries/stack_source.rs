//! The flame graph on screen, for the formats that hold only call stacks.

use std::io;
use std::sync::Arc;

use serde::Deserialize;
use tracewell_export::{Format, Stacks};
use tracewell_model::calls::{CallTree, Profile};
use tracewell_model::parsed::{ParsedFrame, ParsedProcess, ParsedTrack, Sample};
use tracewell_model::{NO_TIME, NONE, ParsedFile, Trace, TrackId, TrackKind, Unit};

use super::metadata::Title;
use super::tree::thread_title;

/// What the graph is made of. By default the most numerous samples, or else the slices.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct StackSource {
    slices: bool,
    /// An index into the whole trace's profiles.
    profile: Option<usize>,
    threads: bool,
}

impl StackSource {
    /// What to write as `format` instead of `excerpt`, which is all or part of `whole`.
    pub fn choose(
        self,
        format: &Format,
        whole: &Trace,
        excerpt: Arc<Trace>,
    ) -> io::Result<(Arc<Trace>, Option<Stacks>)> {
        if !format.uses_stacks {
            return Ok((excerpt, None));
        }
        let mut profiles = excerpt.profiles();
        let position = match self.profile {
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
        match position {
            None if !self.threads => Ok((excerpt.clone(), Some(Stacks::Slices))),
            Some(0) if !self.threads => Ok((excerpt.clone(), None)),
            _ => {
                let profile = position.map(|position| profiles.swap_remove(position));
                Ok((Arc::new(self.as_samples(&excerpt, profile)?), None))
            }
        }
    }

    /// A trace with one sample for each call path of a profile, or else of the slices.
    fn as_samples(self, trace: &Trace, profile: Option<Profile>) -> io::Result<Trace> {
        let (unit, measure) = (profile.as_ref())
            .map_or((Unit::Nanoseconds, Some("wall")), |profile| (profile.unit, profile.measure));
        let all = || trace.tracks.ids().collect();
        let tracks: Vec<TrackId> =
            profile.as_ref().map_or_else(all, |profile| profile.tracks.clone());
        let (mirrors, mut parsed, mut samples) =
            (trace.mirrors(), ParsedFile::default(), Vec::new());
        for track in tracks {
            let tree = match profile {
                Some(Profile { samples, .. }) => {
                    trace.sample_tree(&Profile { unit, measure, tracks: vec![track], samples })
                }
                None => trace.slice_tree_of(trace.slices_on(&trace.tracks[track]), &mirrors),
            };
            let root = if self.threads { add_thread(&mut parsed, trace, track) } else { NONE };
            let weights =
                add_frames(&mut parsed, trace, &tree, root).filter(|&(_, weight)| weight != 0);
            samples.extend(weights.map(|(frame, weight)| Sample {
                ts: NO_TIME,
                frame,
                weight,
                unit,
            }));
        }
        let (kind, measure) = (TrackKind::Samples, measure.map(str::to_owned));
        parsed.processes.push(ParsedProcess::default());
        parsed.tracks.push(ParsedTrack { kind, measure, samples, ..ParsedTrack::default() });
        let mut stacks = Trace::build(vec![parsed]).map_err(io::Error::other)?;
        (stacks.sources, stacks.problems) = (trace.sources.clone(), trace.problems.clone());
        Ok(stacks)
    }
}

fn add_thread(parsed: &mut ParsedFile, trace: &Trace, track: TrackId) -> u32 {
    let Title { name, detail } = thread_title(trace, track);
    let [name, file] = [name, detail].map(|text| parsed.names.strings.intern(&text));
    parsed.frames.push(ParsedFrame { parent: NONE, name, file, line: None });
    parsed.frames.len() as u32 - 1
}

/// Hangs `tree` from `root`, and returns each frame with its self weight.
fn add_frames<'a>(
    parsed: &mut ParsedFile,
    trace: &Trace,
    tree: &'a CallTree,
    root: u32,
) -> impl Iterator<Item = (u32, i64)> + use<'a> {
    let first = parsed.frames.len() as u32;
    for node in &tree.nodes {
        let [name, file] = [node.name, node.file]
            .map(|text| parsed.names.strings.intern(trace.names.strings.get(text)));
        let parent = node.parent.get().map_or(root, |parent| first + parent.raw());
        parsed.frames.push(ParsedFrame { parent, name, file, line: node.line });
    }
    (first..).zip(tree.self_weight.iter().copied()).chain([(root, tree.without_stack)])
}

//! Finds or makes the parsed file's process and track for the ids that an event carries.

use foldhash::HashMap;
use tracewell_io::json::content;
use tracewell_model::parsed::{ParsedProcess, ParsedTrack};
use tracewell_model::{ParsedFile, TrackKind};

use super::batch::text;

#[derive(Default)]
pub struct Tracks {
    processes: HashMap<Option<String>, u32>,
    /// By process, kind, and thread id or counter name.
    tracks: HashMap<(u32, TrackKind, Option<String>), u32>,
}

/// An id as text, so that `7` and `"7"` are one thread.
fn id(json: &[u8]) -> Option<String> {
    (!matches!(json, b"" | b"null")).then(|| text(content(json)))
}

impl Tracks {
    pub fn thread(&mut self, parsed: &mut ParsedFile, [pid, tid]: [&[u8]; 2]) -> u32 {
        let process = self.process(parsed, pid);
        self.track(parsed, process, TrackKind::Thread, id(tid))
    }

    /// A counter is named by its event, then its id if it has one, then its key if that adds anything.
    pub fn counter(&mut self, parsed: &mut ParsedFile, [pid, name, id, key]: [&[u8]; 4]) -> u32 {
        let key = if key == b"value" || key == name { b"" } else { key };
        let parts: Vec<String> =
            [name, id, key].into_iter().filter(|part| !part.is_empty()).map(text).collect();
        let process = self.process(parsed, pid);
        self.track(parsed, process, TrackKind::Counter, Some(parts.join(" ")))
    }

    fn process(&mut self, parsed: &mut ParsedFile, pid: &[u8]) -> u32 {
        *self.processes.entry(id(pid)).or_insert_with_key(|pid| {
            parsed.processes.push(ParsedProcess { pid: pid.clone(), ..Default::default() });
            parsed.processes.len() as u32 - 1
        })
    }

    fn track(
        &mut self,
        parsed: &mut ParsedFile,
        process: u32,
        kind: TrackKind,
        key: Option<String>,
    ) -> u32 {
        *self.tracks.entry((process, kind, key)).or_insert_with_key(|(_, _, key)| {
            let (tid, name) =
                if kind == TrackKind::Counter { (None, key.clone()) } else { (key.clone(), None) };
            parsed.tracks.push(ParsedTrack { process, kind, tid, name, ..Default::default() });
            parsed.tracks.len() as u32 - 1
        })
    }
}

/// Moves each thread's samples to a track of their own beside it.
///
/// The `samples` beside the events carry no `pid`; they join the one process that has their `tid`.
pub fn split_samples(parsed: &mut ParsedFile) {
    let has_pid = |track: &ParsedTrack| parsed.processes[track.process as usize].pid.is_some();
    if parsed.tracks.iter().all(|track| track.samples.is_empty()) {
        return;
    }
    let mut by_tid: HashMap<Option<String>, Vec<usize>> = HashMap::default();
    for (index, track) in parsed.tracks.iter().enumerate() {
        if track.kind == TrackKind::Thread && has_pid(track) {
            by_tid.entry(track.tid.clone()).or_default().push(index);
        }
    }
    for index in 0..parsed.tracks.len() {
        if !has_pid(&parsed.tracks[index])
            && let Some(&[owner]) = by_tid.get(&parsed.tracks[index].tid).map(Vec::as_slice)
        {
            let samples = std::mem::take(&mut parsed.tracks[index].samples);
            parsed.tracks[owner].samples.extend(samples);
        }
    }
    let sampled = parsed
        .tracks
        .iter_mut()
        .filter(|track| track.kind == TrackKind::Thread && !track.samples.is_empty());
    let own: Vec<ParsedTrack> = sampled
        .map(|thread| ParsedTrack {
            process: thread.process,
            kind: TrackKind::Samples,
            tid: thread.tid.clone(),
            name: thread.name.clone(),
            sort_index: thread.sort_index,
            samples: std::mem::take(&mut thread.samples),
            ..Default::default()
        })
        .collect();
    parsed.tracks.extend(own);
}

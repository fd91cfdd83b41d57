//! Tracks are often used before they are described, so they get their names and processes at the end.

use foldhash::HashMap;
use tracewell_io::protobuf::Field;
use tracewell_model::TrackKind;
use tracewell_model::parsed::{AsyncEvent, Edge, Key, ParsedProcess, ParsedTrack};

use crate::builder::Builder;

/// How many parents are followed to find a track's process.
const MAX_ANCESTORS: usize = 64;

/// A machine, and a pid on it.
type ProcessKey = (u64, i64);

/// How an event refers to its track.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum TrackRef {
    Track(u64),
    Thread(ProcessKey, i64),
}

#[derive(Default)]
struct Descriptor {
    parent: Option<u64>,
    name: Option<String>,
    process: Option<ProcessKey>,
    tid: Option<i64>,
    counter: Counter,
    order: i64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counter {
    /// A thread's own time or instruction count, which every event carries.
    pub is_builtin: bool,
    pub is_incremental: bool,
    pub multiplier: i64,
}

#[derive(Default)]
pub(super) struct Tracks {
    descriptors: HashMap<u64, Descriptor>,
    process_names: HashMap<ProcessKey, (Option<String>, Option<String>)>,
    thread_names: HashMap<(ProcessKey, i64), String>,
    /// The track for each reference, kind and, for a legacy counter, name.
    index: HashMap<(TrackRef, TrackKind, u32), u32>,
    /// The entry of `index` that was last asked for.
    last: Option<((TrackRef, TrackKind, u32), u32)>,
    /// For each of the parsed file's tracks, its reference and the process that first wrote to it.
    track_refs: Vec<(TrackRef, Option<ProcessKey>)>,
}

impl Tracks {
    /// The parsed file's track. `name` is an id in the parsed file's strings, and 0 takes the descriptor's.
    #[inline]
    pub fn get(
        &mut self,
        track_ref: TrackRef,
        kind: TrackKind,
        name: u32,
        writer: Option<ProcessKey>,
        builder: &mut Builder,
    ) -> u32 {
        let key = (track_ref, kind, name);
        if let Some((_, track)) = self.last.filter(|&(last, _)| last == key) {
            return track;
        }
        let track = *self.index.entry(key).or_insert_with(|| {
            self.track_refs.push((track_ref, writer));
            let name = (name != 0).then(|| builder.parsed.names.strings.get(name).to_owned());
            builder.track(ParsedTrack { kind, name, ..Default::default() })
        });
        self.last = Some((key, track));
        track
    }

    pub fn counter(&self, uuid: u64) -> Counter {
        self.descriptors.get(&uuid).map(|descriptor| descriptor.counter).unwrap_or_default()
    }

    /// The process and thread of a track that has been described as a thread's.
    pub fn thread_of(&self, uuid: u64) -> Option<(i64, i64)> {
        let descriptor = self.descriptors.get(&uuid)?;
        Some((descriptor.process?.1, descriptor.tid?))
    }

    pub fn describe(&mut self, message: Field, machine: u64) {
        let uuid = message.number_in(1);
        let mut descriptor = self.descriptors.remove(&uuid).unwrap_or_default();
        for field in message.fields() {
            match field.number {
                2 | 10 | 13 if !field.bytes.is_empty() => {
                    descriptor.name = Some(field.text().into())
                }
                3 => descriptor.process = Some(self.describe_process(field, machine)),
                4 => {
                    let (pid, tid) = self.describe_thread(field, machine);
                    (descriptor.process, descriptor.tid) = (Some((machine, pid)), Some(tid));
                }
                5 => descriptor.parent = Some(field.value),
                8 => {
                    descriptor.counter = Counter {
                        is_builtin: field.number_in(1) != 0,
                        is_incremental: field.number_in(5) != 0,
                        multiplier: field.number_in(4) as i64,
                    }
                }
                12 => descriptor.order = field.int(),
                _ => {}
            }
        }
        self.descriptors.insert(uuid, descriptor);
    }

    pub fn describe_process(&mut self, process: Field, machine: u64) -> ProcessKey {
        let key = (machine, process.number_in(1) as i64);
        let command = process.fields().find(|field| field.number == 2).map(Field::text);
        let (name, labels) = self.process_names.entry(key).or_default();
        *name = process.text_in(6).or(command).map(String::from).or(name.take());
        *labels = process.text_in(8).map(String::from).or(labels.take());
        key
    }

    pub fn describe_thread(&mut self, thread: Field, machine: u64) -> (i64, i64) {
        let (pid, tid) = (thread.number_in(1) as i64, thread.number_in(2) as i64);
        self.thread_names
            .extend(thread.text_in(5).map(|name| (((machine, pid), tid), name.into())));
        (pid, tid)
    }

    /// Takes the names in a `ProcessTree`, where there are no better ones.
    pub fn describe_all(&mut self, tree: Field, machine: u64) {
        for entry in tree.fields() {
            let text = |number| {
                entry
                    .fields()
                    .find(|field| field.number == number)
                    .map(|field| field.text().into_owned())
            };
            let id = entry.number_in(1) as i64;
            match (entry.number, text(3), text(2)) {
                (1, Some(name), _) => {
                    _ = self.process_names.entry((machine, id)).or_default().0.get_or_insert(name)
                }
                (2, _, Some(name)) => {
                    _ = self
                        .thread_names
                        .entry(((machine, entry.number_in(3) as i64), id))
                        .or_insert(name)
                }
                _ => {}
            }
        }
    }

    /// Until now, the `process` of an asynchronous event was the track that it was written on.
    pub fn finish(self, builder: &mut Builder) {
        let mut processes = HashMap::default();
        let mut operations = Vec::new();
        for (index, &(track_ref, writer)) in self.track_refs.iter().enumerate() {
            let (descriptor, process, tid) = match track_ref {
                TrackRef::Thread(process, tid) => (None, Some(process), Some(tid)),
                TrackRef::Track(uuid) => {
                    let own = self.descriptors.get(&uuid);
                    let line = || {
                        std::iter::successors(own, |child| self.descriptors.get(&child.parent?))
                            .take(MAX_ANCESTORS)
                    };
                    (
                        own,
                        line().find_map(|track| track.process).or(writer),
                        line().find_map(|track| track.tid),
                    )
                }
            };
            let id = *processes.entry(process).or_insert_with(|| {
                let (name, labels) = process
                    .and_then(|key| self.process_names.get(&key))
                    .cloned()
                    .unwrap_or_default();
                let host = process
                    .filter(|&(machine, _)| machine != 0)
                    .map(|(machine, _)| format!("machine {machine}"));
                builder.process(ParsedProcess {
                    pid: process.map(|(_, pid)| pid.to_string()),
                    name,
                    labels,
                    host,
                    ..Default::default()
                })
            });
            let track = &mut builder.parsed.tracks[index];
            let of_thread = process.zip(tid).and_then(|key| self.thread_names.get(&key));
            let name = track.name.take().or_else(|| {
                descriptor.and_then(|descriptor| descriptor.name.as_ref()).or(of_thread).cloned()
            });
            (track.process, track.tid, track.name) = (id, tid.map(|tid| tid.to_string()), name);
            track.sort_index = descriptor.map_or(0, |descriptor| descriptor.order);
            // Chrome makes such a track for each operation. They are gathered by their slices' names.
            if track.kind == TrackKind::Thread
                && track.name.is_none()
                && descriptor.is_some_and(|descriptor| descriptor.tid.is_none())
            {
                let edges = track
                    .spans
                    .drain(..)
                    .map(Edge::Span)
                    .chain(track.ends.drain(..).map(Edge::End));
                let key = Key { scope: 0, id: index as u64 };
                operations.extend(edges.map(|edge| AsyncEvent { key, process: id, edge }));
            }
        }
        let parsed = &mut builder.parsed;
        for event in &mut parsed.async_events {
            event.process = parsed.tracks[event.process as usize].process;
        }
        parsed.async_events.append(&mut operations);
    }
}

//! Writes the recorder's own records: samples, counters and notes.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracewell_journal::{Category, Journal, Record, Stream, Ticks};

use crate::Frame;

pub struct Writer {
    pub journal: Arc<Journal>,
    pub notify: fn(&str),
    stream: Option<Stream>,
    run: u64,
    counters: HashMap<&'static str, u32>,
    names: HashMap<Frame, u32>,
    /// The id of each frame, by parent and name.
    frames: HashMap<(u32, u32), u32>,
    noted: HashSet<&'static str>,
}

impl Writer {
    pub fn new(journal: Journal, notify: fn(&str)) -> Self {
        let (counters, names, frames, noted) = Default::default();
        Self {
            journal: Arc::new(journal),
            notify,
            stream: None,
            run: 0,
            counters,
            names,
            frames,
            noted,
        }
    }

    pub fn write(&mut self, record: impl FnOnce(Ticks) -> Record<'static>) {
        let record = record(self.journal.now());
        while !self.stream.as_mut().is_some_and(|stream| stream.push(record)) {
            self.stream = None;
            let Some(mut stream) = Stream::claim(&self.journal) else { return };
            stream.push(Record::Enter { thread: 0, run: self.run, depth: 0 });
            (self.stream, self.run) = (Some(stream), self.run + 1);
        }
    }

    pub fn counter(&mut self, process: u64, name: &'static str, value: f64) {
        let define = |id| Record::Name { id, category: Category::Other, name, file: "", line: 0 };
        let name =
            (*self.counters.entry(name).or_insert_with(|| self.journal.define(define))).into();
        self.write(|time| Record::Counter { time, process, name, value });
    }

    /// Returns the id of a stack, whose frames are given leaf first.
    pub fn stack(&mut self, frames: &[Frame]) -> u64 {
        let Self { journal, names, frames: known, .. } = self;
        let name = |frame: &Frame| {
            let category = if frame.module.is_some() { Category::Native } else { Category::Python };
            let file = frame.short_filename.as_ref().unwrap_or(&frame.filename);
            let line = frame.line.max(0) as u64;
            journal.define(|id| Record::Name { id, category, name: &frame.name, file, line })
        };
        let call = |parent: u32, frame: &Frame| {
            let known_name = names.get(frame).copied();
            let name =
                known_name.unwrap_or_else(|| *names.entry(frame.clone()).or_insert_with_key(name));
            let define = |id| Record::Frame { id, parent: parent.into(), name: name.into() };
            *known.entry((parent, name)).or_insert_with(|| journal.define(define))
        };
        frames.iter().rev().fold(0, call).into()
    }

    /// Every frame that has appeared in a stack.
    pub fn sampled_frames(&self) -> impl Iterator<Item = &Frame> {
        self.names.keys()
    }

    /// Shows a message to the user and writes it as a note, once for each kind.
    pub fn note(&mut self, kind: &'static str, message: &str) {
        if self.noted.insert(kind) {
            (self.notify)(message);
            self.journal.write_definition(Record::Note { kind, message });
        }
    }
}

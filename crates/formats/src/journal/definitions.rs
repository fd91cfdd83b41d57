//! What the ids of a journal stand for.

use foldhash::{HashMap, HashSet};
use tracewell_journal::{Category, Contents, Decoder, Kind, Record};
use tracewell_model::Severity;
use tracewell_model::draft::DraftProcess;

use crate::builder::Builder;

pub(super) struct Name<'a> {
    pub category: Category,
    pub name: &'a str,
    pub file: &'a str,
    pub line: u64,
}

/// Its index is that of its process in the draft.
#[derive(Default)]
pub(super) struct Process {
    pub is_watched: bool,
    /// When, and the status that `wait` gave, if that is known.
    pub ending: Option<(u64, Option<i32>)>,
}

#[derive(Default)]
pub(super) struct Definitions<'a> {
    pub processes: Vec<Process>,
    /// The recorder and the probe each have an id for the same process.
    pub process_of: HashMap<u64, u32>,
    /// A process's index, and a tid.
    pub threads: HashMap<u64, (u32, u64)>,
    pub thread_names: HashMap<(u32, u64), &'a str>,
    pub names: HashMap<u64, Name<'a>>,
    /// The caller and the name.
    pub frames: HashMap<u64, (u64, u64)>,
}

impl<'a> Definitions<'a> {
    pub fn read(contents: &'a Contents, builder: &mut Builder) -> Self {
        let (mut definitions, mut others) = (Self::default(), Vec::new());
        for chunk in contents.chunks.iter().filter(|chunk| chunk.kind == Kind::Definitions) {
            let mut decoder = Decoder::new(&chunk.records, &contents.layouts);
            while let ((), Some(record)) = (decoder.skip_zeros(), decoder.next()) {
                match record {
                    Record::Name { id, category, name, file, line } => {
                        // Of two copies, one that was cut short or overwritten tends to have zeros.
                        let is_worse = definitions
                            .names
                            .get(&id)
                            .is_some_and(|first| ![first.name, first.file].concat().contains('\0'));
                        if !is_worse {
                            definitions.names.insert(id, Name { category, name, file, line });
                        }
                    }
                    Record::Frame { id, parent, name } if parent < id && name != 0 => {
                        definitions.frames.entry(id).or_insert((parent, name));
                    }
                    _ => others.push(record),
                }
            }
            if decoder.left() > 0 {
                let offset = chunk.offset + (chunk.records.len() - decoder.left()) as u64;
                builder.draft.problems.add(
                    Severity::Repair,
                    "damaged_names",
                    1,
                    Some(offset),
                    || "a chunk of names is damaged; they are taken from its copy".into(),
                );
            }
        }
        definitions.add_processes(&others, builder);
        definitions.add_rest(&others, builder);
        definitions
    }

    fn add_processes(&mut self, records: &[Record], builder: &mut Builder) {
        let mut index = HashMap::default();
        for record in records {
            let &Record::Process { id, pid, started, rank, watched, name } = record else {
                continue;
            };
            let at = *index.entry((pid, started)).or_insert_with(|| {
                self.processes.push(Process::default());
                let sort_index = self.processes.len() as i64;
                builder.process(DraftProcess {
                    pid: Some(pid.to_string()),
                    sort_index,
                    ..Default::default()
                })
            });
            self.process_of.insert(id, at);
            self.processes[at as usize].is_watched |= watched != 0;
            // After an exec, the latest program counts.
            let process = &mut builder.draft.processes[at as usize];
            process.name =
                Some(name.to_owned()).filter(|name| !name.is_empty()).or(process.name.take());
            process.rank =
                rank.checked_sub(1).and_then(|rank| rank.try_into().ok()).or(process.rank);
        }
        let processes = &mut builder.draft.processes;
        for process in processes.iter_mut() {
            process.sort_index += process.rank.map_or(0, |rank| (i64::from(rank) + 1) << 31);
        }
    }

    fn add_rest(&mut self, records: &[Record<'a>], builder: &mut Builder) {
        const MOST_NOTES: usize = 20;
        let mut notes = HashSet::default();
        for &record in records {
            match record {
                Record::Thread { id, process, tid, name } => {
                    let Some(&process) = self.process_of.get(&process) else { continue };
                    self.threads.insert(id, (process, tid));
                    if !name.is_empty() {
                        self.thread_names.insert((process, tid), name);
                    }
                }
                Record::Ending { process, ticks, status } => {
                    if let Some(&process) = self.process_of.get(&process) {
                        let status = status.checked_sub(1).map(|status| status as i32);
                        self.processes[process as usize].ending.get_or_insert((ticks, status));
                    }
                }
                Record::Note { kind, message }
                    if notes.len() < MOST_NOTES && notes.insert(message) =>
                {
                    builder.draft.problems.add_note(kind, message);
                }
                _ => {}
            }
        }
    }
}

//! Stored traces whose rows stay in their files, and are read a group at a time.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::RecordBatch;
use bytes::Bytes;
use parquet::errors::ParquetError;
use tracewell_model::{Draft, MAX_EVENTS, Process, Source, TooManyEvents, Trace, Track};

use super::checkpoint::{self, Group, Part};
use super::{SIGNATURE, VERSION, read, version};
use crate::inputs::Input;
use crate::parts::{self, Held};
use crate::{Cause, Error, Options, parallel};

/// How many files are checked at a time.
const MOST_AT_ONCE: usize = 8;

/// Some stored traces as one.
pub struct Stored {
    /// Their sources, processes, tracks and stored problems, with no events. The clocks of different
    /// files have not been put together.
    pub head: Trace,
    files: Vec<Member>,
}

/// A row group of one of the large tables.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    file: usize,
    group: usize,
}

/// The first id of one file's rows in each table, or how many rows it has.
#[derive(Clone, Copy, Default)]
struct Numbers {
    slices: u64,
    tracks: u64,
    frames: u64,
}

/// The table of each row group, and where its own footer lies.
type Groups = Vec<(Part, Range<usize>)>;

struct Member {
    input: Input,
    /// What could be saved of it, stored anew, if it is damaged or a selection.
    rewritten: Option<Bytes>,
    groups: Groups,
    first: Numbers,
}

enum Opened {
    Stored(Box<(Member, Draft, Numbers)>),
    Skipped(Vec<parts::Skipped>),
    /// A trace in another form.
    Other,
}

impl Stored {
    /// Checks each file, a few at a time. There is nothing unless all traces are tracewell's Parquet.
    pub fn open(paths: &[PathBuf]) -> Result<Option<Self>, Error> {
        let (inputs, unread) = parts::list(paths)?;
        if inputs.iter().any(|it| it.size.is_none()) || !inputs.iter().any(is_stored) {
            return Ok(None);
        }
        let is_alone = inputs.len() == 1;
        let threads = Options::default().threads.min(MOST_AT_ONCE);
        let (mut found, mut skipped) = (Vec::new(), Vec::new());
        let has_other = AtomicBool::new(false);
        let due = inputs.into_iter().take_while(|_| !has_other.load(Ordering::Relaxed));
        let note = |it: &Opened| {
            has_other.fetch_or(matches!(it, Opened::Other), Ordering::Relaxed);
        };
        for opened in parallel::blocking(due, threads, |input| open(input).inspect(note)) {
            match opened? {
                Opened::Stored(it) if is_alone && it.0.rewritten.is_some() => return Ok(None),
                Opened::Stored(it) => found.push(*it),
                Opened::Skipped(more) => skipped.extend(more),
                Opened::Other => return Ok(None),
            }
        }
        if found.is_empty() {
            return Ok(None);
        }
        found.sort_by_cached_key(|(_, head, _)| (head.least_rank().is_none(), head.least_rank()));
        let head = Trace::build(Vec::new())?;
        let mut all = Self { head, files: Vec::new() };
        let mut first = Numbers::default();
        for (member, head, counts) in found {
            all.add(Member { first, ..member }, head);
            first.slices += counts.slices;
            first.tracks += counts.tracks;
            first.frames += counts.frames;
        }
        let most = first.slices.max(first.frames);
        if most > MAX_EVENTS.into() {
            return Err(TooManyEvents(most).into());
        }
        let problems = &mut all.head.problems;
        problems.extend(skipped.into_iter().chain(unread).map(|it| it.problem));
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.severity));
        Ok(Some(all))
    }

    fn add(&mut self, member: Member, mut draft: Draft) {
        let Trace { sources, processes, tracks, problems, .. } = &mut self.head;
        let (first_source, first_process) = (sources.len() as u32, processes.len() as u32);
        if draft.origins.is_empty() {
            let (path, format) = (member.input.name.clone(), super::FORMAT.name.into());
            draft.origins.push(Source { path, format, ..Source::default() });
        }
        sources.extend(draft.origins);
        processes.extend(draft.processes.into_iter().map(|it| Process {
            source: first_source.saturating_add(it.source).min(sources.len() as u32 - 1),
            pid: it.pid,
            name: it.name,
            labels: it.labels,
            host: it.host,
            rank: it.rank,
            clock_offset_ns: it.clock_offset_ns,
        }));
        tracks.extend(draft.tracks.into_iter().map(|it| Track {
            process: first_process + it.process,
            kind: it.kind,
            tid: it.tid,
            name: it.name,
            device: it.device,
            stream: it.stream,
            measure: it.measure,
            measures: it.measures,
            content: 0..0,
        }));
        problems.append(&mut draft.problems.stored);
        self.files.push(member);
    }

    /// The row groups of the table with this name, in order. Nothing, if it is one of the small tables.
    pub fn groups(&self, table: &str) -> Option<Vec<Rows>> {
        let wanted: Part = crate::named(table)?;
        let all = self.files.iter().zip(0..).flat_map(|(member, file)| {
            let groups =
                member.groups.iter().zip(0..).filter(move |((part, _), _)| *part == wanted);
            groups.map(move |(_, group)| Rows { file, group })
        });
        Some(all.collect())
    }

    /// What must be added to a column of `rows` to give the ids of the whole.
    pub fn first_id(&self, rows: Rows, column: &str) -> i32 {
        let Member { first, groups, .. } = &self.files[rows.file];
        let first = match (groups[rows.group].0, column) {
            (_, "track_id") => first.tracks,
            (Part::Stack, "id" | "parent_id") | (_, "stack_id") => first.frames,
            (_, "id" | "parent_id" | "slice_out" | "slice_in") => first.slices,
            _ => 0,
        };
        first as i32
    }

    /// Some columns of a row group, as they are stored and in the stored order.
    pub fn read(&self, rows: Rows, columns: &[&str]) -> Result<RecordBatch, Error> {
        let Member { input, rewritten, groups, .. } = &self.files[rows.file];
        let place = groups[rows.group].1.clone();
        let unreadable = |error| failed(input, io::Error::other(error));
        if let Some(file) = rewritten {
            let metadata = checkpoint::metadata(&file[place]);
            return metadata
                .and_then(|it| checkpoint::rows(file.clone(), it, columns))
                .map_err(unreadable);
        }
        let read = || -> Result<RecordBatch, ParquetError> {
            let (mut file, mut footer) = (File::open(&input.absolute)?, vec![0; place.len()]);
            file.seek(SeekFrom::Start(place.start as u64))?;
            file.read_exact(&mut footer)?;
            checkpoint::rows(file, checkpoint::metadata(&footer)?, columns)
        };
        check_unchanged(input)?;
        let batch = read();
        check_unchanged(input)?;
        batch.map_err(unreadable)
    }
}

fn check_unchanged(input: &Input) -> Result<(), Error> {
    let now = fs::metadata(&input.absolute).map_err(|error| failed(input, error))?;
    if (Some(now.len()), now.modified().ok()) != (input.size, input.modified) {
        return Err(failed(input, io::Error::other("it has changed since it was opened")));
    }
    Ok(())
}

fn failed(input: &Input, error: io::Error) -> Error {
    Error::Input { name: input.name.clone(), cause: Cause::Unreadable(error) }
}

fn is_stored(input: &Input) -> bool {
    let mut head = [0; b"PAR1".len() + SIGNATURE.len() + 1];
    let read = File::open(&input.absolute).and_then(|mut file| file.read_exact(&mut head));
    read.is_ok() && version(&head) == Some(VERSION)
}

fn open(input: Input) -> Result<Opened, Error> {
    let is_stored = is_stored(&input);
    if is_stored
        && let Ok(file) = fs::read(&input.absolute)
        && let Some((groups, head, counts)) = check(&file.into())
    {
        let member = Member { input, rewritten: None, groups, first: Numbers::default() };
        return Ok(Opened::Stored(Box::new((member, head, counts))));
    }
    let mut skipped = Vec::new();
    for held in parts::read(&input, Options { threads: 1, ..Options::default() }) {
        match held? {
            Held::Skipped(it) => skipped.push(it),
            Held::Part(part) if is_stored => {
                let mut file = Vec::new();
                super::write(&part.trace, &mut file).map_err(|error| failed(&input, error))?;
                let file = Bytes::from(file);
                let Some((groups, head, counts)) = check(&file) else { return Ok(Opened::Other) };
                let (input, first) = (input.clone(), Numbers::default());
                let member = Member { input, rewritten: Some(file), groups, first };
                return Ok(Opened::Stored(Box::new((member, head, counts))));
            }
            Held::Part(_) | Held::Log => return Ok(Opened::Other),
        }
    }
    Ok(Opened::Skipped(skipped))
}

/// The row groups, the small tables and the sizes of a file that is whole, and whose ids count from 0.
fn check(file: &Bytes) -> Option<(Groups, Draft, Numbers)> {
    let groups = checkpoint::groups(file);
    let head =
        read::head(file, &groups).filter(|_| !groups.iter().any(|it| it.summary.is_selection))?;
    let count = |part| groups.iter().filter(|it| it.summary.part == part).map(Group::count).sum();
    let (slices, frames) = (count(Part::Slice), count(Part::Stack));
    let counts = Numbers { slices, frames, tracks: head.tracks.len() as u64 };
    Some((groups.into_iter().map(|it| (it.summary.part, it.footer)).collect(), head, counts))
}

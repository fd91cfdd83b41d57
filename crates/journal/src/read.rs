//! Finds the chunks of a journal, wherever damage has left them.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use memchr::memmem;

use crate::layout::{CHUNK, Kind, State, VERSION, chunk, header, is_chunk, u32_at, u64_at};
use crate::{Layouts, Record, Settings};

/// Whether a file that starts with `head` is a journal, with or without its header.
pub fn is_journal(head: &[u8]) -> bool {
    head.starts_with(header::MAGIC)
        || memmem::find_iter(head, chunk::MAGIC).any(|at| is_chunk(&head[at..]))
}

/// Whether `path` is a journal that a recorder or a program may still add to.
pub fn is_live(path: &Path) -> bool {
    let mut head = [0; header::TEXT];
    // Reading from a pipe would take its bytes away.
    path.is_file()
        && File::open(path).is_ok_and(|mut file| {
            file.read_exact(&mut head).is_ok()
                && head.starts_with(header::MAGIC)
                && u64_at(&head, header::FINAL_LENGTH) == 0
                && matches!(file.try_lock(), Err(TryLockError::WouldBlock))
        })
}

/// The journal is of a later format.
#[derive(Debug, thiserror::Error)]
#[error("is a recording of format {0}, and this tracewell reads up to {VERSION}; use a newer one")]
pub struct Unreadable(u32);

/// One moment on two clocks.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// On the journal's.
    pub ticks: u64,
    /// On the wall clock.
    pub wall_ns: i64,
    /// Ticks a second.
    pub rate: u64,
}

/// The published part of a chunk.
pub struct Chunk {
    /// Where `records` start in the file.
    pub offset: u64,
    /// What they are.
    pub kind: Kind,
    /// Chunks were claimed in this order.
    pub generation: u64,
    /// When it was claimed.
    pub claimed: Moment,
    /// For a [`Decoder`](crate::Decoder).
    pub records: Vec<u8>,
}

/// What is wrong with a file.
#[derive(Debug)]
pub enum Fault {
    /// Its header cannot be read.
    Header,
    /// The bytes from this offset are no chunk, or a chunk there lacks its end.
    Damage(u64),
    /// A chunk that was written is now all zeros. The first such place is at this offset.
    Erased(u64),
    /// The stream failed at this offset.
    Stopped(u64, io::Error),
}

/// How far the recording got.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    /// The file's length when the recorder finished it.
    pub final_length: Option<u64>,
    /// The error number that kept the file from growing.
    pub errno: Option<i32>,
    /// How many chunks a ring has used again.
    pub recycled: u64,
    /// Whether no more events were wanted.
    pub is_ended: bool,
}

/// What a journal holds.
pub struct Contents {
    /// As the header has them.
    pub settings: Settings,
    /// Likewise.
    pub layouts: Layouts,
    /// Nothing, if the header is lost.
    pub status: Option<Status>,
    /// By generation.
    pub chunks: Vec<Chunk>,
    /// What was found wrong.
    pub faults: Vec<Fault>,
    /// Where a chunk first is all zeros, as one is if its writer died while claiming it.
    pub first_hole: Option<u64>,
    /// How long the file is.
    pub length: u64,
    /// How many chunks [`Self::latest`] has left out.
    pub left_out: u64,
}

impl Contents {
    /// Reads all of a stream.
    pub fn read(mut stream: impl Read) -> Result<Self, Unreadable> {
        let (mut window, mut failure) = (Vec::new(), None);
        let mut fill = |window: &mut Vec<u8>| {
            if failure.is_none() {
                let wanted = (CHUNK - window.len()) as u64;
                failure = stream.by_ref().take(wanted).read_to_end(window).err();
            }
        };
        fill(&mut window);
        let mut contents = Self::new(&window)?;
        let written = u64_at(&window, header::WRITTEN);
        // What follows damage belongs to it.
        let mut is_explained = contents.status.is_none();
        if !is_explained {
            let used = header::TEXT + u32_at(&window, header::TEXT_LENGTH) as usize;
            let padding = window[used..].iter().take_while(|&&byte| byte == 0).count();
            contents.length = window.drain(..used + padding).len() as u64;
            fill(&mut window);
        }
        while !window.is_empty() {
            let next =
                |from: usize| memmem::find(&window[from..], chunk::MAGIC).map(|at| from + at);
            let rest = if window.len() < CHUNK { window.len() } else { CHUNK - chunk::MAGIC.len() };
            let used = if !is_chunk(&window) {
                let used = next(1).unwrap_or(rest);
                if !is_explained && window[..used].iter().any(|&byte| byte != 0) {
                    contents.faults.push(Fault::Damage(contents.length));
                    is_explained = true;
                } else if !is_explained {
                    contents.first_hole.get_or_insert(contents.length);
                }
                used
            } else if window.len() == CHUNK && window.ends_with(chunk::END_MAGIC) {
                contents.add_whole(&window, contents.length);
                is_explained = false;
                CHUNK
            } else {
                let used = next(chunk::RECORDS).unwrap_or(rest);
                // A writer that dies as it claims a chunk leaves only the start of it.
                if contents.add(&window[..used], contents.length) {
                    contents.faults.push(Fault::Damage(contents.length));
                }
                is_explained = true;
                used
            };
            contents.length += used as u64;
            window.drain(..used);
            fill(&mut window);
        }
        if ((contents.chunks.len() + contents.faults.len()) as u64) < written {
            contents.faults.extend(contents.first_hole.map(Fault::Erased));
        }
        contents.faults.extend(failure.map(|error| Fault::Stopped(contents.length, error)));
        contents.chunks.sort_by_key(|chunk| chunk.generation);
        Ok(contents)
    }

    /// Reads the definitions, each writer's current chunk, and the latest `most` other chunks.
    pub fn latest(path: &Path, most: usize) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut read = |offset: u64, bytes: &mut [u8]| {
            file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(bytes))
        };
        let mut bytes = vec![0; CHUNK];
        read(0, &mut bytes)?;
        let mut contents = Self { length, ..Self::new(&bytes).map_err(io::Error::other)? };
        let (mut definitions, mut current, mut sealed) = (Vec::new(), Vec::new(), Vec::new());
        for offset in (1..length / CHUNK as u64).map(|slot| slot * CHUNK as u64) {
            read(offset, &mut bytes[..chunk::RECORDS])?;
            if u32_at(&bytes, chunk::KIND) == Kind::Definitions as u32 {
                definitions.push(offset);
            } else if u32_at(&bytes, chunk::OWNER) != 0 {
                current.push(offset);
            } else {
                sealed.push((u64_at(&bytes, chunk::SEALED), offset));
            }
        }
        sealed.sort_unstable();
        let old = sealed.len().saturating_sub(most);
        contents.left_out = old as u64;
        // Definitions go last, so that they are at least as new as the events that use them.
        for offset in sealed[old..].iter().map(|it| it.1).chain(current).chain(definitions) {
            read(offset, &mut bytes)?;
            if is_chunk(&bytes) {
                contents.add_whole(&bytes, offset);
            }
        }
        contents.chunks.sort_by_key(|chunk| chunk.generation);
        Ok(contents)
    }

    fn new(head: &[u8]) -> Result<Self, Unreadable> {
        let settings = Settings::of(head).filter(|_| head.starts_with(header::MAGIC));
        let version = u32_at(head, header::VERSION);
        if head.starts_with(header::MAGIC) && version > VERSION {
            return Err(Unreadable(version));
        }
        let status = settings.is_some().then(|| Status {
            final_length: Some(u64_at(head, header::FINAL_LENGTH)).filter(|&length| length != 0),
            errno: Some(u32_at(head, header::ERRNO) as i32).filter(|&errno| errno != 0),
            recycled: u64_at(head, header::RECYCLED),
            is_ended: State::of(u32_at(head, header::STATE)) == State::Ended,
        });
        let settings = settings
            .unwrap_or_else(|| Settings { records: Record::layouts(), ..Default::default() });
        Ok(Self {
            layouts: Layouts::new(&settings.records),
            settings,
            faults: status.is_none().then_some(Fault::Header).into_iter().collect(),
            status,
            chunks: Vec::new(),
            first_hole: None,
            length: 0,
            left_out: 0,
        })
    }

    /// A ring writes the trailer first, so one that differs shows that the chunk was recycled while it was read.
    fn add_whole(&mut self, bytes: &[u8], offset: u64) {
        if self.settings.ring.is_none()
            || u64_at(bytes, chunk::TRAILER) == u64_at(bytes, chunk::GENERATION)
        {
            self.add(bytes, offset);
        }
    }

    /// Returns whether it has any records.
    fn add(&mut self, bytes: &[u8], offset: u64) -> bool {
        let room = bytes.get(chunk::RECORDS..bytes.len().min(chunk::TRAILER)).unwrap_or_default();
        let length = u32_at(bytes, chunk::LENGTH) as usize;
        let (kind, records) = match u32_at(bytes, chunk::KIND) {
            1 => (Kind::Events, &room[..length.min(room.len())]),
            2 => (Kind::Definitions, room),
            _ => return false,
        };
        self.chunks.push(Chunk {
            offset: offset + chunk::RECORDS as u64,
            kind,
            generation: u64_at(bytes, chunk::GENERATION),
            claimed: Moment {
                ticks: u64_at(bytes, chunk::TICKS),
                wall_ns: u64_at(bytes, chunk::WALL_NS) as i64,
                rate: u64_at(bytes, chunk::RATE),
            },
            records: records.to_vec(),
        });
        length > 0 || records.iter().any(|&byte| byte != 0)
    }
}

//! Cuts a stream into chunks, parses them on all threads and assembles them in order.
//!
//! A chunk is cut where an event seems to start, and is parsed on that guess. It is accepted only
//! if its predecessor really stopped there, between events; otherwise it is parsed again from where
//! that one did stop. A wrong guess costs time and never changes the result.
//!
//! Every thread does each of the three jobs in turn. One of them is thus always inflating when that
//! is the slowest job, and no core stands idle when it is not.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::sync::{Condvar, Mutex};

use tracewell_io::Cause;
use tracewell_io::content::Content;
use tracewell_io::json::{Portable, Work, run_widest};
use tracewell_model::ParsedFile;

use super::assemble::Assembler;
use super::batch::Batch;
use super::document::{State, Walk};
use super::salvage;
use crate::format::Options;

/// More threads than this only wait for the one that reads.
const MAX_THREADS: usize = 32;

/// How far back from a chunk's end, and at how many braces, the start of an event is looked for.
const CUT_SEARCH: (usize, usize) = (64 << 10, 64);

pub fn read(stream: Content, options: Options) -> Result<ParsedFile, Cause> {
    let threads = options.threads.clamp(1, MAX_THREADS);
    let feed = Mutex::new(Feed {
        stream,
        tail: Vec::new(),
        index: 0,
        offset: 0,
        ended: false,
        error: None,
    });
    let queue = Queue::default();
    let work = || {
        let _guard = WakeOnPanic(&queue);
        let mut chunk = Chunk::default();
        while feed.lock().unwrap().fill(&mut chunk, options.chunk_bytes.max(1)) {
            chunk.parse(options);
            chunk = queue.hand_in(chunk, 2 * threads, options);
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // The work gets done on fewer threads if the system has no more to give.
            _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let (feed, joined) = (feed.into_inner().unwrap(), queue.joined.into_inner().unwrap());
    joined.assembler.finish(&feed.stream.name, joined.state, feed.offset, feed.error)
}

#[derive(Default)]
struct Chunk {
    index: u64,
    offset: u64,
    buffer: Vec<u8>,
    length: usize,
    last: bool,
    /// The state that it is parsed from, and then the one that it ended in.
    state: State,
    parsed: usize,
    batch: Batch,
}

impl Chunk {
    /// The state that a chunk is assumed to start in.
    fn guessed_state(&self) -> State {
        if self.index == 0 { State::Top } else { State::Events }
    }

    fn parse(&mut self, options: Options) {
        self.batch.clear();
        let text = &self.buffer[..self.length];
        let walk = Walk {
            text,
            offset: self.offset,
            last: self.last,
            state: self.state,
            batch: &mut self.batch,
        };
        (self.parsed, self.state) =
            if options.widest_simd { run_widest(walk) } else { walk.run(Portable) };
        self.batch.args.finish();
    }
}

struct Feed<'a> {
    stream: Content<'a>,
    /// What was read past the last cut.
    tail: Vec<u8>,
    index: u64,
    offset: u64,
    ended: bool,
    error: Option<io::Error>,
}

impl Feed<'_> {
    /// Reads the next chunk into `chunk`, if there is one.
    fn fill(&mut self, chunk: &mut Chunk, size: usize) -> bool {
        if self.ended {
            return false;
        }
        let mut length = self.tail.len();
        let wanted = length + size;
        if chunk.buffer.len() < wanted {
            chunk.buffer = vec![0; wanted + CUT_SEARCH.0.min(size)];
        }
        chunk.buffer[..length].copy_from_slice(&self.tail);
        while length < wanted && !self.ended {
            match self.stream.read(&mut chunk.buffer[length..wanted]) {
                Ok(0) => self.ended = true,
                Ok(more) => length += more,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => (self.ended, self.error) = (true, Some(error)),
            }
        }
        let text = &chunk.buffer[..length];
        chunk.length = if self.ended { length } else { last_event_start(text).unwrap_or(length) };
        self.tail.clear();
        self.tail.extend_from_slice(&text[chunk.length..]);
        (chunk.index, chunk.offset, chunk.last) = (self.index, self.offset, self.ended);
        chunk.state = chunk.guessed_state();
        self.index += 1;
        self.offset += chunk.length as u64;
        true
    }
}

fn last_event_start(text: &[u8]) -> Option<usize> {
    let from = text.len().saturating_sub(CUT_SEARCH.0);
    let follows_object = |&at: &usize| {
        let before = text[..at].trim_ascii_end();
        before.strip_suffix(b",").unwrap_or(before).trim_ascii_end().ends_with(b"}")
    };
    let starts =
        memchr::memrchr_iter(b'{', &text[from..]).map(|at| from + at).filter(follows_object);
    starts.take(CUT_SEARCH.1).find(|&at| salvage::is_event(&text[at..]) == Ok(true))
}

#[derive(Default)]
struct Queue {
    joined: Mutex<Joined>,
    advanced: Condvar,
}

#[derive(Default)]
struct Joined {
    assembler: Assembler,
    /// Parsed chunks that wait for an earlier one.
    waiting: BTreeMap<u64, Chunk>,
    spare: Vec<Chunk>,
    next: u64,
    /// The true state at the start of `carry`.
    state: State,
    /// Text that has yet to be parsed from that state.
    carry: Chunk,
    /// How long `carry` must be for another try. Doubling keeps a long event's cost linear.
    retry_at: usize,
    abandoned: bool,
}

impl Queue {
    /// Assembles `chunk` once its turn has come, and returns another to fill. Blocks while `most`
    /// chunks are waiting, which bounds the memory in use.
    fn hand_in(&self, chunk: Chunk, most: usize, options: Options) -> Chunk {
        let mut joined = self.joined.lock().unwrap();
        joined.waiting.insert(chunk.index, chunk);
        while let next = joined.next
            && let Some(mut chunk) = joined.waiting.remove(&next)
        {
            joined.accept(&mut chunk, options);
            joined.spare.push(chunk);
            joined.next += 1;
        }
        self.advanced.notify_all();
        let mut joined = self
            .advanced
            .wait_while(joined, |joined| joined.waiting.len() >= most && !joined.abandoned)
            .unwrap();
        joined.spare.pop().unwrap_or_default()
    }
}

impl Joined {
    fn accept(&mut self, chunk: &mut Chunk, options: Options) {
        let carry = &mut self.carry;
        if carry.buffer.is_empty() && self.state == chunk.guessed_state() {
            self.assembler.add(&mut chunk.batch, chunk.offset);
            self.state = chunk.state;
            carry.buffer.extend_from_slice(&chunk.buffer[chunk.parsed..chunk.length]);
            carry.offset = chunk.offset + chunk.parsed as u64;
        } else {
            carry.buffer.extend_from_slice(&chunk.buffer[..chunk.length]);
            if carry.buffer.len() < self.retry_at && !chunk.last {
                return;
            }
            (carry.length, carry.last, carry.state) = (carry.buffer.len(), chunk.last, self.state);
            carry.parse(options);
            self.assembler.add(&mut carry.batch, carry.offset);
            self.state = carry.state;
            carry.buffer.drain(..carry.parsed);
            carry.offset += carry.parsed as u64;
        }
        self.retry_at = 2 * carry.buffer.len();
    }
}

/// Keeps the other threads from waiting for ever for the chunk of one that has panicked.
struct WakeOnPanic<'a>(&'a Queue);

impl Drop for WakeOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            if let Ok(mut joined) = self.0.joined.lock() {
                joined.abandoned = true;
            }
            self.0.advanced.notify_all();
        }
    }
}

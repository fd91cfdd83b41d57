//! A tar is one stream, so one thread reads it and passes each member on in pieces.

use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::{Members, Visit, is_hidden};
use crate::budget::Budget;
use crate::content::Content;
use crate::parallel;

const PIECE_BYTES: u64 = 256 << 10;
/// How many pieces of one member may wait, which lets the next member start on another thread.
const WAITING_PIECES: usize = 128;

type Member = (String, Pieces, u64);

pub(super) fn read<T: Send>(
    content: Content,
    budget: &Budget,
    threads: usize,
    visit: &Visit<T>,
) -> Members<T> {
    let (members, waiting) = sync_channel::<Member>(0);
    std::thread::scope(|scope| {
        let feeder = scope.spawn(move || feed(content, budget, &members));
        let results =
            parallel::map_blocking(waiting.into_iter(), threads, |(path, pieces, size)| {
                visit(&path, Box::new(pieces), size)
            });
        Members { results, error: feeder.join().expect("reading a tar does not panic").err() }
    })
}

fn ends_early() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the tar archive ends early")
}

fn feed(content: Content, budget: &Budget, members: &SyncSender<Member>) -> io::Result<()> {
    let mut archive = tar::Archive::new(content);
    for entry in archive.entries()? {
        let entry = entry?;
        let (path, size) =
            (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), entry.size());
        budget.admit_member()?;
        let kind = entry.header().entry_type();
        if is_hidden(&path) || !(kind.is_file() || kind.is_gnu_sparse() || kind.is_contiguous()) {
            continue;
        }
        // The holes of a sparse file are made up, not read.
        let mut stream: Box<dyn Read> =
            if kind.is_gnu_sparse() { Box::new(budget.spend(entry)) } else { Box::new(entry) };
        let (pieces, waiting) = sync_channel(WAITING_PIECES);
        _ = members.send((path, Pieces { waiting, current: Cursor::default() }, size));
        let mut left = size;
        while left > 0 {
            let wanted = left.min(PIECE_BYTES);
            let mut piece = Vec::with_capacity(wanted as usize);
            let result = stream.by_ref().take(wanted).read_to_end(&mut piece);
            let is_wanted = pieces.send(Ok(piece)).is_ok();
            if let Err(error) = result
                .and_then(|length| if length as u64 == wanted { Ok(()) } else { Err(ends_early()) })
            {
                _ = pieces.send(Err(io::Error::new(error.kind(), error.to_string())));
                return Err(error);
            }
            left = if is_wanted { left - wanted } else { 0 };
        }
    }
    // Two empty blocks end an archive, and the first has been read. A checksum may follow.
    if io::copy(&mut archive.into_inner(), &mut io::sink())? == 0 {
        Err(ends_early())
    } else {
        Ok(())
    }
}

struct Pieces {
    waiting: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            let Ok(piece) = self.waiting.recv() else { return Ok(0) };
            self.current = Cursor::new(piece?);
        }
        self.current.read(buffer)
    }
}

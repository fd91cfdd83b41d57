//! Takes compression and text encoding off a stream, going by its first bytes.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytes;

use crate::Cause;
use crate::gzip::Inflater;

/// Any source of bytes.
pub type Stream<'a> = Box<dyn Read + Send + 'a>;

/// How much of a file is looked at to recognise it.
pub(crate) const HEAD_BYTES: usize = 256 << 10;

const MAX_LAYERS: usize = 4;

/// A stream whose first bytes can be looked at before it is read.
pub struct Content<'a> {
    head: Cursor<Vec<u8>>,
    /// A failure while the head was read, held back until the head has been passed on.
    error: Option<io::Error>,
    rest: Stream<'a>,
}

/// The bytes inside `stream`, under any gzip, zstd or UTF-16.
pub fn open(mut stream: Stream<'_>) -> Result<Content<'_>, Cause> {
    for _ in 0..=MAX_LAYERS {
        let content = Content::new(stream)?;
        stream = match content.head() {
            [0x1f, 0x8b, ..] => {
                Box::new(Inflater::new(BufReader::with_capacity(64 << 10, content)))
            }
            // The second form is a skippable frame, which pzstd writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                // A call that meets damage gives out nothing, so each is fed too little to hold much.
                let input =
                    BufReader::with_capacity(1 << 10, BufReader::with_capacity(64 << 10, content));
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Box::new(DecodeReaderBytes::new(content)),
            _ => return Ok(content),
        };
    }
    Err(Cause::Mistaken("compressed more than four times over"))
}

impl<'a> Content<'a> {
    fn new(mut rest: Stream<'a>) -> io::Result<Self> {
        let mut head = Vec::new();
        match rest.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head) {
            Err(error) if head.is_empty() => Err(error),
            result => Ok(Self { head: Cursor::new(head), error: result.err(), rest }),
        }
    }

    pub(crate) fn head(&self) -> &[u8] {
        self.head.get_ref()
    }
}

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.head.read(buffer)? {
            0 => self.error.take().map_or_else(|| self.rest.read(buffer), Err),
            length => Ok(length),
        }
    }
}

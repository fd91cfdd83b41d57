//! Removes compression and UTF-16 from a stream, which it recognises by the first bytes.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use encoding_rs_io::DecodeReaderBytes;
use tracewell_sys::{Temporary, memory};

use crate::budget::Budget;
use crate::error::Cause;
use crate::gzip::Inflater;

/// Any source of bytes.
pub type Stream<'a> = Box<dyn Read + Send + 'a>;

/// How much of a file is looked at to recognise it.
pub const HEAD_BYTES: usize = 256 << 10;

/// The most that is read of a format whose parts refer to one another, and so is held whole.
/// Protobuf allows no larger message.
pub const MAX_WHOLE_BYTES: u64 = 2 << 30;

const MAX_LAYERS: usize = 4;

/// A stream whose first bytes can be looked at before it is read.
pub struct Content<'a> {
    /// What problems call it.
    pub name: String,
    /// The file that holds just these bytes, if there is one.
    pub path: Option<PathBuf>,
    /// Tells afterwards whether the limit on expansion was reached.
    pub guard: Guard<'a>,
    head: Cursor<Vec<u8>>,
    /// A failure while the head was read, held back until the head has been passed on.
    error: Option<io::Error>,
    rest: Stream<'a>,
}

/// Remembers whether one file ran into its input's limit on expansion, which its reader would take
/// for damage.
#[derive(Clone, Default)]
pub struct Guard<'a> {
    budget: Option<&'a Budget>,
    limit_error: Arc<OnceLock<String>>,
}

impl Guard<'_> {
    /// Fails if the file reached the limit on expansion.
    pub fn check(&self) -> io::Result<()> {
        self.limit_error
            .get()
            .map_or(Ok(()), |reason| Err(io::Error::new(Budget::SPENT, &**reason)))
    }

    /// Counts a stream that a reader decompresses itself.
    pub fn expand<'a>(&'a self, stream: &'a mut dyn Read) -> impl Read + 'a {
        let stream: Box<dyn Read + 'a> = match self.budget {
            Some(budget) => Box::new(budget.spend(stream)),
            None => Box::new(stream),
        };
        Guarded { stream, guard: self }
    }

    fn notice(&self, error: &io::Error) {
        memory::exit_if_cause_of(error);
        if error.kind() == Budget::SPENT {
            self.limit_error.get_or_init(|| error.to_string());
        }
    }
}

struct Guarded<'a> {
    stream: Box<dyn Read + 'a>,
    guard: &'a Guard<'a>,
}

impl Read for Guarded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect_err(|error| self.guard.notice(error))
    }
}

/// The bytes inside `stream`, under any gzip, zstd, xz, bzip2 or UTF-16.
pub fn open(stream: Stream<'_>) -> Result<Content<'_>, Cause> {
    open_within(stream, None, None)
}

/// Removes compression from the stream of the file at `path`. What is expanded counts against `budget`.
pub fn open_within<'a>(
    mut stream: Stream<'a>,
    mut path: Option<PathBuf>,
    budget: Option<&'a Budget>,
) -> Result<Content<'a>, Cause> {
    for _ in 0..=MAX_LAYERS {
        let content = Content::new(stream, path.take(), budget)?;
        let buffered = |content| BufReader::with_capacity(64 << 10, content);
        // A call that meets damage gives out nothing, so each is fed too little to hold much.
        let sparing = |content| BufReader::with_capacity(1 << 10, buffered(content));
        stream = match content.head() {
            [0x1f, 0x8b, ..] => Box::new(Inflater::new(buffered(content), budget)),
            // The second form is a skippable frame, which pzstd writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let mut decoder = zstd::Decoder::with_buffer(sparing(content))?;
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(sparing(content)))
            }
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => {
                Box::new(bzip2::bufread::MultiBzDecoder::new(sparing(content)))
            }
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Box::new(DecodeReaderBytes::new(content)),
            _ => return Ok(content),
        };
        if let Some(budget) = budget {
            stream = Box::new(budget.spend(stream));
        }
    }
    Err(Cause::Mistaken("compressed more than four times over"))
}

/// A file that holds some content: its own, or a temporary one that goes with this.
pub struct OnDisk {
    path: PathBuf,
    _directory: Option<Temporary>,
}

impl Deref for OnDisk {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl<'a> Content<'a> {
    fn new(
        mut rest: Stream<'a>,
        path: Option<PathBuf>,
        budget: Option<&'a Budget>,
    ) -> io::Result<Self> {
        let (mut head, guard) = (Vec::new(), Guard { budget, ..Guard::default() });
        let result = rest.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head);
        match result.inspect_err(|error| guard.notice(error)) {
            Err(error) if head.is_empty() => Err(error),
            result => Ok(Self {
                name: String::new(),
                path,
                guard,
                head: Cursor::new(head),
                error: result.err(),
                rest,
            }),
        }
    }

    /// The first [`HEAD_BYTES`] bytes, or all of them if there are fewer.
    #[inline]
    pub fn head(&self) -> &[u8] {
        self.head.get_ref()
    }

    /// All the bytes, and the failure that cut them short.
    pub fn into_bytes(self) -> Result<(Vec<u8>, Option<io::Error>), Cause> {
        self.into_at_most(MAX_WHOLE_BYTES)
    }

    /// Reads all bytes, and returns them with the failure that cut them short. More than `max_bytes` is
    /// an error.
    pub fn into_at_most(mut self, max_bytes: u64) -> Result<(Vec<u8>, Option<io::Error>), Cause> {
        let too_large = || {
            Cause::Unsupported(format!(
                "is larger than the limit for its format, {} GiB",
                max_bytes >> 30
            ))
        };
        let size =
            self.path.as_ref().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len());
        if size > max_bytes {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize + 1).map_err(io::Error::from)?;
        let error = self.by_ref().take(max_bytes + 1).read_to_end(&mut bytes).err();
        self.guard.check()?;
        if bytes.len() as u64 > max_bytes { Err(too_large()) } else { Ok((bytes, error)) }
    }

    /// A file of the bytes whose name ends in `suffix`, and the failure that cut them short.
    pub fn into_file(mut self, suffix: &str) -> io::Result<(OnDisk, Option<io::Error>)> {
        if let Some(path) = self
            .path
            .take()
            .filter(|path| path.as_os_str().as_encoded_bytes().ends_with(suffix.as_bytes()))
        {
            return Ok((OnDisk { path, _directory: None }, None));
        }
        let directory = Temporary::directory()?;
        let path = directory.join(format!("copy{suffix}"));
        let mut copy = File::create_new(&path).map_err(Temporary::unwritable)?;
        // A failure to read is damage to the trace, and one to write is not.
        let mut piece = Vec::new();
        let error = loop {
            piece.clear();
            let read = self.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut piece);
            copy.write_all(&piece).map_err(Temporary::unwritable)?;
            if !matches!(read, Ok(1..)) {
                break read.err();
            }
        };
        self.guard.check()?;
        Ok((OnDisk { path, _directory: Some(directory) }, error))
    }
}

impl Read for Content<'_> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.head.read(buffer)? {
            0 => self
                .error
                .take()
                .map_or_else(|| self.rest.read(buffer), Err)
                .inspect_err(|error| self.guard.notice(error)),
            length => Ok(length),
        }
    }
}

//! A zip is held in memory as it is, and its members are inflated in parallel.

use std::io::{self, Read};

use memchr::memmem;
use zip::ZipArchive;
use zip::read::{ZipFile, ZipReadOptions, read_zipfile_from_stream_with_options};
use zip::result::{ZipError, ZipResult};

use super::{Members, Visit, is_hidden};
use crate::budget::Budget;
use crate::content::Content;
use crate::error::Cause;
use crate::parallel;

pub(super) const MEMBER_MAGIC: &[u8] = b"PK\x03\x04";

const MAX_BYTES: u64 = 64 << 30;

pub(super) fn read<T: Send>(
    content: Content,
    budget: &Budget,
    threads: usize,
    visit: &Visit<T>,
) -> Result<Members<T>, Cause> {
    let (bytes, mut error) = content.into_at_most(MAX_BYTES)?;
    let mut limit_error = None;
    let mut admit = || budget.admit_member().map_err(|error| limit_error = Some(error)).is_ok();
    let reader = budget.defer(&bytes);
    let results = match ZipArchive::new(reader.clone()) {
        Ok(archive) => {
            parallel::map_blocking((0..archive.len()).take_while(|_| admit()), threads, |index| {
                let path = archive.name_for_index(index).and_then(Result::ok).unwrap_or_default();
                member(&path, archive.clone().by_index(index), budget, visit)
            })
        }
        // The list of members comes last. Without it, they are found by their own headers.
        Err(cause) => {
            // They do not pass through `reader`, so all that they earn is given at once.
            io::copy(&mut reader.clone(), &mut io::sink())?;
            error.get_or_insert(io::Error::other(format!(
                "the zip archive is cut or damaged ({cause})"
            )));
            parallel::map_blocking(headers(&bytes).take_while(|_| admit()), threads, |mut rest| {
                let file = open(&mut rest).ok()?;
                let path = file.name().ok()?.into_owned();
                member(&path, Ok(file), budget, visit)
            })
        }
    };
    Ok(Members { results: results.into_iter().flatten().collect(), error: limit_error.or(error) })
}

fn member<T, R: Read + Send>(
    path: &str,
    file: ZipResult<ZipFile<R>>,
    budget: &Budget,
    visit: &Visit<T>,
) -> Option<T> {
    (!is_hidden(path) && !path.ends_with('/')).then(|| match file {
        Ok(file) => {
            let size = file.size();
            visit(path, Box::new(budget.spend(file)), size)
        }
        Err(error) => visit(path, Box::new(Failing(Some(error))), 0),
    })
}

/// From each member's header to the next one's.
fn headers(bytes: &[u8]) -> impl Iterator<Item = &[u8]> + Send {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        rest = &rest[memmem::find(rest, MEMBER_MAGIC)?..];
        // The header's size is 0 where the writer did not know it yet.
        let size = rest
            .get(18..)
            .and_then(<[u8]>::first_chunk)
            .map_or(0, |size| u32::from_le_bytes(*size));
        let min_length =
            (if size == u32::MAX { 0 } else { size as usize } + MEMBER_MAGIC.len()).min(rest.len());
        rest.split_off(
            ..memmem::find(&rest[min_length..], MEMBER_MAGIC)
                .map_or(rest.len(), |at| min_length + at),
        )
    })
}

fn open<'a, 'b>(member: &'a mut &'b [u8]) -> ZipResult<ZipFile<'a, &'b [u8]>> {
    let options =
        ZipReadOptions::default().override_compressed_size(member.len() as u64).ignore_crc32(true);
    read_zipfile_from_stream_with_options(member, options)?.ok_or(ZipError::FileNotFound)
}

/// A member that cannot be opened, such as an encrypted one.
struct Failing(Option<ZipError>);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), |error| Err(io::Error::other(error)))
    }
}

//! Inflates gzip, giving out every byte that precedes any damage.
//!
//! flate2's own readers drop what a call had already inflated when it met an error, which can be a
//! whole chunk of good events.

use std::io::{self, BufRead, ErrorKind, Read};

use flate2::{Decompress, FlushDecompress, Status};

use crate::budget::Budget;

/// Starting a member, even an empty one, takes about as long as giving out this many bytes.
const MEMBER_COST_BYTES: u64 = 2 << 10;

pub(crate) struct Inflater<'a, R> {
    input: R,
    budget: Option<&'a Budget>,
    /// `None` between members.
    member: Option<Decompress>,
    error: Option<io::Error>,
}

impl<'a, R> Inflater<'a, R> {
    pub fn new(input: R, budget: Option<&'a Budget>) -> Self {
        Self { input, budget, member: None, error: None }
    }
}

impl<R: BufRead> Read for Inflater<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            if let Some(error) = self.error.take() {
                return Err(error);
            }
            let input = self.input.fill_buf()?;
            let at_end = input.is_empty();
            let member = match (
                &mut self.member,
                input.iter().take_while(|&&byte| byte == 0).take(4096).count(),
            ) {
                (Some(member), _) => member,
                (None, _) if at_end => break,
                (member, 0) => {
                    self.budget.map_or(Ok(()), |budget| budget.charge(MEMBER_COST_BYTES))?;
                    member.insert(Decompress::new_gzip(15))
                }
                // Tapes and block devices pad the last member with zeros.
                (None, padding) => {
                    self.input.consume(padding);
                    continue;
                }
            };
            let (read, written) = (member.total_in(), member.total_out());
            let status = member.decompress(input, buffer, FlushDecompress::None);
            let length = (member.total_out() - written) as usize;
            self.input.consume((member.total_in() - read) as usize);
            match status {
                Ok(Status::StreamEnd) => self.member = None,
                Ok(_) if at_end && length == 0 => {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "the gzip data ends early",
                    ));
                }
                Ok(_) => {}
                Err(error) => {
                    let message = format!(
                        "the gzip data is damaged ({})",
                        error.message().unwrap_or("invalid data")
                    );
                    self.error = Some(io::Error::new(ErrorKind::InvalidData, message));
                }
            }
            if length > 0 {
                return Ok(length);
            }
        }
        Ok(0)
    }
}

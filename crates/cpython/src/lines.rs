//! Decodes a code object's table of lines, in each of its three formats.

/// Maps ranges of instructions to source lines. Line 0 means that there is no line.
pub struct Lines(Vec<Run>);

struct Run {
    /// The first instruction of the range, in code units of two bytes.
    start: i64,
    line: i32,
}

impl Lines {
    pub fn decode(table: &[u8], first_line: i32, minor: u8) -> Self {
        Self(match minor {
            ..=9 => increments(table, first_line),
            10 => ranges(table, first_line),
            _ => locations(table, first_line),
        })
    }

    /// Returns the line of an instruction. One that the compiler added takes the line of the
    /// previous one.
    pub fn at(&self, instruction: i64) -> i32 {
        let count = self.0.partition_point(|run| run.start <= instruction).max(1);
        self.0.iter().take(count).map(|run| run.line).rfind(|&line| line != 0).unwrap_or(0)
    }
}

/// Decodes `co_lnotab`, which holds pairs of a byte increment and a line increment.
fn increments(table: &[u8], first_line: i32) -> Vec<Run> {
    let (mut runs, mut bytes, mut line) = (vec![Run { start: 0, line: first_line }], 0, first_line);
    for &[byte_step, line_step] in table.as_chunks().0 {
        bytes += i64::from(byte_step);
        line = line.wrapping_add((line_step as i8).into());
        runs.push(Run { start: bytes / 2, line });
    }
    runs
}

/// Decodes the 3.10 format, which holds pairs of a length in bytes and a line increment.
fn ranges(table: &[u8], first_line: i32) -> Vec<Run> {
    let (mut runs, mut bytes, mut line) = (vec![Run { start: 0, line: first_line }], 0, first_line);
    for &[length, line_step] in table.as_chunks().0 {
        if line_step as i8 != i8::MIN {
            line = line.wrapping_add((line_step as i8).into());
            runs.extend((length > 0).then_some(Run { start: bytes / 2, line }));
        }
        bytes += i64::from(length);
    }
    runs
}

/// Decodes the format from 3.11. An entry's first byte has its top bit set and holds its form and
/// length.
fn locations(table: &[u8], first_line: i32) -> Vec<Run> {
    let (mut runs, mut start, mut line) = (vec![Run { start: 0, line: first_line }], 0, first_line);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        line = line.wrapping_add(match form {
            10..=12 => i32::from(form) - 10,
            13 | 14 => signed_number(&entry[1..]),
            _ => 0,
        });
        if form != 15 && runs.last().is_some_and(|run| run.line != line) {
            runs.push(Run { start, line });
        }
        start += i64::from(entry[0] & 7) + 1;
    }
    runs
}

/// Decodes a signed varint: six bits per byte, lowest first, and a continuation bit. The lowest bit
/// is the sign.
fn signed_number(bytes: &[u8]) -> i32 {
    let length = bytes.iter().position(|byte| byte & 64 == 0).map_or(0, |last| last + 1);
    let number =
        bytes[..length].iter().rev().fold(0u32, |number, byte| number << 6 | u32::from(byte & 63));
    let magnitude = (number >> 1) as i32;
    if number & 1 == 1 { -magnitude } else { magnitude }
}

//! Seeded damage to a file's bytes.

use fastrand::Rng;

/// Numbers at the edge of what fits: as text, as varints, and in little-endian words.
const EXTREMES: [&[u8]; 12] = [
    b"0",
    b"-1",
    b"1e308",
    b"4294967295",
    b"4611686018427387",
    b"9223372036854775807",
    b"-9223372036854775808",
    b"\xff\xff\xff\xff\x07",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\xff\xff\xff\x7f",
    b"\0\0\0\0\0\0\0\x80",
];

pub struct Mutator<'a> {
    file: &'a [u8],
    /// Journals and databases are mostly empty room, where damage would test nothing.
    in_use: Vec<usize>,
}

impl<'a> Mutator<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        let is_in_use = |&at: &usize| file[at.saturating_sub(7)..=at].iter().any(|&byte| byte != 0);
        Self { file, in_use: (0..file.len()).filter(is_in_use).collect() }
    }

    pub fn mutant(&self, random: &mut Rng) -> Vec<u8> {
        let mut bytes = self.file.to_vec();
        (0..random.u8(1..5)).for_each(|_| self.damage(&mut bytes, random));
        bytes
    }

    fn damage(&self, bytes: &mut Vec<u8>, random: &mut Rng) {
        let mut random_range = |length: usize| {
            let at = random.choice(&self.in_use).unwrap() % length;
            at..(at + random.usize(1..40)).min(length)
        };
        let (range, elsewhere) =
            (random_range(bytes.len()), &self.file[random_range(self.file.len())]);
        let (at, extreme) = (range.start, random.choice(EXTREMES).unwrap());
        let (replaced, new) = match random.u8(..12) {
            0 => (at + 1..bytes.len(), Vec::new()),
            1 => (range, vec![0]),
            2 => (at..at, bytes[range].to_vec()),
            3 => (at..at + 1, extreme.to_vec()),
            4 => (at..(at + elsewhere.len()).min(bytes.len()), elsewhere.to_vec()),
            5 | 6 => (at..(at + extreme.len()).min(bytes.len()), extreme.to_vec()),
            7 => {
                let is_number = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
                let start = at + bytes[at..].iter().take_while(|byte| !is_number(byte)).count();
                let length = bytes[start..].iter().take_while(is_number).count();
                (start..start + length, extreme.to_vec())
            }
            8 | 9 => (at..at + 1, vec![bytes[at] ^ 1 << random.u8(..8)]),
            _ => (at..at + 1, vec![random.u8(..)]),
        };
        bytes.splice(replaced, new);
    }
}

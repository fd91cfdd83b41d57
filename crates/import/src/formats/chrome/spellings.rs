//! Gives a number to each distinct name or id that one worker thread sees, by its raw bytes.
//!
//! Decoding and interning then happen once for each spelling rather than once for each event.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use tracewell_model::NONE;

/// Distinct keys of `N` parts, each with a `T` and with its id in the parsed file.
#[derive(Default)]
pub struct Spellings<const N: usize, T> {
    bytes: Vec<u8>,
    entries: Vec<Entry<N, T>>,
    index: HashTable<(u64, u32)>,
    hasher: RandomState,
    recent: Recent,
}

const RECENT_BITS: u32 = 12;

/// The last number found for each [`sketch`], which usually spares hashing the whole key.
struct Recent(Box<[u32; 1 << RECENT_BITS]>);

impl Default for Recent {
    fn default() -> Self {
        Self(Box::new([NONE; _]))
    }
}

struct Entry<const N: usize, T> {
    parts: [(usize, usize); N],
    detail: T,
    parsed_id: u32,
}

impl<const N: usize, T> Spellings<N, T> {
    /// The number of `key`. If it is new, `detail` describes it.
    #[inline(always)]
    pub fn number(&mut self, key: [&[u8]; N], detail: impl FnOnce() -> T) -> u32 {
        let slot = sketch(key);
        if !self.is(self.recent.0[slot], key) {
            self.recent.0[slot] = self.look_up(key, detail);
        }
        self.recent.0[slot]
    }

    #[inline(never)]
    fn look_up(&mut self, key: [&[u8]; N], detail: impl FnOnce() -> T) -> u32 {
        let hash = self.hasher.hash_one(key);
        match self.index.find(hash, |&(_, number)| self.is(number, key)) {
            Some(&(_, number)) => number,
            None => self.add(hash, key, detail()),
        }
    }

    fn add(&mut self, hash: u64, key: [&[u8]; N], detail: T) -> u32 {
        let parts = key.map(|part| {
            self.bytes.extend_from_slice(part);
            (self.bytes.len() - part.len(), self.bytes.len())
        });
        let number = self.entries.len() as u32;
        self.entries.push(Entry { parts, detail, parsed_id: NONE });
        self.index.insert_unique(hash, (hash, number), |&(hash, _)| hash);
        number
    }

    /// Whether `number` stands for `key`.
    #[inline(always)]
    fn is(&self, number: u32, key: [&[u8]; N]) -> bool {
        let Some(entry) = self.entries.get(number as usize) else { return false };
        for (&(start, end), part) in entry.parts.iter().zip(key) {
            if !same(&self.bytes[start..end], part) {
                return false;
            }
        }
        true
    }

    #[inline(always)]
    pub fn detail(&mut self, number: u32) -> &mut T {
        &mut self.entries[number as usize].detail
    }

    pub fn key(&self, number: u32) -> [&[u8]; N] {
        self.entries[number as usize].parts.map(|(start, end)| &self.bytes[start..end])
    }

    /// The parsed file's id for `number`, which `resolve` finds the first time.
    #[inline]
    pub fn parsed_id(&mut self, number: u32, resolve: impl FnOnce([&[u8]; N], &T) -> u32) -> u32 {
        let entry = &self.entries[number as usize];
        if entry.parsed_id == NONE {
            self.entries[number as usize].parsed_id = resolve(self.key(number), &entry.detail);
        }
        self.entries[number as usize].parsed_id
    }

    /// Starts afresh if the table is large, so that a trace whose names never repeat is not held twice.
    pub fn trim(&mut self) {
        if self.bytes.len() > 4 << 20 || self.entries.len() > 128 << 10 {
            self.bytes.clear();
            self.entries.clear();
            self.index.clear();
        }
    }
}

/// A cheap hash, of the length and the two ends of each part.
#[inline(always)]
fn sketch<const N: usize>(key: [&[u8]; N]) -> usize {
    let mut mixed = 0_u64;
    for part in key {
        let ends = match (part.first_chunk(), part.last_chunk()) {
            (Some(first), Some(last)) => {
                u64::from_le_bytes(*first).rotate_left(29) ^ u64::from_le_bytes(*last)
            }
            _ => part.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        mixed = (mixed ^ ends ^ ends >> 32)
            .wrapping_add(part.len() as u64)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
    (mixed >> (64 - RECENT_BITS)) as usize
}

/// Compares short texts, such as ids and categories, without calling `memcmp`.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            0 => true,
            1 => a[0] == b[0],
            2..4 => ends::<2>(a, b),
            4..8 => ends::<4>(a, b),
            8..16 => ends::<8>(a, b),
            16..=32 => ends::<16>(a, b),
            _ => a == b,
        }
}

//! Reads another process's memory. Addresses may be stale, so failed reads are expected.

use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

/// The kernel's limit on the regions of one call.
const MAX_REGIONS: usize = 1024;

#[derive(Clone, Copy)]
pub struct Memory(Pid);

/// Bytes that were copied from a process. A field past their end reads as 0.
#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a [u8]);

impl Bytes<'_> {
    fn array<const N: usize>(self, offset: u64) -> [u8; N] {
        self.0.get(offset as usize..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }

    pub fn u64(self, offset: u64) -> u64 {
        u64::from_ne_bytes(self.array(offset))
    }

    pub fn i32(self, offset: u64) -> i32 {
        i32::from_ne_bytes(self.array(offset))
    }

    pub fn u8(self, offset: u64) -> u8 {
        u8::from_ne_bytes(self.array(offset))
    }
}

/// Regions to copy in one system call. The kernel takes them in order, a fraction of a microsecond
/// apart.
#[derive(Default)]
pub struct Batch {
    regions: Vec<RemoteIoVec>,
}

/// The result of copying a [`Batch`].
pub struct Copies {
    bytes: Vec<u8>,
    /// The range of each region in `bytes`, or `None` if it could not be read.
    regions: Vec<Option<std::ops::Range<usize>>>,
}

impl Batch {
    /// Returns the index of the region among the copies.
    pub fn add(&mut self, address: u64, length: u64) -> usize {
        self.regions.push(RemoteIoVec { base: address as usize, len: length as usize });
        self.regions.len() - 1
    }
}

impl Copies {
    pub fn get(&self, index: usize) -> Option<Bytes<'_>> {
        Some(Bytes(&self.bytes[self.regions.get(index)?.clone()?]))
    }

    pub fn all(&self) -> impl Iterator<Item = Option<Bytes<'_>>> {
        (0..self.regions.len()).map(|index| self.get(index))
    }
}

impl Memory {
    pub fn new(pid: u32) -> Self {
        Self(Pid::from_raw(pid as i32))
    }

    pub fn copy(self, batch: &Batch) -> Copies {
        let mut bytes = vec![0; batch.regions.iter().map(|region| region.len).sum()];
        let mut regions = Vec::with_capacity(batch.regions.len());
        let mut start = 0;
        while regions.len() < batch.regions.len() {
            let rest = &batch.regions[regions.len()..];
            let wanted = &rest[..rest.len().min(MAX_REGIONS)];
            let into = &mut [IoSliceMut::new(&mut bytes[start..])];
            let end = start + process_vm_readv(self.0, into, wanted).unwrap_or(0);
            // The kernel stops at the first region that it cannot read.
            for region in wanted {
                let range = start..start + region.len;
                start = range.end;
                regions.push(Some(range).filter(|range| range.end <= end));
                if start > end {
                    break;
                }
            }
        }
        Copies { bytes, regions }
    }

    /// Copies regions of one length.
    pub fn copy_each(self, addresses: impl IntoIterator<Item = u64>, length: u64) -> Copies {
        let mut batch = Batch::default();
        addresses.into_iter().for_each(|address| _ = batch.add(address, length));
        self.copy(&batch)
    }

    /// Reads up to `length` bytes, stopping where the mapping ends.
    pub fn prefix(self, address: u64, length: u64) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        let from = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        let copied = process_vm_readv(self.0, &mut [IoSliceMut::new(&mut bytes)], &from);
        bytes.truncate(copied.unwrap_or(0));
        bytes
    }

    pub fn bytes(self, address: u64, length: u64) -> Option<Vec<u8>> {
        Some(self.prefix(address, length)).filter(|bytes| bytes.len() as u64 == length)
    }

    pub fn word(self, address: u64) -> Option<u64> {
        Some(Bytes(&self.bytes(address, 8)?).u64(0))
    }

    /// Reads a word that must be a non-null address. Offsets can be added to it without overflow.
    pub fn pointer(self, address: u64) -> Option<u64> {
        self.word(address).filter(|&pointer| is_pointer(pointer))
    }
}

/// Whether a word can be the address of a structure in user space.
pub fn is_pointer(word: u64) -> bool {
    word.is_multiple_of(8) && (4096..1 << 56).contains(&word)
}

#[test]
fn an_unreadable_region_does_not_spoil_the_others() {
    let words: Vec<u64> = (0..3000).collect();
    let address = |index: usize| match index % 700 {
        0 => 8,
        _ => std::ptr::from_ref(&words[index]).addr() as u64,
    };
    let copies = Memory::new(std::process::id()).copy_each((0..words.len()).map(address), 8);
    let read: Vec<_> = copies.all().map(|copy| Some(copy?.u64(0))).collect();
    let expected: Vec<_> = words.iter().map(|&word| (word % 700 != 0).then_some(word)).collect();
    assert_eq!(read, expected);
}

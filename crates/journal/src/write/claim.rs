//! Claims a chunk: a new one at the end of the file or, in a full ring buffer, an old sealed one.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::{Journal, Mapping, clock};
use crate::layout::{CHUNK, Kind, chunk, header, is_chunk, u32_at, u64_at};

/// An empty chunk that belongs to this process.
pub(super) struct Claim {
    pub slot: u64,
    pub mapping: Mapping,
    /// The value in the chunk's owner field that identifies this process.
    pub owner: u32,
    /// The CRC of the chunk header. The chunk is intact as long as the mapping still holds this
    /// value.
    pub crc: u32,
}

impl Journal {
    pub(super) fn claim(&self, kind: Kind) -> io::Result<Claim> {
        let slots = self.header().u64(header::SLOTS);
        let added = u64::from(kind == Kind::Definitions);
        let definitions = self.header().u64(header::DEFINITIONS).fetch_add(added, Relaxed) + added;
        // However many names there are, half of the ring is left for events.
        let is_full = |&ring: &u64| slots.load(Relaxed) >= ring.max(definitions + ring / 2);
        let recycled = match self.settings.ring.filter(is_full) {
            Some(ring) => self.recycle(ring)?,
            None => None,
        };
        let (head, trailer) = self.new_head_and_trailer(kind);
        let crc = u32_at(&head, chunk::CRC);
        if let Some((slot, mapping, owner)) = recycled {
            self.check_attached()?;
            let write = |at: usize, bytes: &[u8]| {
                // SAFETY: this process owns the chunk, and every write is within it.
                unsafe { mapping.start().add(at).copy_from(bytes.as_ptr(), bytes.len()) };
                fence(SeqCst);
            };
            write(chunk::TRAILER, &trailer);
            mapping.u32(chunk::LENGTH).store(0, SeqCst);
            if kind == Kind::Definitions {
                write(chunk::RECORDS, &vec![0; chunk::TRAILER - chunk::RECORDS]);
            }
            write(0, &head[..chunk::LENGTH]);
            return Ok(Claim { slot, mapping, owner, crc });
        }
        // Writing the space first turns a full disk into an error here, not a SIGBUS later.
        let (slot, mut bytes) = (slots.fetch_add(1, SeqCst), vec![0; CHUNK]);
        let (mapping, owner) = self.map_as_owner(&*self.backing.descriptor.file()?, slot)?;
        bytes[..chunk::RECORDS].copy_from_slice(&head);
        bytes[chunk::OWNER..chunk::SEALED].copy_from_slice(&owner.to_le_bytes());
        bytes[chunk::TRAILER..].copy_from_slice(&trailer);
        self.write_at(&bytes, slot * CHUNK as u64)?;
        self.header().u64(header::WRITTEN).fetch_add(1, SeqCst);
        Ok(Claim { slot, mapping, owner, crc })
    }

    fn new_head_and_trailer(&self, kind: Kind) -> ([u8; chunk::RECORDS], Vec<u8>) {
        let generation =
            (self.header().u64(header::GENERATION).fetch_add(1, SeqCst) + 1).to_le_bytes();
        let (ticks, monotonic_ns) = clock::read_both(self.settings.has_counter);
        let wall_ns = self.settings.wall_offset_ns.wrapping_add_unsigned(monotonic_ns);
        let mut head = [0; chunk::RECORDS];
        let mut put = |at: usize, part: &[u8]| head[at..][..part.len()].copy_from_slice(part);
        put(0, chunk::MAGIC);
        put(chunk::KIND, &(kind as u32).to_le_bytes());
        put(chunk::GENERATION, &generation);
        put(chunk::TICKS, &ticks.to_le_bytes());
        put(chunk::WALL_NS, &wall_ns.to_le_bytes());
        put(chunk::RATE, &self.settings.rate.to_le_bytes());
        let crc = crc32fast::hash(&head[chunk::KIND..chunk::LENGTH]);
        head[chunk::CRC..chunk::KIND].copy_from_slice(&crc.to_le_bytes());
        (head, [generation, *chunk::END_MAGIC].concat())
    }

    /// Releases a chunk that `owner` holds.
    pub(super) fn seal(&self, mapping: &Mapping, owner: u32) {
        mapping
            .u64(chunk::SEALED)
            .store(self.header().u64(header::GENERATION).load(Relaxed), SeqCst);
        _ = mapping.u32(chunk::OWNER).compare_exchange(owner, 0, SeqCst, SeqCst);
    }

    /// Finds a chunk to reuse, in at most two passes over the ring. The first pass skips chunks
    /// sealed during the last quarter of the ring, so that a slow writer's last events are not lost
    /// first. If live writers hold so many chunks that less than a quarter of `ring` is sealed,
    /// none is reused.
    fn recycle(&self, ring: u64) -> io::Result<Option<(u64, Mapping, u32)>> {
        let (file, chunks) = (
            self.backing.descriptor.file()?,
            self.header().u64(header::SLOTS).load(Relaxed).saturating_sub(1),
        );
        let now = self.header().u64(header::GENERATION).load(Relaxed);
        let (mut sealed, knows_pids) = (0, self.other_namespace().is_none());
        for step in 0..2 * chunks {
            if step == chunks && sealed < ring / 4 {
                break;
            }
            let slot = 1 + self.header().u64(header::RECYCLE_CURSOR).fetch_add(1, Relaxed) % chunks;
            self.check_attached()?;
            let mut head = [0; chunk::RECORDS];
            let is_events = file.read_exact_at(&mut head, slot * CHUNK as u64).is_ok()
                && is_chunk(&head)
                && u32_at(&head, chunk::KIND) == Kind::Events as u32;
            let owner = u32_at(&head, chunk::OWNER);
            let is_old =
                step >= chunks || now.saturating_sub(u64_at(&head, chunk::SEALED)) >= chunks / 4;
            if !is_events || owner != 0 && !Self::is_dead(&file, slot, owner, knows_pids) {
                continue;
            }
            sealed += 1;
            if owner == 0 && !is_old {
                continue;
            }
            // A writer that died as it claimed the chunk may have left it short.
            if file.metadata()?.len() < (slot + 1) * CHUNK as u64 {
                continue;
            }
            let (mapping, new_owner) = self.map_as_owner(&file, slot)?;
            if owner != 0 {
                self.seal(&mapping, owner);
            } else if mapping
                .u32(chunk::OWNER)
                .compare_exchange(0, new_owner, SeqCst, SeqCst)
                .is_ok()
            {
                self.header().u64(header::RECYCLED).fetch_add(1, Relaxed);
                return Ok(Some((slot, mapping, new_owner)));
            }
        }
        Ok(None)
    }
}

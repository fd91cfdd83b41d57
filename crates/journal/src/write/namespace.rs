//! Supports writers in another pid namespace, whose pids mean nothing to the other writers.
//!
//! File locks take the role of pids. The kernel releases a lock when its holder dies, and reports
//! the holder's pid in the namespace of whoever asks.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::Journal;
use super::mapping::Mapping;
use crate::layout::{State, header};

/// This bit in a chunk's owner means that the owner holds a lock for as long as it has the chunk
/// mapped.
const LOCKED: u32 = 1 << 31;
/// The owner of a chunk that could not be locked, so that nobody can tell whether it is alive.
const UNKNOWN: u32 = u32::MAX;
/// The offsets of the locked bytes, far past the end of any file. Each slot and each pid request
/// has one byte.
const SLOT_LOCKS: i64 = 1 << 61;
const PID_REQUEST_LOCKS: i64 = 1 << 62;
/// How many milliseconds a writer waits to be told its pid.
const MAX_WAIT_MS: u32 = 1000;
/// A response that nobody has collected after this long belongs to a writer that has died.
const MAX_UNCLAIMED_MS: u32 = 50;

/// The inode of this process's pid namespace.
pub(super) fn current() -> Option<u64> {
    /// Caches the pid (high half) with its namespace (low half), because a forked child may be in
    /// another namespace.
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    let (pid, mut known) = (u64::from(std::process::id()), KNOWN.load(Relaxed));
    if known >> 32 != pid {
        known = pid << 32 | u64::from(fs::metadata("/proc/self/ns/pid").ok()?.ino() as u32);
        KNOWN.store(known, Relaxed);
    }
    Some(u64::from(known as u32))
}

fn lock(file: &File, command: i32, kind: i32, byte: i64) -> Option<libc::flock> {
    let mut lock =
        libc::flock { l_type: kind as _, l_whence: 0, l_start: byte, l_len: 1, l_pid: 0 };
    // SAFETY: these commands take such a lock, and none of them waits.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == 0).then_some(lock)
}

fn is_alive(pid: u32) -> bool {
    // SAFETY: signal 0 only checks that the process exists.
    let answer = unsafe { libc::kill(pid as i32, 0) };
    answer == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

impl Journal {
    /// This process's pid namespace, unless it is the recorder's.
    pub fn other_namespace(&self) -> Option<u64> {
        current().filter(|&own| self.settings.pid_namespace.is_some_and(|theirs| theirs != own))
    }

    /// Maps a slot for this process, and returns the value to store as its owner.
    pub(super) fn map_as_owner(&self, file: &File, slot: u64) -> io::Result<(Mapping, u32)> {
        let (map, pid) = (|file| Mapping::new(&self.backing, file, slot), std::process::id());
        if self.settings.ring.is_none() || self.other_namespace().is_none() {
            return Ok((map(file)?, pid));
        }
        // The lock belongs to this open file description, which only the mapping keeps alive.
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let own = OpenOptions::new().read(true).write(true).open(path).ok();
        let byte = SLOT_LOCKS + slot as i64;
        match own.as_ref().filter(|own| lock(own, libc::F_OFD_SETLK, libc::F_RDLCK, byte).is_some())
        {
            Some(own) => Ok((map(own)?, LOCKED | pid)),
            None => Ok((map(file)?, UNKNOWN)),
        }
    }

    /// Whether the owner of a chunk is known to have died. `knows_pids` says that this is the
    /// recorder's namespace.
    pub(super) fn is_dead(file: &File, slot: u64, owner: u32, knows_pids: bool) -> bool {
        if owner & LOCKED == 0 {
            return knows_pids && !is_alive(owner);
        }
        let found = lock(file, libc::F_OFD_GETLK, libc::F_WRLCK, SLOT_LOCKS + slot as i64);
        owner != UNKNOWN && found.is_some_and(|lock| i32::from(lock.l_type) == libc::F_UNLCK)
    }

    /// Whether a recorder may still be running. This is async-signal-safe.
    pub fn has_recorder(&self) -> bool {
        self.state() != State::Ended
            && self
                .settings
                .recorder
                .is_some_and(|pid| self.other_namespace().is_some() || is_alive(pid))
    }

    /// The pid by which the recorder knows this process. From another namespace, this waits until
    /// the recorder next calls [`Self::pending_crash`]. This is async-signal-safe.
    pub fn pid_in_recorder_namespace(&self) -> Option<u32> {
        if self.other_namespace().is_none() {
            return Some(std::process::id());
        }
        let file = self.backing.descriptor.if_still_open()?;
        let ticket = self.header().u32(header::IDS).fetch_add(1, Relaxed).wrapping_add(1);
        let (byte, request) = (PID_REQUEST_LOCKS + i64::from(ticket), u64::from(ticket) << 32);
        lock(&file, libc::F_SETLK, libc::F_RDLCK, byte)?;
        let (mut seen, mut unchanged) = (0, 0);
        let answer = (0..MAX_WAIT_MS).take_while(|_| self.has_recorder()).find_map(|_| {
            let word = self.header().u64(header::PID_REQUEST);
            let now = word.load(SeqCst);
            unchanged = if std::mem::replace(&mut seen, now) == now { unchanged + 1 } else { 0 };
            let is_answered = now as u32 != 0;
            if is_answered && now >> 32 == u64::from(ticket) {
                _ = word.compare_exchange(now, 0, SeqCst, SeqCst);
                return Some(now as u32);
            }
            if now == 0 || is_answered && unchanged >= MAX_UNCLAIMED_MS {
                _ = word.compare_exchange(now, request, SeqCst, SeqCst);
            }
            std::thread::sleep(Duration::from_millis(1));
            None
        });
        lock(&file, libc::F_SETLK, libc::F_UNLCK, byte);
        answer.filter(|&pid| pid != UNKNOWN)
    }

    /// Tells a writer that waits in [`Self::pid_in_recorder_namespace`] its pid, if this is the
    /// recorder.
    pub(super) fn answer_pid_request(&self) {
        let word = self.header().u64(header::PID_REQUEST);
        let request = word.load(SeqCst);
        if request == 0
            || request as u32 != 0
            || self.settings.recorder != Some(std::process::id())
            || self.other_namespace().is_some()
        {
            return;
        }
        let (file, byte) =
            (self.backing.descriptor.if_still_open(), PID_REQUEST_LOCKS + (request >> 32) as i64);
        let holder = file.and_then(|file| lock(&file, libc::F_GETLK, libc::F_WRLCK, byte));
        let holder = holder.filter(|lock| lock.l_start == byte && lock.l_pid > 0);
        let pid = holder.map_or(UNKNOWN, |lock| lock.l_pid as u32);
        _ = word.compare_exchange(request, request | u64::from(pid), SeqCst, SeqCst);
    }
}

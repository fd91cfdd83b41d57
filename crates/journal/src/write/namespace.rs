//! Writers in another pid namespace, whose pids mean nothing to the rest.
//!
//! Record locks stand in for pids: the kernel drops one with its holder, and names that holder to each asker
//! in the asker's own namespace.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::Journal;
use super::mapping::Shared;
use crate::layout::{State, header};

/// Marks the owner of a chunk that holds a lock on it for as long as it has it mapped.
const LOCKED: u32 = 1 << 31;
/// The owner of a chunk that could not be locked. Nobody can tell whether it lives.
const UNKNOWN: u32 = u32::MAX;
/// Where the locked bytes start, far past the end of any file: one for each slot, and one for each question.
const SLOT_LOCKS: i64 = 1 << 61;
const QUESTION_LOCKS: i64 = 1 << 62;
/// How many milliseconds a writer waits to be told its pid.
const MAX_WAIT: u32 = 1000;
/// After this many, an answer that nobody has taken is that of a writer that has died.
const MAX_UNTAKEN: u32 = 50;

/// The inode of this process's pid namespace.
pub(super) fn current() -> Option<u64> {
    /// A pid, and below it the answer for that process. A forked child may be in another namespace.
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
    // SAFETY: signal 0 only asks.
    let answer = unsafe { libc::kill(pid as i32, 0) };
    answer == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

impl Journal {
    /// This process's pid namespace, unless it is the recorder's.
    pub fn other_namespace(&self) -> Option<u64> {
        current().filter(|&own| self.settings.pid_namespace.is_some_and(|theirs| theirs != own))
    }

    /// Maps a slot for this process, and gives what to write there as its owner.
    pub(super) fn map_as_owner(&self, file: &File, slot: u64) -> io::Result<(Shared, u32)> {
        let (map, pid) = (|file| Shared::new(&self.backing, file, slot), std::process::id());
        if self.settings.ring.is_none() || self.other_namespace().is_none() {
            return Ok((map(file)?, pid));
        }
        // The lock belongs to this opening of the file, which only the mapping keeps.
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let own = OpenOptions::new().read(true).write(true).open(path).ok();
        let byte = SLOT_LOCKS + slot as i64;
        match own.as_ref().filter(|own| lock(own, libc::F_OFD_SETLK, libc::F_RDLCK, byte).is_some())
        {
            Some(own) => Ok((map(own)?, LOCKED | pid)),
            None => Ok((map(file)?, UNKNOWN)),
        }
    }

    /// Whether the owner of a chunk is known to have died. `knows_pids` says that this is the recorder's namespace.
    pub(super) fn is_dead(file: &File, slot: u64, owner: u32, knows_pids: bool) -> bool {
        if owner & LOCKED == 0 {
            return knows_pids && !is_alive(owner);
        }
        let found = lock(file, libc::F_OFD_GETLK, libc::F_WRLCK, SLOT_LOCKS + slot as i64);
        owner != UNKNOWN && found.is_some_and(|lock| i32::from(lock.l_type) == libc::F_UNLCK)
    }

    /// Whether there may be a recorder to answer. Safe in a signal handler.
    pub fn has_recorder(&self) -> bool {
        self.state() != State::Ended
            && self
                .settings
                .recorder
                .is_some_and(|pid| self.other_namespace().is_some() || is_alive(pid))
    }

    /// The pid by which the recorder knows this process. From another namespace, this waits for the
    /// recorder's next look at the [alarm](Self::alarm). Safe in a signal handler.
    pub fn own_pid(&self) -> Option<u32> {
        if self.other_namespace().is_none() {
            return Some(std::process::id());
        }
        let file = self.backing.descriptor.held()?;
        let ticket = self.header().u32(header::IDS).fetch_add(1, Relaxed).wrapping_add(1);
        let (byte, question) = (QUESTION_LOCKS + i64::from(ticket), u64::from(ticket) << 32);
        lock(&file, libc::F_SETLK, libc::F_RDLCK, byte)?;
        let (mut seen, mut unchanged) = (0, 0);
        let answer = (0..MAX_WAIT).take_while(|_| self.has_recorder()).find_map(|_| {
            let word = self.header().u64(header::QUESTION);
            let now = word.load(SeqCst);
            unchanged = if std::mem::replace(&mut seen, now) == now { unchanged + 1 } else { 0 };
            let is_answered = now as u32 != 0;
            if is_answered && now >> 32 == u64::from(ticket) {
                _ = word.compare_exchange(now, 0, SeqCst, SeqCst);
                return Some(now as u32);
            }
            if now == 0 || is_answered && unchanged >= MAX_UNTAKEN {
                _ = word.compare_exchange(now, question, SeqCst, SeqCst);
            }
            std::thread::sleep(Duration::from_millis(1));
            None
        });
        lock(&file, libc::F_SETLK, libc::F_UNLCK, byte);
        answer.filter(|&pid| pid != UNKNOWN)
    }

    /// Tells a writer that waits in [`Self::own_pid`] its pid, if this is the recorder.
    pub(super) fn answer_question(&self) {
        let word = self.header().u64(header::QUESTION);
        let question = word.load(SeqCst);
        if question == 0
            || question as u32 != 0
            || self.settings.recorder != Some(std::process::id())
            || self.other_namespace().is_some()
        {
            return;
        }
        let (file, byte) =
            (self.backing.descriptor.held(), QUESTION_LOCKS + (question >> 32) as i64);
        let holder = file.and_then(|file| lock(&file, libc::F_GETLK, libc::F_WRLCK, byte));
        let holder = holder.filter(|lock| lock.l_start == byte && lock.l_pid > 0);
        let pid = holder.map_or(UNKNOWN, |lock| lock.l_pid as u32);
        _ = word.compare_exchange(question, question | u64::from(pid), SeqCst, SeqCst);
    }
}

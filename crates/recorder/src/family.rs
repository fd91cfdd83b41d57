//! Finds the descendants of a process as they appear.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirEntryExt, FileExt};
use std::path::Path;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use procfs::process::Process;
use tracewell_journal::JOURNAL_VARIABLE;

/// A container may fake the kernel's latest pid, so the list is read this often in any case.
const AT_LEAST_EVERY: Duration = Duration::from_secs(1);
/// On a machine with many processes, no more than one part in this many of a core goes into it.
const DUTY: u32 = 50;

pub struct Census {
    load: Option<File>,
    latest_pid: Vec<u8>,
    taken: Option<(Instant, Duration)>,
    /// Each process that has been looked at: its pid, and its folder's inode to tell a reused one.
    known: HashSet<(u32, u64)>,
}

impl Census {
    pub fn new() -> Self {
        Self {
            load: File::open("/proc/loadavg").ok(),
            latest_pid: Vec::new(),
            taken: None,
            known: HashSet::default(),
        }
    }

    /// Has the next call look at all processes, whenever the last one did.
    pub fn hurry(&mut self) {
        self.taken = None;
    }

    fn is_due(&mut self) -> bool {
        let since = self.taken.map_or(Duration::MAX, |(when, _)| when.elapsed());
        if self.taken.is_some_and(|(_, took)| since < took * DUTY) {
            return false;
        }
        let mut line = [0; 128];
        let length =
            self.load.as_ref().and_then(|load| load.read_at(&mut line, 0).ok()).unwrap_or(0);
        let latest = line[..length].rsplit(|&byte| byte == b' ').next().unwrap_or_default();
        std::mem::replace(&mut self.latest_pid, latest.into()) != latest || since >= AT_LEAST_EVERY
    }

    /// The processes that are new since the last call and descend from a member, each with its parent.
    /// An orphan has become the recorder's child, and is known by the `journal` in its environment.
    pub fn newcomers(
        &mut self,
        is_member: impl Fn(u32) -> bool,
        journal: Option<&Path>,
    ) -> Vec<(u32, u32)> {
        if !self.is_due() {
            return Vec::new();
        }
        let (start, us) = (Instant::now(), std::process::id());
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = entries
            .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino())))
            .collect();
        let before = std::mem::replace(&mut self.known, all);
        let with_parent = |&(pid, _): &(u32, u64)| {
            Some((pid, Process::new(pid as i32).ok()?.stat().ok()?.ppid as u32))
        };
        let mut others: Vec<_> = self
            .known
            .difference(&before)
            .filter(|new| new.0 != us && !is_member(new.0))
            .filter_map(with_parent)
            .collect();
        others.sort_unstable();
        let is_orphan =
            |pid, parent| parent == us && journal.is_some_and(|journal| records_into(pid, journal));
        let mut found: Vec<_> = others
            .extract_if(.., |&mut (pid, parent)| is_member(parent) || is_orphan(pid, parent))
            .collect();
        let mut next = 0;
        while let Some(&(pid, _)) = found.get(next) {
            found.extend(others.extract_if(.., |other| other.1 == pid));
            next += 1;
        }
        // The first census reads about every process, and the later ones cost far less.
        self.taken = Some((
            Instant::now(),
            if before.is_empty() {
                Duration::ZERO
            } else {
                start.elapsed().min(AT_LEAST_EVERY / DUTY / 4)
            },
        ));
        found
    }
}

fn records_into(pid: u32, journal: &Path) -> bool {
    let wanted = [JOURNAL_VARIABLE.as_bytes(), b"=", journal.as_os_str().as_bytes()].concat();
    fs::read(format!("/proc/{pid}/environ"))
        .is_ok_and(|all| all.split(|&byte| byte == 0).any(|entry| entry == wanted))
}

//! Finds the descendants of a process as they appear.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirEntryExt, FileExt};
use std::path::Path;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use procfs::process::Process;
use tracewell_journal::JOURNAL_VARIABLE;

/// `/proc` is scanned at least this often, because a container may fake the kernel's latest pid.
const MAX_INTERVAL: Duration = Duration::from_secs(1);
/// The time between scans is at least this many times a scan's duration, which bounds their CPU
/// use.
const MIN_IDLE_RATIO: u32 = 50;

pub struct ProcessScanner {
    load: Option<File>,
    latest_pid: Vec<u8>,
    last_scan: Option<(Instant, Duration)>,
    /// The pid of each process seen so far, with the inode of its `/proc` directory to detect pid
    /// reuse.
    known: HashSet<(u32, u64)>,
}

impl ProcessScanner {
    pub fn new() -> Self {
        Self {
            load: File::open("/proc/loadavg").ok(),
            latest_pid: Vec::new(),
            last_scan: None,
            known: HashSet::default(),
        }
    }

    /// Makes the next call scan all processes, regardless of when the last scan was.
    pub fn force_next_scan(&mut self) {
        self.last_scan = None;
    }

    fn is_due(&mut self) -> bool {
        let since = self.last_scan.map_or(Duration::MAX, |(when, _)| when.elapsed());
        if self.last_scan.is_some_and(|(_, took)| since < took * MIN_IDLE_RATIO) {
            return false;
        }
        let mut line = [0; 128];
        let length =
            self.load.as_ref().and_then(|load| load.read_at(&mut line, 0).ok()).unwrap_or(0);
        let latest = line[..length].rsplit(|&byte| byte == b' ').next().unwrap_or_default();
        std::mem::replace(&mut self.latest_pid, latest.into()) != latest || since >= MAX_INTERVAL
    }

    /// Returns the new processes since the last call that descend from a traced process. An orphan
    /// has become the recorder's child, and is recognised by the `journal` in its environment.
    pub fn new_descendants(
        &mut self,
        is_traced: impl Fn(u32) -> bool,
        journal: Option<&Path>,
    ) -> Vec<u32> {
        if !self.is_due() {
            return Vec::new();
        }
        let (start, recorder) = (Instant::now(), std::process::id());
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
            .filter(|&&(pid, _)| pid != recorder && !is_traced(pid))
            .filter_map(with_parent)
            .collect();
        others.sort_unstable();
        let is_orphan = |pid, parent| {
            parent == recorder && journal.is_some_and(|journal| records_into(pid, journal))
        };
        let mut found: Vec<_> = others
            .extract_if(.., |&mut (pid, parent)| is_traced(parent) || is_orphan(pid, parent))
            .collect();
        let mut next = 0;
        while let Some(&(pid, _)) = found.get(next) {
            found.extend(others.extract_if(.., |&mut (_, parent)| parent == pid));
            next += 1;
        }
        // The first scan reads every process, so its duration says nothing about the later, cheaper
        // ones.
        self.last_scan = Some((
            Instant::now(),
            if before.is_empty() {
                Duration::ZERO
            } else {
                start.elapsed().min(MAX_INTERVAL / MIN_IDLE_RATIO / 4)
            },
        ));
        found.into_iter().map(|(pid, _)| pid).collect()
    }
}

fn records_into(pid: u32, journal: &Path) -> bool {
    let wanted = [JOURNAL_VARIABLE.as_bytes(), b"=", journal.as_os_str().as_bytes()].concat();
    fs::read(format!("/proc/{pid}/environ"))
        .is_ok_and(|all| all.split(|&byte| byte == 0).any(|entry| entry == wanted))
}

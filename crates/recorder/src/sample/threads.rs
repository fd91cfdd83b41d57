//! The threads of a process, and which of them run. Their files stay open, since opening costs most.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};

pub struct Threads {
    path: String,
    folder: Option<File>,
    stats: BTreeMap<u32, File>,
}

pub fn name(pid: u32, tid: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.trim_ascii_end()).into())
}

fn state(stat: &File) -> Option<u8> {
    // An id, a name of at most 64 bytes in brackets, the state, and then only numbers.
    let mut start = [0; 96];
    let length = stat.read_at(&mut start, 0).ok()?;
    start.get(start[..length].iter().rposition(|&byte| byte == b')')? + 2).copied()
}

impl Threads {
    pub fn new(pid: u32) -> Self {
        let path = format!("/proc/{pid}/task");
        Self { folder: File::open(&path).ok(), path, stats: BTreeMap::new() }
    }

    /// Each living thread, and whether it runs.
    pub fn states(&mut self) -> Vec<(u32, bool)> {
        let mut states = Vec::new();
        let mut look = |&tid: &u32, stat: &mut File| {
            let state = state(stat);
            states.extend(
                state.filter(|state| !b"ZX".contains(state)).map(|state| (tid, state == b'R')),
            );
            state.is_some()
        };
        self.stats.retain(&mut look);
        // The folder has a link for each thread, and two more.
        let links =
            self.folder.as_ref().and_then(|folder| folder.metadata().ok()).map(|it| it.nlink());
        if links != Some(self.stats.len() as u64 + 2) {
            for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
                let tid = entry.file_name().to_str().and_then(|name| name.parse().ok());
                if let Some(tid) = tid.filter(|tid| !self.stats.contains_key(tid))
                    && let Ok(mut stat) = File::open(entry.path().join("stat"))
                    && look(&tid, &mut stat)
                {
                    self.stats.insert(tid, stat);
                }
            }
        }
        states
    }
}

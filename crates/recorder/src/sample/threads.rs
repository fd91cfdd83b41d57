//! Tracks the threads of a process and their run state. Their `/proc` files stay open, because
//! opening them is the main cost.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};

use super::cpu_time::{CpuTime, Times};

pub struct Threads {
    pid: u32,
    directory: Option<File>,
    all: BTreeMap<u32, Thread>,
}

pub struct Thread {
    stat: File,
    /// Some kernels and sandboxes have none.
    schedstat: Option<File>,
    /// The last readings of `stat` and `schedstat`.
    state: Option<u8>,
    times: Option<Times>,
    /// Its id within its own pid namespace.
    inner_id: Option<u32>,
    pub cpu_time: CpuTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It runs, or waits for a CPU.
    Runnable,
    /// It is asleep, and may have run since it was last looked at.
    Asleep,
    /// It has not run since it was last seen asleep, so its stack is as it was.
    Unchanged,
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

fn times(schedstat: &File) -> Option<Times> {
    let mut line = [0; 64];
    let length = schedstat.read_at(&mut line, 0).ok()?;
    let mut numbers = str::from_utf8(&line[..length]).ok()?.split_ascii_whitespace();
    let mut next = || numbers.next()?.parse().ok();
    let times = Times { on_cpu_ns: next()?, queued_ns: next()?, timeslices: next()? };
    // A kernel that does not count shows zeros.
    (times.timeslices > 0).then_some(times)
}

impl Thread {
    fn poll(&mut self) -> Option<Activity> {
        let before = std::mem::replace(&mut self.times, self.schedstat.as_ref().and_then(times));
        if let Some(now) = self.times {
            if before == Some(now) && self.state.is_some_and(|state| !b"RZX".contains(&state)) {
                return Some(Activity::Unchanged);
            }
            let before = before.unwrap_or_default();
            self.cpu_time.add(Times {
                on_cpu_ns: now.on_cpu_ns.saturating_sub(before.on_cpu_ns),
                queued_ns: now.queued_ns.saturating_sub(before.queued_ns),
                timeslices: now.timeslices.saturating_sub(before.timeslices),
            });
        }
        self.state = state(&self.stat);
        match self.state? {
            b'R' => Some(Activity::Runnable),
            b'Z' | b'X' => None,
            _ => Some(Activity::Asleep),
        }
    }
}

impl Threads {
    pub fn new(pid: u32) -> Self {
        Self { pid, directory: File::open(format!("/proc/{pid}/task")).ok(), all: BTreeMap::new() }
    }

    /// The ids of the threads, of which some may just have ended.
    pub fn list(&mut self) -> Vec<u32> {
        // The directory has a link for each thread, and two more.
        let links = self.directory.as_ref().and_then(|directory| directory.metadata().ok());
        if links.map(|metadata| metadata.nlink()) != Some(self.all.len() as u64 + 2) {
            self.open_new();
        }
        self.all.keys().copied().collect()
    }

    fn open_new(&mut self) {
        for entry in
            fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten()
        {
            let tid = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if let Some(tid) = tid.filter(|tid| !self.all.contains_key(tid))
                && let Ok(stat) = File::open(entry.path().join("stat"))
            {
                let schedstat = File::open(entry.path().join("schedstat")).ok();
                let (state, times, inner_id, cpu_time) = (None, None, None, CpuTime::new());
                self.all.insert(tid, Thread { stat, schedstat, state, times, inner_id, cpu_time });
            }
        }
    }

    /// What a thread is doing now, unless it has ended.
    pub fn poll(&mut self, tid: u32) -> Option<Activity> {
        let thread = self.all.get_mut(&tid)?;
        let activity = thread.poll();
        // A leader that has exited before the other threads stays in the directory.
        if activity.is_none() && thread.state.is_none() {
            self.all.remove(&tid);
        }
        activity
    }

    /// Each living thread, and what it is doing.
    pub fn poll_all(&mut self) -> Vec<(u32, Activity)> {
        self.list().into_iter().filter_map(|tid| Some((tid, self.poll(tid)?))).collect()
    }

    pub fn get_mut(&mut self, tid: u32) -> Option<&mut Thread> {
        self.all.get_mut(&tid)
    }

    /// Maps each thread's id in its own pid namespace to its id in the recorder's. They differ in a
    /// container.
    pub fn by_inner_id(&mut self) -> BTreeMap<u32, u32> {
        let pid = self.pid;
        let read = |tid: u32| {
            let status = fs::read(format!("/proc/{pid}/task/{tid}/status")).ok()?;
            let status = String::from_utf8_lossy(&status);
            let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
            ids.split_ascii_whitespace().last()?.parse().ok()
        };
        let entry = |(&tid, thread): (&u32, &mut Thread)| {
            (*thread.inner_id.get_or_insert_with(|| read(tid).unwrap_or(tid)), tid)
        };
        self.all.iter_mut().map(entry).collect()
    }
}

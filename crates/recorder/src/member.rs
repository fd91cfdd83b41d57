//! One recorded process: its name, counters, samples and end.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use nix::unistd::Pid;
use procfs::process::{Process, Stat};
use tracewell_journal::{Alarm, Identity, Record};

use crate::log::Log;
use crate::sample::{Binaries, Miss, Sampler, Stack};
use crate::{Frame, Sampling};

/// What has not changed is written again this often, since a ring forgets it.
const REPEAT: Duration = Duration::from_secs(1);

const COUNTERS: [&str; 2] = ["CPU", "Memory"];

pub struct Member {
    identity: Identity,
    /// Its parent and its command line.
    pub origin: (u32, String),
    id: u64,
    process: Process,
    pidfd: Option<OwnedFd>,
    /// Where its code and its stack lie, which an exec changes.
    image: (u64, u64, String),
    sampler: Sampler,
    threads: HashMap<u64, Thread>,
    cpu: Option<(Instant, Duration)>,
    marked_cpu_time: Duration,
    /// Whether the journal knows that it runs Python.
    is_noted_python: bool,
    counters: [Option<(Instant, f64)>; 2],
}

struct Thread {
    id: u64,
    name: Option<Arc<str>>,
    /// The stack that was last written, its id, and when.
    frames: Arc<[Frame]>,
    frame: u64,
    written: Instant,
    seen: Instant,
}

fn image(stat: &Stat) -> (u64, u64, String) {
    (stat.startcode, stat.startstack, stat.comm.clone())
}

/// The process may be gone since `stat` was read. Without its start, it would count as another one.
fn identify(stat: &Stat) -> Identity {
    Identity { started: stat.starttime, ..Identity::of(stat.pid as u32) }
}

impl Member {
    pub fn new(pid: u32, sampling: Sampling, log: &Log) -> Option<Self> {
        let process = Process::new(pid as i32).ok()?;
        // SAFETY: the call makes a new descriptor, on Linux 5.3 and later.
        let pidfd = unsafe {
            let number = libc::syscall(libc::SYS_pidfd_open, pid, 0);
            (number >= 0).then(|| OwnedFd::from_raw_fd(number as i32))
        };
        let stat = process.stat().ok()?;
        let (image, identity) = (image(&stat), identify(&stat));
        let id = log.journal.define(|id| identity.record(id, true)).into();
        log.journal.state_fact(Record::Start { process: id, ticks: log.journal.now().0 });
        Some(Self {
            id,
            identity,
            origin: (stat.ppid as u32, process.cmdline().unwrap_or_default().join(" ")),
            process,
            pidfd,
            image,
            sampler: Sampler::new(pid, sampling),
            threads: HashMap::default(),
            cpu: None,
            marked_cpu_time: Duration::ZERO,
            is_noted_python: false,
            counters: [None; 2],
        })
    }

    /// What becomes readable when it ends.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    pub fn is_python(&self) -> bool {
        self.sampler.is_python() || self.identity.name.starts_with("python")
    }

    /// Its state, unless it has ended. A leader that has exited before its threads is a zombie too.
    fn stat(&self) -> Option<Stat> {
        self.process
            .stat()
            .ok()
            .filter(|stat| !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1)
    }

    pub fn has_ended(&self) -> bool {
        self.stat().is_none()
    }

    /// Whether it has begun to exit, or SIGKILL waits for it.
    pub fn is_dying(&self) -> bool {
        const EXITING: u32 = 4;
        let is_killed =
            |status: procfs::process::Status| status.shdpnd >> (libc::SIGKILL - 1) & 1 == 1;
        self.stat().is_some_and(|stat| stat.flags & EXITING != 0)
            || self.process.status().is_ok_and(is_killed)
    }

    /// Returns whether it still runs the same program.
    pub fn follow_exec(&mut self, log: &Log) -> bool {
        // An exiting process has no addresses.
        let Some(stat) = self.stat().filter(|stat| stat.startcode != 0) else { return false };
        let now = image(&stat);
        let is_same = (now.0, now.1) == (self.image.0, self.image.1);
        if now != self.image {
            self.image = now;
            self.identity = identify(&stat);
            self.origin.1 = self.process.cmdline().unwrap_or_default().join(" ");
            log.journal.state_fact(self.identity.record(self.id, true));
        }
        if !is_same {
            self.sampler.restart();
        }
        is_same
    }

    /// Its name and pid.
    pub fn title(&self) -> String {
        format!("{} (pid {})", self.identity.name, self.identity.pid)
    }

    fn cpu_time(&self) -> Option<Duration> {
        let clock = nix::time::clock_getcpuclockid(Pid::from_raw(self.identity.pid as i32));
        clock.and_then(|clock| clock.now()).ok().map(Duration::from)
    }

    pub fn mark_cpu_time(&mut self) {
        self.marked_cpu_time = self.cpu_time().unwrap_or_default();
    }

    pub fn cpu_time_since_mark(&self) -> Duration {
        self.cpu_time().unwrap_or_default().saturating_sub(self.marked_cpu_time)
    }

    /// States once that it runs Python, as soon as that is known.
    fn note_python(&mut self, log: &Log) {
        if !self.is_noted_python && self.is_python() {
            self.is_noted_python = true;
            log.journal.state_fact(Record::Python { process: self.id });
        }
    }

    pub fn count(&mut self, log: &mut Log, is_last: bool) {
        self.note_python(log);
        let now = Instant::now();
        let used = self.cpu_time().map(|used| (now, used));
        let cores = std::mem::replace(&mut self.cpu, used).zip(used).map(|(before, after)| {
            (100.0 * after.1.saturating_sub(before.1).div_duration_f64(after.0 - before.0)).round()
                / 100.0
        });
        let memory = self.process.statm().ok().map(|pages| pages.resident * procfs::page_size());
        let values = [cores, memory.filter(|&bytes| bytes > 0).map(|bytes| bytes as f64)];
        for ((name, value), last) in COUNTERS.into_iter().zip(values).zip(&mut self.counters) {
            let is_news = |&value: &f64| {
                is_last || last.is_none_or(|last| last.1 != value || now - last.0 >= REPEAT)
            };
            if let Some(value) = value.filter(is_news) {
                log.counter(self.id, name, value);
                *last = Some((now, value));
            }
        }
    }

    /// A counter's last value would otherwise hold to the end of the trace.
    pub fn count_nothing(&self, log: &mut Log) {
        for (name, _) in COUNTERS.into_iter().zip(self.counters).filter(|(_, last)| last.is_some())
        {
            log.counter(self.id, name, 0.0);
        }
    }

    pub fn prepare(&mut self, period: Duration, log: &mut Log) {
        if let Some((kind, message)) = self.sampler.prepare(period) {
            log.note(kind, &format!("{}: {message}", self.title()));
        }
    }

    pub fn is_sampled(&self) -> bool {
        self.sampler.is_settled()
    }

    /// Forgets what happened during a pause.
    pub fn rest(&mut self) {
        self.cpu = None;
        self.sampler.rest();
    }

    /// Takes the sample that stands for the last `due` periods.
    pub fn sample(&mut self, due: u32, period: Duration, binaries: &mut Binaries, log: &mut Log) {
        let taken = match self.sampler.take(due, period, binaries) {
            Ok(taken) => taken,
            Err(Miss::Gone) => {
                self.follow_exec(log);
                return;
            }
            Err(Miss::Refused(message)) => return log.note("sampling_refused", &message),
        };
        (0..taken.dropped).for_each(|_| log.write(|time| Record::Torn { time }));
        self.write(taken.stacks, false, log);
    }

    /// Notes where the process is, and calls `release` as soon as it may go on.
    pub fn take_fault(
        &mut self,
        mut alarm: Alarm,
        release: impl FnOnce(),
        binaries: &mut Binaries,
        log: &mut Log,
    ) {
        let (process, ticks, mut addresses) = (self.id, log.journal.now().0, Vec::new());
        if alarm.signal != 0 {
            self.follow_exec(log);
            addresses = self.sampler.unwind_fault(&mut alarm, binaries);
            let traces = self.sampler.python_stacks(binaries).into_iter();
            let stacks = traces.map(|trace| Stack { trace, weight_ns: 0, taken_at: None });
            self.write(stacks.collect(), true, log);
            if !self.threads.contains_key(&alarm.tid) && !self.is_python() {
                let name = self.sampler.thread_name(alarm.tid).unwrap_or_default();
                log.journal.define(|id| Record::Thread {
                    id,
                    process,
                    tid: alarm.tid,
                    name: &name,
                });
            }
        }
        release();
        let (Alarm { tid, signal, address, .. }, frame) =
            (alarm, log.stack(&self.sampler.frames(&addresses)));
        log.journal.state_fact(Record::Fault { process, ticks, tid, signal, address, frame });
    }

    /// Unless `writes_all`, a stack that is no sample is written only if it is news.
    fn write(&mut self, stacks: Vec<Stack>, writes_all: bool, log: &mut Log) {
        let (now, process) = (Instant::now(), self.id);
        for stack in stacks.into_iter().filter(|stack| !stack.trace.frames.is_empty()) {
            let Stack { trace, weight_ns: weight, taken_at } = stack;
            let tid = u64::from(trace.os_thread_id);
            let define = |id| Record::Thread {
                id,
                process,
                tid,
                name: trace.thread_name.as_deref().unwrap_or(""),
            };
            let thread = self.threads.entry(tid).or_insert_with(|| Thread {
                id: log.journal.define(define).into(),
                name: trace.thread_name.clone(),
                frames: Arc::default(),
                frame: 0,
                written: now,
                seen: now,
            });
            if trace.thread_name.is_some() && trace.thread_name != thread.name {
                log.journal.state_fact(define(thread.id));
                thread.name = trace.thread_name;
            }
            let is_known = Arc::ptr_eq(&trace.frames, &thread.frames);
            let (id, frame) =
                (thread.id, if is_known { thread.frame } else { log.stack(&trace.frames) });
            (thread.frames, thread.seen) = (trace.frames, now);
            if weight > 0 {
                let age =
                    taken_at.map_or(0, |at| tracewell_journal::monotonic_ns().saturating_sub(at));
                log.write(|time| Record::Sample { time, thread: id, frame, weight, age });
            } else if writes_all || frame != thread.frame || now - thread.written >= REPEAT {
                log.write(|time| Record::Seen { time, thread: id, frame });
            } else {
                continue;
            }
            (thread.frame, thread.written) = (frame, now);
        }
        // A dying process loses its threads one by one, and those are the ones to report.
        let (sampler, is_gone) = (&self.sampler, |thread: &Thread| now - thread.seen > REPEAT / 10);
        for (_, thread) in
            self.threads.extract_if(|&tid, thread| is_gone(thread) && !sampler.has_thread(tid))
        {
            log.write(|time| Record::Seen { time, thread: thread.id, frame: 0 });
        }
    }

    /// Notes the end. `status` is what `wait` gave, if this is the recorder's child.
    pub fn end(mut self, status: Option<i32>, log: &Log) -> Option<i32> {
        self.note_python(log);
        let ticks = log.journal.now().0;
        let status =
            status.or_else(|| self.status_of_zombie()).or_else(|| self.status_after_reaping());
        let number = status.map_or(0, |status| u64::from(status as u32) + 1);
        log.journal.state_fact(Record::Ending { process: self.id, ticks, status: number });
        status
    }

    /// Another user's zombie shows 0, whatever its status.
    fn status_of_zombie(&self) -> Option<i32> {
        let is_ours = |status: procfs::process::Status| {
            [0, status.ruid].contains(&nix::unistd::geteuid().as_raw())
        };
        self.process.stat().ok().filter(|_| self.process.status().is_ok_and(is_ours))?.exit_code
    }

    /// `PIDFD_GET_INFO`, since Linux 6.15.
    fn status_after_reaping(&self) -> Option<i32> {
        const GET_INFO: libc::Ioctl = 0xc040_ff0b;
        const EXIT: u32 = 1 << 3;
        let mut info = [0u32; 16];
        info[0] = EXIT;
        // SAFETY: the request says that `info` has 64 bytes: a mask first, and the status last.
        let answer =
            unsafe { libc::ioctl(self.pidfd.as_ref()?.as_raw_fd(), GET_INFO, info.as_mut_ptr()) };
        (answer == 0 && info[0] & EXIT != 0).then_some(info[15] as i32)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_that_is_reaped_while_it_is_read_keeps_its_start() {
        let mut child = Command::new("true").spawn().unwrap();
        let stat = Process::new(child.id() as i32).unwrap().stat().unwrap();
        let before = Identity::of(child.id());
        child.wait().unwrap();
        let after = identify(&stat);
        assert_ne!(before.started, 0);
        assert_eq!((after.pid, after.started), (before.pid, before.started));
    }
}

//! Decides which signals to forward, so that the program receives each one exactly once.
//!
//! A signal does not say whether it was sent to one process, to its group, or to every process of a
//! job. So a small child process waits next to the program and reports the signals that it
//! receives. If the child received a signal too, so did the program, and it is not forwarded.

use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::{ForkResult, Pid, fork, getpgid, setpgid};
use tracewell_journal::monotonic_ns;

use crate::signals::CAUGHT;

/// The maximum time between deliveries of one signal to a job's processes. A forwarded signal is
/// delayed by this much.
const WINDOW: Duration = Duration::from_millis(300);
/// The child's name must not contain "tracewell", because a signal sent by that name is meant for
/// the recorder.
const NAME: &std::ffi::CStr = c"signal-watch";

#[derive(Clone, Copy)]
#[repr(C)]
struct Arrival {
    signal: u64,
    monotonic_ns: u64,
}

pub struct Forwarder {
    watcher: Pid,
    /// The child ends when this is closed.
    reports: UnixStream,
    /// The signals that the child received recently.
    shared: Vec<Arrival>,
    /// The signals that the recorder received and may still have to forward.
    held: Vec<Arrival>,
}

impl Forwarder {
    /// Starts the child. `words` is the number of trailing recorder arguments that form the
    /// program's command line. No journal may be open yet, because the child would keep it locked.
    pub fn start(words: usize) -> io::Result<Self> {
        let (reports, theirs) = UnixStream::pair()?;
        reports.set_nonblocking(true)?;
        let own_arguments = own_arguments(words);
        let descriptors: Vec<RawFd> = std::fs::read_dir("/proc/self/fd")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect();
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: the child makes only system calls, and writes to its own copy of the arguments.
        let forked = unsafe {
            match fork() {
                Ok(ForkResult::Child) => watch(theirs.as_raw_fd(), &descriptors, own_arguments),
                Ok(ForkResult::Parent { child }) => Ok(child),
                Err(error) => Err(error),
            }
        };
        mask.thread_set_mask()?;
        Ok(Self { watcher: forked?, reports, shared: Vec::new(), held: Vec::new() })
    }

    /// Keeps the child in the program's process group, or else out of the recorder's.
    pub fn follow(&self, program: u32) {
        let group_of = |pid| getpgid(Some(pid)).ok();
        if let Some(group) = group_of(Pid::from_raw(program as i32))
            && group_of(self.watcher) != Some(group)
        {
            _ = setpgid(self.watcher, group).or_else(|_| setpgid(self.watcher, self.watcher));
        }
    }

    /// Queues a signal that the recorder has just received.
    pub fn hold(&mut self, signal: i32) {
        self.held.push(Arrival { signal: signal as u64, monotonic_ns: monotonic_ns() });
    }

    /// Returns the signals that are now known to have reached only the recorder.
    pub fn due(&mut self) -> Vec<i32> {
        let (now, window) = (monotonic_ns(), WINDOW.as_nanos() as u64);
        let mut report = [[0; 8]; 2];
        while self.reports.read_exact(report.as_flattened_mut()).is_ok() {
            let [signal, monotonic_ns] = report.map(u64::from_ne_bytes);
            self.shared.push(Arrival { signal, monotonic_ns });
        }
        let is_shared = |held: &Arrival| {
            let is_near =
                |other: &Arrival| other.monotonic_ns.abs_diff(held.monotonic_ns) <= window;
            self.shared.iter().any(|other| other.signal == held.signal && is_near(other))
        };
        self.held.retain(|held| !is_shared(held));
        self.shared.retain(|shared| shared.monotonic_ns + 2 * window > now);
        let due = self.held.extract_if(.., |held| held.monotonic_ns + window <= now);
        due.map(|held| held.signal as i32).collect()
    }
}

/// The address and the length of the recorder's command line, without its last `words`.
fn own_arguments(words: usize) -> Option<(u64, usize)> {
    let start = procfs::process::Process::myself().ok()?.stat().ok()?.arg_start?;
    let own = std::env::args_os().rev().skip(words);
    Some((start, own.map(|word| word.len() + 1).sum()))
}

/// The child's main function. It runs with all signals blocked.
///
/// It keeps the program's part of the command line, so that `pkill -f` matches both or neither.
unsafe fn watch(socket: RawFd, descriptors: &[RawFd], own_arguments: Option<(u64, usize)>) -> ! {
    // SAFETY: the kernel reported the location of the arguments, and nothing reads them any more.
    // The other calls are given valid output pointers.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
        if let Some((address, length)) = own_arguments {
            let text = std::slice::from_raw_parts_mut(address as *mut u8, length);
            let name = NAME.to_bytes().iter().chain(std::iter::repeat(&b' '));
            text.iter_mut().rev().skip(1).rev().zip(name).for_each(|(old, new)| *old = *new);
        }
        for &descriptor in descriptors.iter().filter(|&&descriptor| descriptor != socket) {
            libc::close(descriptor);
        }
        let signals = libc::signalfd(-1, SigSet::all().as_ref(), 0);
        let mut polled =
            [socket, signals].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        let mut info: libc::signalfd_siginfo = std::mem::zeroed();
        while polled[0].revents == 0 {
            if libc::poll(polled.as_mut_ptr(), 2, -1) > 0
                && polled[1].revents != 0
                && libc::read(signals, (&raw mut info).cast(), size_of_val(&info)) > 0
                && CAUGHT.contains(&(info.ssi_signo as i32))
            {
                let arrival =
                    Arrival { signal: info.ssi_signo.into(), monotonic_ns: monotonic_ns() };
                libc::send(
                    socket,
                    (&raw const arrival).cast(),
                    size_of_val(&arrival),
                    libc::MSG_DONTWAIT,
                );
            }
        }
        libc::_exit(0)
    }
}

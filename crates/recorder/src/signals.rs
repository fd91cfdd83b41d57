//! Catches the signals that would terminate the recorder. During a recording they are meant for the
//! program.

use std::ffi::c_void;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, sigaction};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

pub(crate) const CAUGHT: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static HAS_TRUNCATED_BINARY: AtomicBool = AtomicBool::new(false);

/// A queue of the signals that have been caught.
pub struct Signals(SignalDelivery<UnixStream, WithRawSiginfo>);

pub(crate) struct Signal {
    pub number: i32,
    /// The process that sent the signal. Signals from the terminal have no sender, and reach the
    /// program directly.
    pub sender: Option<u32>,
}

impl Signals {
    /// Runs `clean_up` before Ctrl-C, a hang-up or SIGTERM terminates the process, unless a
    /// recording has begun.
    pub fn on_termination(clean_up: fn()) -> io::Result<()> {
        let caught = [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|&signal| !is_ignored(signal));
        let (started, has_started) = std::sync::mpsc::channel();
        // The handlers are installed only once there is a thread to act on them.
        std::thread::Builder::new().spawn(move || {
            let Ok(mut signals) = signal_hook::iterator::Signals::new(caught) else { return };
            _ = started.send(());
            let Some(number) = signals.forever().find(|_| !IS_RECORDING.load(SeqCst)) else {
                return;
            };
            clean_up();
            // SAFETY: no code of ours runs. A container's first process survives its own signal.
            unsafe {
                libc::signal(number, libc::SIG_DFL);
                libc::raise(number);
                libc::_exit(128 + number);
            }
        })?;
        _ = has_started.recv();
        Ok(())
    }

    /// Installs the handlers. With `keeps_ignored`, an ignored signal (as under `nohup`) stays
    /// ignored for the program to inherit.
    pub(crate) fn catch(keeps_ignored: bool) -> io::Result<Self> {
        let caught = CAUGHT.into_iter().filter(|&number| !(keeps_ignored && is_ignored(number)));
        let (read, write) = UnixStream::pair()?;
        // SAFETY: the default action runs no code. Were the signal ignored, exit statuses would be
        // thrown away.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        let handler = SigAction::new(
            SigHandler::SigAction(replace_page),
            SaFlags::SA_ONSTACK,
            SigSet::empty(),
        );
        // SAFETY: the handler makes only system calls.
        unsafe { sigaction(nix::sys::signal::SIGBUS, &handler) }?;
        let delivery = SignalDelivery::with_pipe(read, write, WithRawSiginfo, caught)?;
        IS_RECORDING.store(true, SeqCst);
        Ok(Self(delivery))
    }

    /// Whether a binary was truncated while the recorder was reading it.
    pub fn has_truncated_binary(&self) -> bool {
        HAS_TRUNCATED_BINARY.load(SeqCst)
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }

    pub(crate) fn pending(&mut self) -> impl Iterator<Item = Signal> {
        self.0.pending().map(|info| Signal {
            number: info.si_signo,
            // SAFETY: a signal from a process has this field.
            sender: (info.si_code <= 0).then(|| unsafe { info.si_pid() } as u32),
        })
    }

    /// Blocks until the next signal arrives.
    pub fn wait(&mut self) {
        self.pending().count();
        while self.pending().count() == 0 {
            _ = poll(&mut [PollFd::new(self.descriptor(), PollFlags::POLLIN)], PollTimeout::NONE);
        }
    }
}

fn is_ignored(number: i32) -> bool {
    // SAFETY: zeros are a valid action, and the call only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Maps zeros over a page whose file was truncated, so that the recorder survives and the program
/// keeps its parent.
extern "C" fn replace_page(number: i32, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel has filled `info`. Nothing is lost with the page, since every use of it
    // faults.
    unsafe {
        if tracewell_journal::recover_from_sigbus((*info).si_addr().addr()) {
            return;
        }
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = (*info).si_addr().map_addr(|at| at - at % size);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        if (*info).si_code == libc::BUS_ADRERR
            && libc::mmap(page, size, access, flags, -1, 0) == page
        {
            HAS_TRUNCATED_BINARY.store(true, SeqCst);
        } else {
            libc::signal(number, libc::SIG_DFL);
            libc::raise(number);
        }
    }
}

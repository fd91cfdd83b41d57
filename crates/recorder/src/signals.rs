//! The signals that would end us. While we record, they are meant for the program.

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
static HAS_LOST_A_PAGE: AtomicBool = AtomicBool::new(false);

/// Signals, as they arrive.
pub struct Signals(SignalDelivery<UnixStream, WithRawSiginfo>);

pub(crate) struct Signal {
    pub number: i32,
    /// The process that sent it. The terminal's have none, and reach the program by themselves.
    pub sender: Option<u32>,
}

impl Signals {
    /// Has Ctrl-C, a hang-up or SIGTERM run `tidy` before it ends the process, unless a recording has
    /// begun.
    pub fn before_dying(tidy: fn()) -> io::Result<()> {
        let caught = [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|&it| !is_ignored(it));
        let (started, has_started) = std::sync::mpsc::channel();
        // They are caught only once there is a thread to heed them.
        std::thread::Builder::new().spawn(move || {
            let Ok(mut signals) = signal_hook::iterator::Signals::new(caught) else { return };
            _ = started.send(());
            let Some(number) = signals.forever().find(|_| !IS_RECORDING.load(SeqCst)) else {
                return;
            };
            tidy();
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

    /// One that is ignored, as under `nohup`, is left so for the program to inherit.
    pub(crate) fn catch(heeds_ignored: bool) -> io::Result<Self> {
        let caught = CAUGHT.into_iter().filter(|&number| !(heeds_ignored && is_ignored(number)));
        let (read, write) = UnixStream::pair()?;
        // SAFETY: the default action runs no code. Were the signal ignored, exit statuses would be thrown away.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        let mend = SigAction::new(
            SigHandler::SigAction(replace_page),
            SaFlags::SA_ONSTACK,
            SigSet::empty(),
        );
        // SAFETY: the handler makes only system calls.
        unsafe { sigaction(nix::sys::signal::SIGBUS, &mend) }?;
        let delivery = SignalDelivery::with_pipe(read, write, WithRawSiginfo, caught)?;
        IS_RECORDING.store(true, SeqCst);
        Ok(Self(delivery))
    }

    /// Whether a binary that was being read was cut short beneath the recorder.
    pub fn has_lost_a_page(&self) -> bool {
        HAS_LOST_A_PAGE.load(SeqCst)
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

    /// Returns at the next one.
    pub fn wait(&mut self) {
        self.pending().count();
        while self.pending().count() == 0 {
            _ = poll(&mut [PollFd::new(self.descriptor(), PollFlags::POLLIN)], PollTimeout::NONE);
        }
    }
}

fn is_ignored(number: i32) -> bool {
    // SAFETY: zeros are a valid action, and the call only asks.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Puts zeros in place of a page that its file no longer has, so that the program keeps its parent.
extern "C" fn replace_page(number: i32, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel has filled `info`. Nothing is lost with the page, since every use of it faults.
    unsafe {
        if tracewell_journal::rescue((*info).si_addr().addr()) {
            return;
        }
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = (*info).si_addr().map_addr(|at| at - at % size);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        if (*info).si_code == libc::BUS_ADRERR
            && libc::mmap(page, size, access, flags, -1, 0) == page
        {
            HAS_LOST_A_PAGE.store(true, SeqCst);
        } else {
            libc::signal(number, libc::SIG_DFL);
            libc::raise(number);
        }
    }
}

//! The signals that would end the recorder, and are meant for the program.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

const CAUGHT: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// Signals, as they arrive.
pub struct Signals(SignalDelivery<UnixStream, WithRawSiginfo>);

pub(crate) struct Signal {
    pub number: i32,
    /// The process that sent it. The terminal's have none, and reach the program by themselves.
    pub sender: Option<u32>,
}

impl Signals {
    /// One that is ignored, as under `nohup`, is left so for the program to inherit.
    pub(crate) fn catch(heeds_ignored: bool) -> io::Result<Self> {
        let ignored = procfs::process::Process::myself()
            .and_then(|us| us.status())
            .map_or(0, |status| status.sigign);
        let caught =
            CAUGHT.into_iter().filter(|&number| !heeds_ignored || ignored >> (number - 1) & 1 == 0);
        let (read, write) = UnixStream::pair()?;
        // SAFETY: the default action runs no code. Were the signal ignored, exit statuses would be thrown away.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        SignalDelivery::with_pipe(read, write, WithRawSiginfo, caught).map(Self)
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

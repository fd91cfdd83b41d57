//! What wakes the recorder between two rounds: a signal, or the end of a process.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use tracewell_journal::State;

use super::{RUNNING_PROGRAM, Recording};
use crate::sample;

impl Recording {
    /// Sleeps until something happens, and deals with it.
    pub(super) fn wait(&mut self, longest: Duration) {
        let watched =
            self.members.iter().filter_map(|(&pid, member)| Some((pid, member.descriptor()?)));
        let (pids, mut polled): (Vec<u32>, Vec<PollFd>) = watched
            .chain([(0, self.signals.descriptor())])
            .map(|(pid, fd)| (pid, PollFd::new(fd, PollFlags::POLLIN)))
            .unzip();
        _ = ppoll(&mut polled, Some(longest.into()), None);
        let ready: Vec<u32> = pids
            .into_iter()
            .zip(polled)
            .filter(|(_, fd)| fd.any() == Some(true))
            .map(|(pid, _)| pid)
            .collect();
        while let Some((pid, status)) = sample::reap() {
            self.end(pid, Some(status));
        }
        for pid in ready {
            if pid == 0 { self.take_signals() } else { self.end(pid, None) }
        }
        if let Some(forwarder) = self.forwarder.as_mut().filter(|_| self.status.is_none()) {
            forwarder.follow(self.root);
            forwarder.due().into_iter().for_each(|signal| self.pass_on(signal));
        }
    }

    fn take_signals(&mut self) {
        let leads_session = nix::unistd::getsid(None) == Ok(nix::unistd::getpid());
        for signal in self.signals.pending().collect::<Vec<_>>() {
            // One from the program went to its whole group. A hang-up goes to a session's leader alone.
            let is_for_program = match signal.sender {
                Some(sender) => sender != self.root && !self.members.contains_key(&sender),
                None => signal.number == libc::SIGHUP && leads_session,
            };
            match &mut self.forwarder {
                None => self.is_interrupted = true,
                Some(forwarder) if is_for_program => forwarder.hold(signal.number),
                Some(_) => {}
            }
        }
    }

    pub(super) fn pass_on(&self, signal: i32) {
        if self.status.is_none() {
            // SAFETY: the program is our child and not yet reaped, so the pid is still its own.
            unsafe { libc::kill(self.root as i32, signal) };
        }
    }

    pub(super) fn end(&mut self, pid: u32, mut status: Option<i32>) {
        // Our own child's status comes from `wait`.
        if pid == self.root && self.is_launched() && status.is_none() {
            return;
        }
        if let Some(member) = self.members.remove(&pid) {
            self.has_python |= member.is_python();
            self.commands.extend(self.options.commands.then(|| (pid, member.origin.clone())));
            if pid != self.root && self.log.journal.state() == State::Recording {
                member.count_nothing(&mut self.log);
            }
            status = member.end(status, &self.log);
            self.has_death |= status.is_some_and(|status| status != 0);
        }
        if pid == self.root {
            RUNNING_PROGRAM.store(0, Relaxed);
            self.status = self.status.or(Some(status));
        }
    }
}

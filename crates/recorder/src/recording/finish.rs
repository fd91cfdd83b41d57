//! The end of a recording: the last endings, and a note on whatever was expected and is missing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tracewell_journal::State;

use super::{LONGEST_NAP, Recording, Target};
use crate::Error;
use crate::loaded::{self, Entry};

const LONGEST_DEATH: Duration = Duration::from_secs(2);
/// How long probes may take to write the device work that has finished.
const DEVICE_LAG: Duration = Duration::from_millis(250);

impl Recording {
    pub(super) fn finish(&mut self) -> Result<(), Error> {
        self.settle_members();
        let journal = Arc::clone(&self.log.journal);
        if let Some(error) = journal.failure() {
            let path = journal.path().display();
            (self.log.say)(&format!(
                "{path} cannot grow, so the recording has ended; the program is not affected: {error}"
            ));
        }
        // A program that leaves its recording has written its finished work.
        let has_left = self.status.is_some() || self.options.invited && self.is_interrupted;
        self.look_for_runtimes(true);
        let entry = match self.target {
            Target::Command(_) => Entry::Launched,
            Target::Pid(_) if self.options.invited => Entry::Invited,
            Target::Pid(_) => Entry::Attached,
        };
        if let Some(message) = self.loaded.explanation(&journal, entry) {
            self.log.note("no_device_work", &message);
        } else if !has_left && loaded::has_work(&journal) {
            journal.change(|control| control.is_stopped = true);
            std::thread::sleep(DEVICE_LAG);
        }
        if let Some(message) = loaded::rival(&self.log) {
            self.log.note("second_profiler", &message);
        }
        let is_silent = journal.probes().load(Relaxed) + journal.notes().load(Relaxed) == 0;
        if self.options.calls.is_some() && is_silent {
            let cause = match self.has_python {
                true => {
                    "Python did not load the probe, as happens under -I, -E or -S, or if PYTHONPATH is reset"
                }
                false => "the program ran no Python that loaded the probe",
            };
            self.log.note("no_probe", &format!("no calls were recorded: {cause}"));
        }
        journal.finish().map_err(|error| Error::Output(journal.path().into(), error))
    }

    fn settle_members(&mut self) {
        // A signal to a whole group may end a wrapper before the program that it ran.
        let start = Instant::now();
        while self.members.values().any(|it| it.is_dying() && !it.has_ended())
            && start.elapsed() < LONGEST_DEATH
        {
            self.wait(LONGEST_NAP);
        }
        let ended: Vec<u32> = self
            .members
            .iter()
            .filter(|(_, member)| member.has_ended())
            .map(|(&pid, _)| pid)
            .collect();
        ended.into_iter().for_each(|pid| self.end(pid, None));
        if self.status.is_none() && self.log.journal.state() == State::Recording {
            self.members.values_mut().for_each(|member| member.count(&mut self.log, true));
        }
        let living = self.members.iter().filter(|_| self.options.commands);
        self.commands.extend(living.map(|(&pid, member)| (pid, member.origin.clone())));
    }
}

//! The end of a recording: the last endings, and a note on whatever was expected and is missing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tracewell_journal::{Loss, Record, STILL_AT_WORK, State};

use super::{LONGEST_NAP, Recording, Target};
use crate::Error;
use crate::loaded::{self, Entry};
use crate::member::Member;

const LONGEST_DEATH: Duration = Duration::from_secs(2);
/// Helpers, such as that of `multiprocessing`, end by themselves a moment after their program.
const EXIT_GRACE: Duration = Duration::from_millis(500);
/// A process that takes less of the grace is idle.
const MIN_WORK: Duration = Duration::from_millis(5);
const MAX_NAMED: usize = 8;
/// How long probes may take to write the device work that has finished.
const DEVICE_LAG: Duration = Duration::from_millis(250);

impl Recording {
    pub(super) fn finish(&mut self) -> Result<(), Error> {
        let is_over = self.status.is_some() && self.log.journal.state() != State::Ended;
        if is_over {
            self.await_children();
        }
        self.settle_members();
        if is_over {
            self.note_survivors();
        }
        let journal = Arc::clone(&self.log.journal);
        match self.mishap() {
            Some(message) => (self.log.say)(&message),
            None => self.note_what_is_missing(),
        }
        journal.finish().map_err(|error| Error::Output(journal.path().into(), error))
    }

    /// What has happened to the file, if that has ended the recording.
    pub(super) fn mishap(&self) -> Option<String> {
        let journal = &self.log.journal;
        let (what, cause) = match journal.loss() {
            Some(Loss::Truncated) => ("was truncated while in use", String::new()),
            Some(Loss::Overwritten) => ("was overwritten while in use", String::new()),
            None => ("cannot grow", format!(": {}", journal.failure()?)),
        };
        let path = journal.path().display();
        Some(format!(
            "{path} {what}, so the recording has ended; the program is not affected{cause}"
        ))
    }

    fn note_what_is_missing(&mut self) {
        let journal = Arc::clone(&self.log.journal);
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
    }

    /// Gives the processes that outlive the first one a moment to end.
    fn await_children(&mut self) {
        self.census.hurry();
        self.take_census(false);
        self.members.values_mut().for_each(Member::mark_cpu_time);
        let start = Instant::now();
        while !self.members.is_empty() && start.elapsed() < EXIT_GRACE {
            self.answer_alarm();
            self.wait(LONGEST_NAP / 5);
            self.take_census(true);
        }
    }

    /// The recording ends here, so it lacks whatever those that live on will do.
    fn note_survivors(&mut self) {
        let is_at_work =
            |member: &&Member| member.is_python() || member.cpu_time_since_mark() >= MIN_WORK;
        let (at_work, idle): (Vec<&Member>, Vec<&Member>) =
            self.members.values().partition(is_at_work);
        if !idle.is_empty() {
            let message =
                format!("still there, but idle, when the first process ended: {}", listed(&idle));
            self.log.journal.state_fact(Record::Note { kind: "still_there", message: &message });
        }
        if !at_work.is_empty() {
            let message = format!(
                "the recording ended with the first process, and lacks the rest of what was still at work: {}. \
                 To record all of it, have the command wait for its children",
                listed(&at_work)
            );
            self.log.note(STILL_AT_WORK, &message);
        }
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

fn listed(members: &[&Member]) -> String {
    let mut names: Vec<String> =
        members.iter().take(MAX_NAMED).map(|member| member.title()).collect();
    names.extend(
        (members.len() > MAX_NAMED).then(|| format!("and {} more", members.len() - MAX_NAMED)),
    );
    names.join(", ")
}

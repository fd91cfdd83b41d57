//! A recording from start to end: one loop that waits for signals, endings and the next sample.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tracewell_journal::{Sign, State};

use crate::family::Census;
use crate::loaded::{self, Entry, Loaded};
use crate::log::Log;
use crate::member::Member;
use crate::output::{self, Replaced};
use crate::sample::{self, Binaries};
use crate::{Door, Error, Options, Signals, probe};

const CENSUS_EVERY: Duration = Duration::from_millis(15);
const COUNT_EVERY: Duration = Duration::from_millis(100);
/// The longest sleep. At the usual rate, all other work is done on the way to a sample.
const LONGEST_NAP: Duration = Duration::from_millis(25);
/// A late sample stands for the periods that were missed, but not for a suspension.
const MOST_PERIODS: u32 = 10;
/// A duration counts from when sampling has begun, or from this long after the start.
const LONGEST_PREPARATION: Duration = Duration::from_secs(2);
const LONGEST_DEATH: Duration = Duration::from_secs(2);
/// How long probes may take to write the device work that has finished.
const DEVICE_LAG: Duration = Duration::from_millis(250);

/// What to record.
pub enum Target {
    /// A program and its arguments.
    Command(Vec<OsString>),
    /// A process that runs already.
    Pid(u32),
}

/// How a recording ended.
pub struct Outcome {
    /// The pid of the first process.
    pub root: u32,
    /// What `wait` says of the first process, if that has ended and it is known.
    pub status: Option<i32>,
    /// Whether the recorder killed it, as [`Options::kills`] asks.
    pub was_killed: bool,
    /// Whether a process or a call into a device runtime failed, a process was killed, or a probe left a note.
    pub is_eventful: bool,
    /// Whether any device work was launched.
    pub has_device_work: bool,
    /// By pid, the parent and the command line of each process, if [`Options::commands`] asks.
    pub commands: BTreeMap<u32, (u32, String)>,
    /// For a caller that goes on.
    pub signals: Signals,
}

/// A journal, and the processes that are recorded into it.
pub struct Recording {
    options: Options,
    target: Target,
    log: Log,
    replaced: Option<Replaced>,
    signals: Signals,
    root: u32,
    members: BTreeMap<u32, Member>,
    census: Census,
    loaded: Loaded,
    binaries: Binaries,
    /// Set once the first process has ended.
    status: Option<Option<i32>>,
    is_interrupted: bool,
    has_python: bool,
    has_death: bool,
    commands: BTreeMap<u32, (u32, String)>,
}

impl Recording {
    /// Makes the journal. `say` gets what the user should know at once.
    pub fn new(options: Options, target: Target, say: fn(&str)) -> Result<Self, Error> {
        if let Target::Pid(pid) = target {
            sample::check_exists(pid)?;
        }
        let signals = Signals::catch(matches!(target, Target::Command(_)))?;
        let (journal, replaced) = output::create(&options, say)?;
        Ok(Self {
            options,
            target,
            log: Log::new(journal, say),
            replaced: Some(replaced),
            signals,
            root: 0,
            members: BTreeMap::new(),
            census: Census::new(),
            loaded: Loaded::new(),
            binaries: Binaries::default(),
            status: None,
            is_interrupted: false,
            has_python: false,
            has_death: false,
            commands: BTreeMap::new(),
        })
    }

    /// The journal.
    pub fn path(&self) -> &Path {
        self.log.journal.path()
    }

    /// How a program joins it.
    pub fn door(&self) -> Result<Door, Error> {
        probe::door(&self.log.journal, &self.options.variables)
    }

    /// Removes the journal, and puts back the file that it replaced.
    pub fn abandon(&mut self) {
        if let Some(replaced) = self.replaced.take() {
            replaced.restore(self.path());
        }
    }

    /// Records until the first process ends, the time is up or, for one that was attached to, a signal comes.
    /// `on_ready` is called once that process is being sampled.
    pub fn run(mut self, on_ready: impl FnOnce()) -> Result<Outcome, Error> {
        self.root = self.start().inspect_err(|_| self.abandon())?;
        self.replaced = None;
        // Each thread takes a descriptor or two. The program has the limit as it was.
        _ = getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
        self.admit(self.root);
        self.keep_synced();
        self.record(on_ready);
        self.finish()?;

        let runs_on = self.is_launched() && self.status.is_none();
        if runs_on {
            if self.options.kills {
                self.pass_on(libc::SIGKILL);
            } else if self.log.journal.failure().is_none() {
                (self.log.say)("the recording has ended, and the program runs on");
            }
            self.members.clear();
            while self.status.is_none() {
                self.wait(LONGEST_NAP);
            }
        }
        let journal = &self.log.journal;
        let is_eventful =
            self.has_death || journal.notes().load(Relaxed) > 0 || journal.has(Sign::Failure);
        Ok(Outcome {
            root: self.root,
            status: self.status.flatten(),
            was_killed: runs_on && self.options.kills,
            is_eventful,
            has_device_work: loaded::has_work(journal),
            commands: self.commands,
            signals: self.signals,
        })
    }

    fn is_launched(&self) -> bool {
        matches!(self.target, Target::Command(_))
    }

    fn start(&mut self) -> Result<u32, Error> {
        let words = match &self.target {
            Target::Pid(pid) => return Ok(*pid),
            Target::Command(words) => words,
        };
        let mut command = Command::new(&words[0]);
        command.envs(self.options.variables.iter().cloned());
        match self.door() {
            Ok(door) => _ = command.envs(door.variables),
            Err(error) if self.options.calls.is_none() => (self.log.say)(&error.to_string()),
            Err(error) => return Err(error),
        }
        // Orphans stay our descendants, and only those may be sampled under `ptrace_scope` 1.
        _ = nix::sys::prctl::set_child_subreaper(true);
        let child = command.args(&words[1..]).spawn();
        child
            .map(|child| child.id())
            .map_err(|error| Error::Launch(words[0].to_string_lossy().into(), error))
    }

    fn admit(&mut self, pid: u32) {
        if let Some(member) = Member::new(pid, self.options.sampling, &self.log) {
            self.members.insert(pid, member);
        } else if pid == self.root && !self.is_launched() {
            self.status = Some(None);
        }
    }

    fn keep_synced(&self) {
        let journal = Arc::clone(&self.log.journal);
        if journal.is_remote() {
            std::thread::spawn(move || {
                while journal.sync().is_ok() && journal.state() != State::Ended {
                    std::thread::sleep(Duration::from_secs(1));
                }
            });
        }
    }

    fn record(&mut self, on_ready: impl FnOnce()) {
        let period = Duration::from_secs(1).checked_div(self.options.rate);
        let start = Instant::now();
        let (mut on_ready, mut recorded) = (Some(on_ready), Duration::ZERO);
        // Each period has one sample, at a random moment, so that none keeps step with the program.
        let (mut period_start, mut next_sample) = (start, start);
        let (mut next_census, mut next_count, mut before) = (start, start, start);
        loop {
            let (now, state) = (Instant::now(), self.log.journal.state());
            let is_on = state == State::Recording;
            let elapsed = now - std::mem::replace(&mut before, now);
            recorded += if is_on && on_ready.is_none() { elapsed } else { Duration::ZERO };
            let left =
                self.options.duration.map_or(Duration::MAX, |most| most.saturating_sub(recorded));
            if self.status.is_some()
                || self.is_interrupted
                || left.is_zero()
                || state == State::Ended
            {
                return;
            }
            self.answer_alarm();
            if now >= next_census {
                next_census = now + CENSUS_EVERY;
                self.take_census(now - start < COUNT_EVERY);
            }
            if now >= next_count {
                next_count = now + COUNT_EVERY;
                self.count(is_on);
                self.look_for_runtimes(false);
            }
            if let Some(period) = period {
                self.members.values_mut().for_each(|member| member.prepare(period, &mut self.log));
                if now >= next_sample {
                    let periods = 1 + (now - period_start).div_duration_f64(period) as u32;
                    period_start += period * periods;
                    next_sample = period_start + period.mul_f64(fastrand::f64());
                    self.sample(is_on, period * periods.min(MOST_PERIODS));
                }
            }
            let is_ready = period.is_none()
                || now - start > LONGEST_PREPARATION
                || self.members.get(&self.root).is_none_or(Member::is_sampled);
            on_ready.take_if(|_| is_ready).into_iter().for_each(|on_ready| on_ready());
            let to_sample = period
                .map_or(Duration::MAX, |_| next_sample.saturating_duration_since(Instant::now()));
            self.wait(to_sample.min(left).min(if is_ready {
                LONGEST_NAP
            } else {
                LONGEST_NAP / 10
            }));
        }
    }

    fn answer_alarm(&mut self) {
        let journal = Arc::clone(&self.log.journal);
        let Some(raised @ (pid, address)) = journal.alarm() else { return };
        let alarm = sample::read_alarm(pid, address);
        if alarm.is_some_and(|alarm| alarm.signal != 0) && !self.members.contains_key(&pid) {
            self.admit(pid);
        }
        let release = || journal.dismiss(raised);
        match alarm.zip(self.members.get_mut(&pid)) {
            Some((alarm, member)) => {
                member.take_fault(alarm, release, &mut self.binaries, &mut self.log)
            }
            None => release(),
        }
    }

    fn look_for_runtimes(&mut self, is_last: bool) {
        if !loaded::has_work(&self.log.journal) {
            self.loaded.look(self.members.keys().copied(), is_last);
        }
    }

    /// Wrappers exec soon after they start, so the young are looked at more often.
    fn take_census(&mut self, is_young: bool) {
        if is_young {
            self.members.values_mut().for_each(|member| _ = member.follow_exec(&self.log));
        }
        if self.options.subprocesses {
            let journal = self.is_launched().then(|| self.log.journal.path());
            for (pid, _) in self.census.newcomers(|pid| self.members.contains_key(&pid), journal) {
                self.admit(pid);
            }
        }
    }

    fn count(&mut self, is_on: bool) {
        let mut ended = Vec::new();
        for (&pid, member) in &mut self.members {
            if !member.follow_exec(&self.log) && member.has_ended() {
                ended.push(pid);
            } else if is_on {
                member.count(&mut self.log, false);
            } else {
                member.rest();
            }
            self.has_python |= member.is_python();
        }
        ended.into_iter().for_each(|pid| self.end(pid, None));
    }

    fn sample(&mut self, is_on: bool, weight: Duration) {
        for member in self.members.values_mut() {
            if is_on {
                member.sample(
                    weight,
                    self.options.sampling.idle,
                    &mut self.binaries,
                    &mut self.log,
                );
            } else {
                member.rest();
            }
        }
    }

    /// Sleeps until something happens, and deals with it.
    fn wait(&mut self, longest: Duration) {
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
    }

    fn take_signals(&mut self) {
        let leads_session = nix::unistd::getsid(None) == Ok(nix::unistd::getpid());
        for signal in self.signals.pending().collect::<Vec<_>>() {
            // One from the program went to its whole group. A hang-up goes to a session's leader alone.
            let is_for_program = match signal.sender {
                Some(sender) => sender != self.root && !self.members.contains_key(&sender),
                None => signal.number == libc::SIGHUP && leads_session,
            };
            if !self.is_launched() {
                self.is_interrupted = true;
            } else if is_for_program {
                self.pass_on(signal.number);
            }
        }
    }

    fn pass_on(&self, signal: i32) {
        if self.status.is_none() {
            // SAFETY: the program is our child and not yet reaped, so the pid is still its own.
            unsafe { libc::kill(self.root as i32, signal) };
        }
    }

    fn end(&mut self, pid: u32, mut status: Option<i32>) {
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
            self.status = self.status.or(Some(status));
        }
    }

    fn finish(&mut self) -> Result<(), Error> {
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
}

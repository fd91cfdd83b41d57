//! A recording from start to end. Between its `rounds` it `wait`s for signals and endings.

mod finish;
mod rounds;
mod wait;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tracewell_journal::{Sign, State};

use crate::family::Census;
use crate::forward::Forwarder;
use crate::loaded::{self, Loaded};
use crate::log::Log;
use crate::member::Member;
use crate::output::{self, Replaced};
use crate::sample::{self, Binaries};
use crate::{Door, Error, Options, Signals, probe};

/// The longest sleep. At the usual rate, all other work is done on the way to a sample.
const LONGEST_NAP: Duration = Duration::from_millis(25);

static RUNNING_PROGRAM: AtomicU32 = AtomicU32::new(0);

/// The pid of the program that this process has started to record it, until that has been reaped.
pub fn running_program() -> Option<u32> {
    Some(RUNNING_PROGRAM.load(Relaxed)).filter(|&pid| pid != 0)
}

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
    /// Whether something else has truncated or overwritten the journal.
    pub is_lost: bool,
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
    /// For a program that is started.
    forwarder: Option<Forwarder>,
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
        let forwarder = match &target {
            Target::Pid(pid) => sample::check_exists(*pid).map(|()| None)?,
            Target::Command(words) => Some(Forwarder::start(words.len())?),
        };
        let signals = Signals::catch(matches!(target, Target::Command(_)))?;
        let (journal, replaced) = output::create(&options, say)?;
        Ok(Self {
            options,
            target,
            log: Log::new(journal, say),
            replaced: Some(replaced),
            signals,
            forwarder,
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
            } else if self.mishap().is_none() {
                (self.log.say)("the recording has ended, and the program runs on");
            }
            self.members.clear();
            while self.status.is_none() {
                self.wait(LONGEST_NAP);
            }
        }
        let journal = &self.log.journal;
        let is_eventful = self.has_death
            || journal.notes().load(Relaxed) > 0
            || journal.has(Sign::Failure)
            || journal.has(Sign::Exception);
        Ok(Outcome {
            root: self.root,
            status: self.status.flatten(),
            was_killed: runs_on && self.options.kills,
            is_eventful,
            is_lost: journal.loss().is_some(),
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
            .inspect(|&pid| RUNNING_PROGRAM.store(pid, Relaxed))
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
}

//! `nsys profile` and `nsys launch`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use tracewell_journal::{Journal, State};
use tracewell_recorder::{Options, Recording, Target};

use super::flags::{Collection, Kill, Profile, Program, Stats};
use super::output::{self, Output};
use super::session::{ID_VARIABLE, OwnSession};
use tracewell_frontend::recording::{self, log};
use tracewell_frontend::terminal;

const LOOK_EVERY: Duration = Duration::from_millis(10);

pub fn launch(program: Program) -> Result<ExitCode> {
    let (collection, never) = (Collection::default(), Duration::ZERO);
    let profile = Profile {
        collection,
        delay: never,
        duration: never,
        start_later: true,
        kill: None,
        stats: false,
        program,
    };
    run(&profile, false)
}

pub fn profile(profile: &Profile) -> Result<ExitCode> {
    run(profile, true)
}

fn run(profile: &Profile, is_profile: bool) -> Result<ExitCode> {
    let Profile { collection, program, delay, start_later, kill, .. } = profile;
    let (runtimes, trigger) = (program.runtimes(), collection.trigger());
    if let Some(capture_range_error) =
        recording::capture_range_error(trigger, runtimes, program.nvtx_capture.as_deref())
    {
        terminal::exit_with_usage_error(capture_range_error);
    }
    let paused = !delay.is_zero() || *start_later && trigger.is_none();
    let session = OwnSession::new(program.session_new.as_deref(), paused && is_profile)?;
    // By these, CUDA.jl knows that it is profiled, and what to call.
    let ours = [
        (ID_VARIABLE.into(), session.id.to_string().into()),
        ("JULIA_CUDA_NSYS".into(), session.program().into()),
    ];
    let output = Output::new(collection, std::process::id())?;
    let options = Options {
        output: Some(output.template.clone()),
        rate: program.rate(),
        subprocesses: true,
        kill_on_timeout: *kill == Some(Kill::Sigkill),
        paused,
        runtimes,
        trigger,
        once: collection.is_once(),
        nvtx_capture: program.nvtx_capture.clone(),
        variables: [&program.env_var[..], &ours].concat(),
        ..Default::default()
    };
    let is_once = options.once;
    let mut recording = Recording::new(options, Target::Command(program.command.clone()), log)?;
    let path = recording.path().to_owned();
    let published =
        || -> Result<Journal> { Ok(session.publish(&path).map(|()| Journal::open(&path))??) };
    let journal = published().inspect_err(|_| recording.abandon())?;
    if !is_profile {
        log(&format!("session {} records nothing until `tracewell as nsys start`", session.id));
    }

    let (running, ended) = mpsc::channel::<()>();
    let (outcome, is_cut_short) = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| watch(profile, is_once, &journal, ended));
        let outcome = recording.run(|| ());
        drop(running);
        (outcome, watcher.join().is_ok_and(|has_killed| has_killed))
    });
    let (outcome, control) = (outcome?, journal.control());
    drop((journal, session));

    recording::report_crashes(&path, &outcome);
    if outcome.is_lost {
        return Ok(recording::exit_code(&outcome));
    }
    if is_check(&program.command, &output.path) {
        std::fs::remove_file(&path)?;
        return Ok(recording::exit_code(&outcome));
    }
    let path = with_programs_pid(path, &output, collection, outcome.root);
    // The recorder itself speaks of a range that it still waits for.
    if control.trigger.is_none() || control.is_stopped {
        output::explain_if_empty(control);
    }
    if profile.stats {
        super::stats::run(&Stats { file: path.clone(), ..Default::default() })?;
    }
    output::announce(&path);
    Ok(if is_cut_short { ExitCode::SUCCESS } else { recording::exit_code(&outcome) })
}

/// Ray tries its options on a program that does nothing, and then removes a file by the name that nsys gives it.
fn is_check(command: &[OsString], path: &Path) -> bool {
    command.get(1..).is_some_and(|words| words == ["-c", "\"\""])
        && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"empty."))
}

/// `%p` is the program's pid, which was not yet known when the file was made.
fn with_programs_pid(path: PathBuf, first: &Output, collection: &Collection, pid: u32) -> PathBuf {
    let has_pid = first.template.to_string_lossy().replace("%%", "").contains("%p");
    let named = has_pid.then(|| Output::new(collection, pid).ok()).flatten();
    named
        .filter(|named| std::fs::rename(&path, &named.path).is_ok())
        .map_or(path, |named| named.path)
}

/// Keeps the delay and the duration, until `ended` hangs up. Returns whether it has had the program killed.
fn watch(profile: &Profile, is_once: bool, journal: &Journal, ended: Receiver<()>) -> bool {
    let runs_after = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    if !profile.delay.is_zero() && runs_after(profile.delay) {
        journal.change(|control| control.is_stopped = false);
    }
    let ends_with_range = is_once && profile.kill.is_some_and(|kill| kill != Kill::None);
    if profile.duration.is_zero() && !ends_with_range {
        return false;
    }
    let (mut recorded, mut before) = (Duration::ZERO, Instant::now());
    loop {
        if !runs_after(LOOK_EVERY) {
            return false;
        }
        let (control, now) = (journal.control(), Instant::now());
        if control.state() == State::Recording {
            recorded += now - before;
        }
        before = now;
        let is_time_up = !profile.duration.is_zero() && recorded >= profile.duration;
        if is_time_up || ends_with_range && control.has_recorded && control.is_stopped {
            break;
        }
    }
    journal.change(|control| control.is_stopped = true);
    if !runs_after(super::ARRIVAL) {
        return false;
    }
    let kill = profile.kill.unwrap_or(Kill::Sigterm);
    if kill != Kill::None {
        log("the recording is over, so the program is ended; --kill=none lets it run on");
    }
    match kill {
        // The recorder catches this, and passes it on to the program.
        Kill::Sigterm => tracewell_sys::process::send_sigterm_to_self(),
        Kill::Sigkill | Kill::None => _ = journal.change(|control| control.is_ended = true),
    }
    kill != Kill::None
}

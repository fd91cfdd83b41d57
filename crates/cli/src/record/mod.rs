//! `tracewell record`.

pub mod control;
pub mod doctor;
pub mod dump;

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use tracewell_journal::{Calls, Runtime, Runtimes, Trigger};
use tracewell_model::Ending;
use tracewell_recorder::{Error, Options, Outcome, Recording, Sampling, Target};

use crate::input::Input;
use crate::{endings, selection, terminal, view};

const LEAST_RING: ByteSize = ByteSize::kib(256);

#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("target").required(true).args(["command", "pid"])),
    override_usage = "tracewell record [OPTIONS] (-- COMMAND... | --pid PID)"
)]
pub struct Arguments {
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Attach to a running process, and leave it running
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pid: Option<u32>,
    /// The file to write; %h is the host, %p the recorder's pid and %r the rank [default: a new name]
    #[arg(short, long, value_name = "RUN.tw")]
    output: Option<PathBuf>,
    /// End the recording after this long, such as 30s; the program runs on
    #[arg(short, long, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Keep only the latest events, in a file of this size, such as 200MB
    #[arg(long, value_name = "SIZE", value_parser = ring)]
    ring: Option<u64>,
    /// Record nothing until `tracewell start`
    #[arg(long)]
    paused: bool,
    /// With --pid, follow its descendants too, as is always done for a command
    #[arg(short, long)]
    subprocesses: bool,
    /// Show the run in the browser as it goes
    #[arg(long)]
    view: bool,
    /// The port for --view [default: a free one]
    #[arg(long, value_name = "N", requires = "view")]
    port: Option<u16>,
    /// With --view, print the link but do not open a browser
    #[arg(long, requires = "view")]
    no_open: bool,
    /// For the Python package, which starts the recorder from within the program
    #[arg(long, hide = true, requires = "pid")]
    invited: bool,
    #[command(flatten)]
    samples: SampleFlags,
    #[command(flatten)]
    calls: CallFlags,
    #[command(flatten)]
    devices: DeviceFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Devices")]
struct DeviceFlags {
    /// Which of cuda, nvtx, level_zero, opencl, sycl and itt, with commas between; or none
    #[arg(short, long, value_name = "LIST", default_value = "all")]
    trace: Runtimes,
    /// Record only within `cuda` (from cuProfilerStart to cuProfilerStop) or `nvtx:NAME[@DOMAIN]`
    #[arg(long, value_name = "RANGE", value_parser = capture_range)]
    capture_range: Option<(Trigger, Option<String>)>,
}

fn capture_range(text: &str) -> Result<(Trigger, Option<String>), &'static str> {
    match text.strip_prefix("nvtx:").filter(|name| !name.is_empty()) {
        Some(name) => Ok((Trigger::Nvtx, Some(name.into()))),
        None if ["cuda", "cudaProfilerApi"].contains(&text) => Ok((Trigger::Profiler, None)),
        None => Err("write cuda, nvtx:NAME or nvtx:NAME@DOMAIN"),
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Samples")]
pub struct SampleFlags {
    /// Samples a second, from 1 to 1000
    #[arg(short, long, value_name = "HZ", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// Take none
    #[arg(long, conflicts_with_all = ["rate", "native", "blocking", "gil", "idle"])]
    no_samples: bool,
    /// Only of the thread that holds the GIL
    #[arg(short, long)]
    gil: bool,
    /// Also of threads that wait
    #[arg(short, long)]
    idle: bool,
    #[command(flatten)]
    pausing: PauseFlags,
}

#[derive(clap::Args)]
struct PauseFlags {
    /// Add native frames to Python's; this pauses the program
    #[arg(short, long, conflicts_with = "nonblocking")]
    native: bool,
    /// Pause each thread while its stack is read
    #[arg(long, conflicts_with = "nonblocking")]
    blocking: bool,
    /// Do not pause it (the default)
    #[arg(long)]
    nonblocking: bool,
}

fn set(switches: &[(&str, bool)]) -> Vec<String> {
    switches.iter().filter(|it| it.1).map(|it| it.0.into()).collect()
}

impl SampleFlags {
    /// As they were given, to hand on.
    pub fn words(&self) -> Vec<String> {
        let rate =
            if self.no_samples { "--no-samples".into() } else { format!("--rate={}", self.rate) };
        [vec![rate], set(&[("--gil", self.gil), ("--idle", self.idle)]), self.pausing.words()]
            .concat()
    }
}

impl PauseFlags {
    fn words(&self) -> Vec<String> {
        set(&[("--native", self.native), ("--blocking", self.blocking)])
    }

    fn get(&self) -> Sampling {
        Sampling { native: self.native, blocking: self.blocking, ..Default::default() }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Calls")]
struct CallFlags {
    /// Record every Python and C call
    #[arg(long)]
    calls: bool,
    /// None deeper than this
    #[arg(long, value_name = "N", requires = "calls", value_parser = clap::value_parser!(u32).range(1..))]
    max_depth: Option<u32>,
    /// Only those in this file or folder; may be repeated
    #[arg(long, value_name = "PATH", requires = "calls")]
    include: Vec<PathBuf>,
    /// None in this file or folder; may be repeated
    #[arg(long, value_name = "PATH", requires = "calls")]
    exclude: Vec<PathBuf>,
    /// None of C functions
    #[arg(long, requires = "calls")]
    no_c_calls: bool,
    /// No garbage collections
    #[arg(long, requires = "calls")]
    no_gc: bool,
}

/// A bare number is seconds, as for py-spy.
pub fn duration(text: &str) -> Result<Duration, String> {
    let with_unit = if text.parse::<f64>().is_ok() { &format!("{text}s") } else { text };
    match selection::time(with_unit)? {
        0 => Err("it must be more than 0".into()),
        ns => Ok(Duration::from_nanos(ns as u64)),
    }
}

fn ring(text: &str) -> Result<u64, String> {
    let size: ByteSize = text.parse().map_err(|_| "write a size as 500kB, 200MB or 1GiB")?;
    if size < LEAST_RING { Err(format!("a ring takes at least {LEAST_RING}")) } else { Ok(size.0) }
}

/// Python may name a file by the path as given, or with its links resolved. `<frozen>` is no path.
pub fn prefixes(paths: &[PathBuf]) -> Vec<String> {
    let forms = |path: &PathBuf| match path.to_string_lossy().starts_with('<') {
        true => [Some(path.clone()), None],
        false => [std::path::absolute(path).ok(), path.canonicalize().ok()],
    };
    let mut all: Vec<String> =
        paths.iter().flat_map(forms).flatten().map(|path| path.to_string_lossy().into()).collect();
    all.dedup();
    all
}

/// What keeps `trigger` from ever opening.
pub fn lack(
    trigger: Option<Trigger>,
    runtimes: Runtimes,
    nvtx_capture: Option<&str>,
) -> Option<&'static str> {
    match trigger? {
        Trigger::Profiler => {
            (!runtimes.has(Runtime::Cuda)).then_some("that capture range needs cuda in --trace")
        }
        Trigger::Nvtx if !runtimes.has(Runtime::Nvtx) => {
            Some("that capture range needs nvtx in --trace")
        }
        Trigger::Nvtx => nvtx_capture
            .is_none()
            .then_some("that capture range needs --nvtx-capture for the program"),
    }
}

impl Arguments {
    pub fn mistake(&self) -> Option<&'static str> {
        let is_outside = self.pid.is_some() && !self.invited;
        let DeviceFlags { trace, capture_range } = &self.devices;
        match capture_range {
            _ if is_outside && self.calls.calls => Some(
                "--calls needs a command to start; in a running program, use tracewell.record(calls=True)",
            ),
            Some(_) if is_outside => Some("--capture-range needs a command to start"),
            Some((trigger, name)) => lack(Some(*trigger), *trace, name.as_deref()),
            None => None,
        }
    }

    fn options(&self) -> Options {
        let Self { samples, calls, devices, .. } = self;
        let (trigger, nvtx_capture) = devices.capture_range.clone().unzip();
        Options {
            output: self.output.clone(),
            calls: calls.calls.then(|| Calls {
                max_depth: calls.max_depth,
                include: prefixes(&calls.include),
                exclude: prefixes(&calls.exclude),
                no_c: calls.no_c_calls,
                no_gc: calls.no_gc,
            }),
            rate: if samples.no_samples { 0 } else { samples.rate },
            sampling: Sampling { gil: samples.gil, idle: samples.idle, ..samples.pausing.get() },
            subprocesses: self.subprocesses || self.pid.is_none(),
            duration: self.duration,
            ring: self.ring,
            paused: self.paused,
            runtimes: devices.trace,
            trigger,
            nvtx_capture: nvtx_capture.flatten(),
            invited: self.invited,
            ..Default::default()
        }
    }
}

/// The recorder's lines lie among the program's, so they say whose they are.
pub fn say(message: &str) {
    terminal::say(&format!("tracewell: {message}"));
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let target =
        arguments.pid.map_or_else(|| Target::Command(arguments.command.clone()), Target::Pid);
    let mut recording = Recording::new(arguments.options(), target, say)?;
    let path = recording.path().to_owned();
    let shown = shell_words::quote(&short(&path).to_string_lossy()).into_owned();
    let prepare = || -> Result<()> {
        if arguments.view {
            let (input, host) = (Input::whole(short(&path)), view::HOST.into());
            view::start(
                view::Arguments {
                    input,
                    listening: view::Listening {
                        port: arguments.port,
                        host,
                        no_open: arguments.no_open,
                    },
                },
                &mut io::stderr(),
            )?;
        }
        if arguments.invited { meet_host(&recording) } else { Ok(()) }
    };
    prepare().inspect_err(|_| recording.abandon())?;
    if arguments.paused && !arguments.invited {
        say(&format!("paused; `tracewell start {shown}` starts the recording"));
    } else if arguments.pid.is_some() && arguments.duration.is_none() && !arguments.invited {
        say(&format!("recording into {shown}; Ctrl-C ends it"));
    }
    let mut outcome =
        recording.run(|| _ = arguments.invited.then(|| writeln!(io::stdout(), "ready")))?;
    report(&path, &outcome);
    if !outcome.is_lost && (!arguments.invited || outcome.is_eventful) {
        say(&format!("recorded; `tracewell {shown}` shows it"));
    }
    if arguments.view {
        outcome.signals.wait();
    }
    Ok(if arguments.pid.is_some() { ExitCode::SUCCESS } else { exit_code(&outcome) })
}

fn short(path: &Path) -> &Path {
    std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path)
}

/// Tells the program that started us how to join the journal, and waits until it has.
fn meet_host(recording: &Recording) -> Result<()> {
    let door = recording.door()?;
    let variables: serde_json::Map<_, _> = door
        .variables
        .iter()
        .map(|(name, value)| ((*name).into(), value.to_string_lossy().into()))
        .collect();
    let (path, probe) =
        (serde_json::to_value(recording.path())?, serde_json::to_value(door.library)?);
    writeln!(
        io::stdout(),
        "{}",
        serde_json::json!({"path": path, "probe": probe, "env": variables})
    )?;
    ensure!(io::stdin().lock().skip_until(b'\n')? > 0, "the program did not join the recording");
    Ok(())
}

/// Prints what the probes have noted, and what the threads of killed processes were in.
pub fn report(path: &Path, outcome: &Outcome) {
    report_endings(path, outcome, |_| true);
}

/// Likewise, but the program's own exit status is only passed on, as other tools do.
pub fn report_crashes(path: &Path, outcome: &Outcome) {
    let root = outcome.root.to_string();
    report_endings(path, outcome, |ending| {
        ending.pid != root || ending.is_crash() || ending.has_lost_work()
    });
}

fn report_endings(path: &Path, outcome: &Outcome, is_wanted: impl Fn(&&Ending) -> bool) {
    if outcome.signals.has_lost_a_page() {
        say(
            "one of the program's binaries was cut short while in use, so some frames have no names",
        );
    }
    if outcome.is_lost {
        return;
    }
    // The launch or the failure that explains an end may lie far before it.
    let bytes = if outcome.has_device_work { 64 << 20 } else { 1 << 20 };
    let Some(Ok(trace)) = outcome.is_eventful.then(|| tracewell_formats::latest(path, bytes))
    else {
        return;
    };
    trace
        .problems
        .iter()
        .filter(|problem| ["calls_missing", "device_missing"].contains(&&*problem.kind))
        .for_each(|problem| say(&problem.message));
    for line in endings::report(trace.endings().filter(is_wanted)) {
        let line = tracewell_model::text::printable(&line);
        if line.starts_with(' ') { terminal::say(&line) } else { say(&line) }
    }
}

pub fn exit_code(outcome: &Outcome) -> ExitCode {
    let status = outcome.status.map(ExitStatus::from_raw);
    status
        .and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)))
        .map_or(ExitCode::FAILURE, |code| (code as u8).into())
}

/// As a shell's, if `error` is that a program cannot be started.
pub fn launch_failure(error: &anyhow::Error) -> Option<ExitCode> {
    let Error::Launch(_, cause) = error.downcast_ref()? else { return None };
    Some(if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into())
}

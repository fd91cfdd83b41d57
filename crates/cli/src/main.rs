//! The `tracewell` command: flags in, text out.

mod browser;
mod compat;
mod convert;
mod diff;
mod endings;
mod explain;
mod help;
#[cfg(target_os = "linux")]
mod huge_pages;
mod info;
mod input;
mod parts;
mod place;
mod python;
mod query;
#[cfg(target_os = "linux")]
mod ray;
#[cfg(target_os = "linux")]
mod record;
mod remote;
mod selection;
mod stats;
mod table;
mod terminal;
mod view;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{FromArgMatches, Parser, Subcommand};
use tracewell_formats::{Temporary, memory};

/// Records any program, and opens any trace, however big or damaged.
///
/// `tracewell TRACE...` is short for `tracewell view TRACE...`.
#[derive(Parser)]
#[command(
    version,
    arg_required_else_help = true,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    view: view::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Show a timeline in the browser
    View(view::Flags),
    /// Say what a trace holds, and what is wrong with it
    Info(info::Arguments),
    /// Say where the time goes: by name, by device, by copy and by function
    Stats(stats::Arguments),
    /// Say why the program is slow, what to change, and what that would save
    Explain(explain::Arguments),
    /// Say whether a second run is faster or slower than a first, and where
    Diff(diff::Arguments),
    /// Run SQL on a trace
    Query(query::Arguments),
    /// Write a trace, or a part of one, in another format
    Convert(convert::Arguments),
    /// Record a program into a file that no crash can lose
    #[cfg(target_os = "linux")]
    Record(record::Arguments),
    /// Print what each thread of a running process is in
    #[cfg(target_os = "linux")]
    Dump(record::dump::Arguments),
    /// Start a recording that is paused or stopped
    #[cfg(target_os = "linux")]
    Start(record::control::Arguments),
    /// Stop a recording until the next start; the program runs on
    #[cfg(target_os = "linux")]
    Stop(record::control::Arguments),
    /// List, record and view the workers of a Ray cluster
    #[cfg(target_os = "linux")]
    #[command(subcommand)]
    Ray(ray::Command),
    /// Say what can be recorded on this machine, and how to get the rest
    #[cfg(target_os = "linux")]
    Doctor,
    #[cfg(not(target_os = "linux"))]
    #[command(hide = true, aliases = ["doctor", "dump", "ray", "start", "stop"])]
    Record {
        #[arg(allow_hyphen_values = true)]
        words: Vec<std::ffi::OsString>,
    },
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// What `--ray` runs on a node
    #[command(hide = true)]
    Part,
    /// Take another tool's command line
    #[command(subcommand)]
    As(compat::Tool),
}

impl Command {
    /// What is wrong with flags that are each well formed.
    fn mistake(&self) -> Option<&'static str> {
        match self {
            Self::View(view::Flags { shown: view::Arguments { input, .. }, .. })
            | Self::Info(info::Arguments { input, .. })
            | Self::Stats(stats::Arguments { input, .. })
            | Self::Explain(explain::Arguments { input, .. })
            | Self::Query(query::Arguments { input, .. }) => input.selection.mistake(),
            Self::Diff(arguments) => arguments.selection.mistake(),
            Self::Convert(arguments) => arguments.input.selection.mistake().or(arguments.mistake()),
            #[cfg(target_os = "linux")]
            Self::Record(arguments) => arguments.mistake(),
            #[cfg(target_os = "linux")]
            Self::Doctor | Self::Dump(_) | Self::Ray(_) | Self::Start(_) | Self::Stop(_) => None,
            #[cfg(not(target_os = "linux"))]
            Self::Record { .. } => None,
            Self::Completions { .. } | Self::Part => None,
            Self::As(tool) => tool.mistake(),
        }
    }

    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::View(flags) => flags.run(),
            Self::Info(arguments) => info::run(&arguments),
            Self::Stats(arguments) => stats::run(&arguments),
            Self::Explain(arguments) => explain::run(&arguments),
            Self::Diff(arguments) => return diff::run(&arguments),
            Self::Query(arguments) => query::run(&arguments),
            Self::Convert(arguments) => convert::run(&arguments),
            #[cfg(target_os = "linux")]
            Self::Record(arguments) => return record::run(arguments),
            #[cfg(target_os = "linux")]
            Self::Ray(command) => return ray::run(command),
            #[cfg(target_os = "linux")]
            Self::Doctor => record::doctor::run(),
            #[cfg(target_os = "linux")]
            Self::Dump(arguments) => record::dump::run(&arguments),
            #[cfg(target_os = "linux")]
            Self::Start(arguments) => {
                record::control::run(&arguments, tracewell_journal::State::Recording)
            }
            #[cfg(target_os = "linux")]
            Self::Stop(arguments) => {
                record::control::run(&arguments, tracewell_journal::State::Paused)
            }
            #[cfg(not(target_os = "linux"))]
            Self::Record { .. } => {
                Err(anyhow::anyhow!("recording needs Linux; what is recorded there opens here"))
            }
            Self::Completions { shell } => help::completions(shell),
            Self::Part => parts::ray::serve(),
            Self::As(tool) => return tool.run(),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    memory::install();
    let words = compat::command_line();
    if let Some(slip) = words.get(1).and_then(|first| help::slip(first.as_ref())) {
        slip.exit();
    }
    let cli = match help::command()
        .try_get_matches_from(words)
        .and_then(|it| Cli::from_arg_matches(&it))
    {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => error.exit(),
        // Help or the version is a result like any other.
        Err(text) => {
            let printed = text.print().and_then(|()| std::io::stdout().flush());
            return conclude(
                printed.map(|()| ExitCode::SUCCESS).map_err(|it| terminal::unwritten(it).into()),
            );
        }
    };
    let command = cli.command.unwrap_or(Command::View(cli.view));
    if let Some(mistake) = command.mistake() {
        terminal::refuse(mistake);
    }
    #[cfg(target_os = "linux")]
    memory::outlast_program(tracewell_recorder::running_program);
    // Without that, a signal only leaves more behind.
    #[cfg(target_os = "linux")]
    let _ = tracewell_recorder::Signals::before_dying(Temporary::remove_all);
    let status = conclude(command.run());
    Temporary::remove_all();
    status
}

fn conclude(result: anyhow::Result<ExitCode>) -> ExitCode {
    match result {
        Ok(status) => status,
        // Whoever reads the output has seen enough.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            memory::exit_if_cause_of(&error);
            terminal::say(&format!("error: {error}"));
            #[cfg(target_os = "linux")]
            if let Some(status) = record::launch_failure(&error) {
                return status;
            }
            ExitCode::FAILURE
        }
    }
}

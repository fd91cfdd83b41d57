//! The `tracewell` command: flags in, text out.

mod convert;
mod info;
mod input;
mod legion_prof;
mod place;
mod query;
mod remote;
mod selection;
mod stats;
mod terminal;
mod view;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Opens any trace, however big or damaged.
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
    view: view::Arguments,
}

#[derive(Subcommand)]
enum Command {
    /// Show a timeline in the browser
    View(view::Arguments),
    /// Say what a trace holds, and what is wrong with it
    Info(info::Arguments),
    /// Say where the time goes: by name, by device, by copy and by function
    Stats(stats::Arguments),
    /// Run SQL on a trace
    Query(query::Arguments),
    /// Write a trace, or a part of one, in another format
    Convert(convert::Arguments),
    /// Take another tool's command line
    #[command(subcommand)]
    As(Tool),
}

#[derive(Subcommand)]
enum Tool {
    /// View, summarise or convert Legion logs of any version
    #[command(name = "legion_prof")]
    LegionProf(legion_prof::Arguments),
}

impl Command {
    /// What is wrong with flags that are each well formed.
    fn mistake(&self) -> Option<&'static str> {
        match self {
            Self::View(view::Arguments { input, .. })
            | Self::Info(info::Arguments { input, .. })
            | Self::Stats(stats::Arguments { input, .. })
            | Self::Query(query::Arguments { input, .. }) => input.selection.mistake(),
            Self::Convert(arguments) => arguments.input.selection.mistake().or(arguments.mistake()),
            Self::As(Tool::LegionProf(arguments)) => arguments.mistake(),
        }
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let command = cli.command.unwrap_or(Command::View(cli.view));
    if let Some(mistake) = command.mistake() {
        clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{mistake}\n")).exit();
    }
    let result = match command {
        Command::View(arguments) => view::run(arguments),
        Command::Info(arguments) => info::run(&arguments),
        Command::Stats(arguments) => stats::run(&arguments),
        Command::Query(arguments) => query::run(&arguments),
        Command::Convert(arguments) => convert::run(&arguments),
        Command::As(Tool::LegionProf(arguments)) => legion_prof::run(arguments),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads the output has seen enough.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            terminal::say(&format!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

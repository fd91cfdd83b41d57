//! `tracewell ray`.

mod list;
mod worker;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use tracewell_cluster::{Choice, Cluster, Dump, News};
use tracewell_formats::export::{self, Request};
use tracewell_model::Trace;
use tracewell_model::text::printable;

use crate::place::{self, Place};
use crate::record::dump::DumpFlags;
use crate::record::{self, SampleFlags};
use crate::{convert, endings, python, terminal, view};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List nodes, jobs, actors and running tasks
    List {
        #[command(flatten)]
        workers: Workers,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Sample workers, all at once, into one timeline
    Record {
        #[command(flatten)]
        output: Output,
        /// For how long; Ctrl-C ends it early
        #[arg(short, long, value_name = "TIME", default_value = "10s", value_parser = record::duration)]
        duration: Duration,
        /// Follow the workers' descendants too
        #[arg(short, long)]
        subprocesses: bool,
        #[command(flatten)]
        workers: Workers,
        #[command(flatten)]
        samples: SampleFlags,
    },
    /// Print what each thread of each worker is in
    Dump {
        #[command(flatten)]
        flags: DumpFlags,
        #[command(flatten)]
        workers: Workers,
    },
    /// Show the cluster in the browser, and record from there
    View {
        #[command(flatten)]
        address: Address,
        /// The folder that keeps the recordings
        #[arg(short, long, value_name = "DIR", default_value = "tracewell-ray")]
        output: PathBuf,
        #[command(flatten)]
        listening: view::Listening,
        #[command(flatten)]
        sites: view::Sites,
    },
    /// Gather the recordings that lie on the nodes into one timeline
    Collect {
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        workers: Workers,
    },
    /// What `tracewell.ray.runtime_env` has Ray start each worker with
    #[command(hide = true)]
    Worker(worker::Arguments),
}

#[derive(clap::Args)]
pub struct Address {
    /// HEAD:6379 on a node, or ray://HEAD:10001 [default: $RAY_ADDRESS, or the cluster that this machine is in]
    #[arg(long, value_name = "ADDR")]
    address: Option<String>,
}

#[derive(clap::Args)]
pub struct Output {
    /// The file to write, in any format of `convert` [default: a new name.parquet]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Workers (all, unless some are chosen; each may be repeated)")]
pub struct Workers {
    #[command(flatten)]
    address: Address,
    /// Those of this job, by its id
    #[arg(long)]
    job: Vec<String>,
    /// Those of these actors, by id, name or class
    #[arg(long)]
    actor: Vec<String>,
    /// Those that run these tasks, by id or name
    #[arg(long)]
    task: Vec<String>,
    /// Those on this node, by id, address or name
    #[arg(long)]
    node: Vec<String>,
}

impl Address {
    fn cluster(self) -> Cluster {
        Cluster { address: self.address, python: python::find() }
    }
}

impl Workers {
    fn get(self) -> (Cluster, Choice) {
        let Self { address, job, actor, task, node } = self;
        (address.cluster(), Choice { job, actor, task, node })
    }
}

fn tell(news: News) {
    match news {
        News::Warning(text) => terminal::say(&format!("warning: {}", printable(&text))),
        News::Progress(text) => terminal::say(&text),
        News::Started(count) => {
            // The driver gets a Ctrl-C too, and gathers what there is.
            // SAFETY: no handler is involved.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
            terminal::say(&format!("recording {}", terminal::counted(count as u64, "worker")));
        }
        News::Item(_) => {}
    }
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::List { workers, json } => {
            let (cluster, choice) = workers.get();
            list::print(&cluster.list(&choice, &mut tell)?, json)
        }
        Command::Record { output, duration, subprocesses, workers, samples } => {
            let ((cluster, choice), mut flags) = (workers.get(), samples.words());
            flags.extend(subprocesses.then(|| "--subprocesses".into()));
            output.write(|| Ok(cluster.record(&choice, duration, &flags, &mut tell)?))
        }
        Command::Dump { flags, workers } => {
            let (cluster, choice) = workers.get();
            print_dumps(&cluster.dump(&choice, &flags.words(), &mut tell)?, flags.json)
        }
        Command::Collect { output, workers } => {
            let (cluster, choice) = workers.get();
            output.write(|| Ok(cluster.collect(&choice, &mut tell)?))
        }
        Command::View { address, output, listening, sites } => {
            place::make_folder(&output)?;
            view::cluster(address.cluster(), &output, listening, sites)
        }
        Command::Worker(arguments) => return worker::run(arguments),
    }
    .map(|()| ExitCode::SUCCESS)
}

impl Output {
    fn write(self, make: impl FnOnce() -> Result<Trace>) -> Result<()> {
        let path = self.output.unwrap_or_else(|| {
            format!("ray-{}-{}.parquet", tracewell_cluster::time_stamp(), std::process::id()).into()
        });
        let ((target, compression), place) = (convert::target_of(&path)?, Place::new(&path, &[])?);
        let trace = make()?;
        let title = &tracewell_formats::name_of(path.file_name().map_or(&path, Path::new));
        let request = Request { target, stacks: None, compression, title };
        convert::report(&place.fill(|out| export::write(&trace, request, out))?);
        for line in endings::report(trace.endings()) {
            terminal::say(&printable(&line));
        }
        let (shown, workers) =
            (path.to_string_lossy(), terminal::counted(trace.sources.len() as u64, "worker"));
        terminal::say(&format!(
            "recorded {workers}; `tracewell {}` shows it",
            shell_words::quote(&shown)
        ));
        Ok(())
    }
}

fn print_dumps(dumps: &[Dump], json: bool) -> Result<()> {
    ensure!(!dumps.is_empty(), "no worker's stacks could be read");
    let mut out = terminal::output();
    if json {
        let row = |Dump { name, node, pid, output }: &Dump| {
            let threads: serde_json::Value = serde_json::from_str(output)?;
            Ok(serde_json::json!({"name": name, "node": node, "pid": pid, "threads": threads}))
        };
        let rows: serde_json::Result<Vec<_>> = dumps.iter().map(row).collect();
        writeln!(out, "{}", serde_json::to_string_pretty(&rows?)?)?;
    } else {
        for line in dumps.iter().map(Dump::text).collect::<Vec<_>>().join("\n").lines() {
            writeln!(out, "{}", printable(line))?;
        }
    }
    Ok(out.flush()?)
}

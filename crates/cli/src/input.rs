//! The arguments that every reading command takes, and the load that they ask for.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tracewell_formats::{Options, Progress, name_of};
use tracewell_model::{Problem, Severity, Trace};

use crate::{selection, terminal};

/// A shorter load shows no progress bar.
const QUIET_FOR: Duration = Duration::from_millis(400);
const REDRAW_EVERY: Duration = Duration::from_millis(100);
const MOST_WARNINGS: usize = 10;

#[derive(clap::Args)]
pub struct Input {
    /// Files, folders, archives, or - for standard input; several make one timeline
    #[arg(value_name = "TRACE", required = true)]
    pub paths: Vec<PathBuf>,
    /// Exit with status 1 if anything in the trace was lost
    #[arg(long)]
    pub strict: bool,
    #[command(flatten)]
    pub selection: selection::Flags,
}

impl Input {
    /// All of one file.
    #[cfg(target_os = "linux")]
    pub fn whole(path: &Path) -> Self {
        Self { paths: vec![path.into()], strict: false, selection: selection::Flags::default() }
    }

    /// Loads the trace, with a progress bar if that takes long and someone is watching.
    pub fn load(&self, progress: &Progress) -> Result<Trace> {
        let (running, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || show_progress(progress, &ended));
            let _running = running;
            let mut trace = tracewell_formats::load(&self.paths, Options::default(), progress)?;
            tracewell_analysis::clocks::align(&mut trace);
            trace
                .select(&self.selection.get())
                .map_err(|error| anyhow!("{}: {error}", self.title()))
        })
    }

    /// A short name for all the inputs.
    pub fn title(&self) -> String {
        let first =
            self.paths.first().map(|path| name_of(path.file_name().map_or(path, Path::new)));
        let first = first.unwrap_or_default();
        if self.paths.len() > 1 {
            format!("{first} and {} more", self.paths.len() - 1)
        } else {
            first
        }
    }

    /// Fails if the user asked for a whole trace and this is not one.
    pub fn check(&self, trace: &Trace) -> Result<()> {
        self.check_for(&trace.problems)
    }

    pub fn check_for(&self, problems: &[Problem]) -> Result<()> {
        ensure!(
            !self.strict || problems.iter().all(|problem| problem.severity != Severity::Loss),
            "part of the trace was lost, and --strict is set"
        );
        Ok(())
    }
}

/// Lists the gravest problems on standard error.
pub fn warn(trace: &Trace) {
    warn_of(&trace.problems);
}

pub fn warn_of(problems: &[Problem]) {
    for problem in problems.iter().take(MOST_WARNINGS) {
        let prefix = if problem.severity == Severity::Note { "" } else { "warning: " };
        terminal::say(&format!("{prefix}{}", terminal::describe(problem)));
    }
    if let more @ 1.. = problems.len().saturating_sub(MOST_WARNINGS) {
        terminal::say(&format!("and {more} more; `tracewell info` lists them all"));
    }
}

fn show_progress(progress: &Progress, ended: &mpsc::Receiver<()>) {
    let is_running = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    if !is_running(QUIET_FOR) {
        return;
    }
    let (bar, template) = match progress.total() {
        Some(total) => {
            (ProgressBar::new(total), "loading {wide_bar} {decimal_bytes} of {decimal_total_bytes}")
        }
        None => (ProgressBar::no_length(), "loading {spinner} {decimal_bytes}"),
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are well formed"));
    loop {
        bar.set_position(progress.done());
        if !is_running(REDRAW_EVERY) {
            return bar.finish_and_clear();
        }
    }
}

//! Records into a journal, and then writes another tool's file from it.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use tracewell_formats::Progress;
use tracewell_model::{Severity, Trace};
use tracewell_recorder::{Options, Outcome, Recording, Target};

use crate::input::Input;
use crate::place::Place;
use crate::{record, terminal};

/// The journal lies beside `output`, and stays there if we are killed or the output cannot be written.
pub fn record(
    options: Options,
    target: Target,
    output: &Path,
    least_ns: Option<i64>,
    write: impl FnOnce(&Trace, &Outcome, &mut (dyn Write + Send)) -> io::Result<()>,
) -> Result<(Outcome, Trace)> {
    let place = Place::new(output, &[])?;
    let folder = match place.file() {
        Some(path) => std::path::absolute(path)?.with_file_name(""),
        None => std::env::temp_dir(),
    };
    record_in(options, target, &folder, least_ns, |trace, outcome| {
        place.fill(|out| write(trace, outcome, out))
    })
}

/// Likewise for any number of outputs, with the journal in `folder`.
pub fn record_in(
    options: Options,
    target: Target,
    folder: &Path,
    least_ns: Option<i64>,
    write: impl FnOnce(&Trace, &Outcome) -> Result<()>,
) -> Result<(Outcome, Trace)> {
    let folder = folder.to_string_lossy().replace('%', "%%");
    let recording =
        Recording::new(Options { output: Some(folder.into()), ..options }, target, record::say)?;
    let journal = recording.path().to_owned();
    let outcome = recording.run(|| ())?;
    record::report_crashes(&journal, &outcome);
    anyhow::ensure!(!outcome.is_lost, "there is no recording to write the output from");

    let mut input = Input::whole(&journal);
    input.selection.min_duration = least_ns;
    let trace = input.load(&Progress::default())?;
    for loss in trace.problems.iter().filter(|problem| problem.severity == Severity::Loss) {
        terminal::say(&format!("warning: {}", loss.message));
    }
    write(&trace, &outcome)
        .map_err(|error| anyhow!("{error}; the recording is kept as {}", journal.display()))?;
    std::fs::remove_file(journal)?;
    Ok((outcome, trace))
}

/// The time in UTC, fit for a file's name.
pub fn now() -> String {
    humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string().replace(':', "-")
}

//! `tracewell diff`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use tracewell_analysis::diff::{Change, Diff, Incomparable};
use tracewell_formats::Progress;
use tracewell_model::text::printable;

use crate::input::{self, Input};
use crate::place::Place;
use crate::table::Table;
use crate::{selection, terminal};

const MOST_CHANGES: usize = 12;
/// The exit status that `--fail-above` gives.
const SLOWER: u8 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// The first run: a file, a folder, an archive, or - for standard input
    before: PathBuf,
    /// The second run
    after: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also write a report with a differential flame graph, as one file
    #[arg(short, long, value_name = "REPORT.html")]
    output: Option<PathBuf>,
    /// Exit with status 3 if a step is significantly slower, and by more than this: 5%
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// Exit with status 1 if anything in either trace was lost
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    pub selection: selection::Flags,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    number.filter(|it| it.is_finite() && *it >= 0.0).ok_or("expected a percentage, such as 5%")
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { before, after, strict, selection, .. } = arguments;
    let paths = [before.clone(), after.clone()];
    let report = arguments.output.as_deref().map(|path| Place::new(path, &paths)).transpose()?;
    let inputs = paths.map(|path| Input {
        paths: vec![path],
        strict: *strict,
        selection: selection.clone(),
    });
    let load = |input: &Input| {
        let trace = input.load(&Progress::default())?;
        input::warn(&trace);
        ensure!(!trace.tracks.is_empty(), "{}: there are no events to compare", input.title());
        Ok(trace)
    };
    let (before, after) = (load(&inputs[0])?, load(&inputs[1])?);
    let [first, second] = inputs.each_ref().map(Input::title);
    let diff = Diff::of(&before, &after).map_err(|Incomparable([a, b])| {
        anyhow!(
            "{first} is measured in {} and {second} in {}, which do not compare",
            a.as_str(),
            b.as_str()
        )
    })?;
    if let Some(report) = report {
        let page = tracewell_report::diff_page(&format!("{first} → {second}"), &diff);
        report.fill(|out| out.write_all(page.as_bytes()))?;
    }
    let mut out = terminal::output();
    let written = match arguments.json {
        true => writeln!(out, "{}", serde_json::to_string_pretty(&diff)?),
        false => write(&diff, &mut out),
    };
    // A reader that has seen enough must not turn a failure into a success.
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => inputs[0].check(&before).and(inputs[1].check(&after))?,
    }
    match arguments.fail_above {
        Some(most) if diff.significant && diff.change.is_none_or(|it| 100.0 * it > most) => {
            terminal::say(&format!("{second} is more than {most}% slower than {first}"));
            Ok(ExitCode::from(SLOWER))
        }
        Some(_) if !diff.conclusive => {
            terminal::say("warning: --fail-above cannot judge this; with --strict, a loss fails");
            Ok(ExitCode::SUCCESS)
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn write(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", diff.verdict())?;
    diff.notes().iter().try_for_each(|note| writeln!(out, "{}", printable(note)))?;
    let is_listed = |it: &&Change| {
        let size = it.after_ns.abs_diff(it.before_ns) as i64;
        size > diff.noise_ns
            || it.significant && size > diff.before.step_ns.max(diff.after.step_ns) / 100
    };
    let row = |it: &Change| {
        let sign = if it.after_ns < it.before_ns { '-' } else { '+' };
        let change = format!("{sign}{}", diff.figure(it.after_ns.abs_diff(it.before_ns) as i64));
        let [before, after] = [it.before_ns, it.after_ns].map(|it| diff.figure(it));
        (vec![change, before, after, it.counts(), it.kind.into()], it.name.clone())
    };
    let rows: Vec<_> = diff.changes.iter().filter(is_listed).take(MOST_CHANGES).map(row).collect();
    if rows.is_empty() {
        return Ok(());
    }
    let title = format!(
        "The largest changes in own time{}",
        if diff.before.steps > 0 { ", for one step" } else { "" }
    );
    let heads = &["change", "before", "after", "count", "kind", "name"];
    Table { title, heads, rows, more: 0 }.write(terminal::width(), out)
}

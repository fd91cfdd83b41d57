//! `tracewell info`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use tracewell_formats::Progress;
use tracewell_model::text::printable;
use tracewell_model::{Ending, Problem, Trace};

use crate::input::{self, Input};
use crate::{endings, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub input: Input,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Info<'a> {
    sources: Vec<Source<'a>>,
    processes: usize,
    tracks: usize,
    slices: usize,
    samples: usize,
    counters: usize,
    flows: usize,
    start_ns: Option<i64>,
    end_ns: Option<i64>,
    /// What the samples' weights measure, and what else `--measure` can choose.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    measures: BTreeSet<&'a str>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    other_measures: BTreeSet<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selection: Option<String>,
    complete: bool,
    problems: &'a [Problem],
    endings: Vec<&'a Ending>,
}

#[derive(Serialize)]
struct Source<'a> {
    path: &'a str,
    format: &'a str,
    rank: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stored_in: Option<&'a str>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let trace = arguments.input.load(&Progress::default())?;
    let info = Info::of(&trace);
    let mut out = terminal::output();
    if arguments.json {
        input::warn(&trace);
        writeln!(out, "{}", serde_json::to_string_pretty(&info)?)?;
    } else {
        info.write(&mut out)?;
    }
    out.flush()?;
    if !arguments.json && !info.complete {
        terminal::say("warning: the trace is incomplete");
    }
    arguments.input.check(&trace)
}

impl<'a> Info<'a> {
    fn of(trace: &'a Trace) -> Self {
        let sources = trace.sources.iter().map(|source| Source {
            path: &source.path,
            format: &source.format,
            rank: source.rank,
            stored_in: source.stored_in.as_deref(),
        });
        Self {
            sources: sources.collect(),
            processes: trace.processes.len(),
            tracks: trace.tracks.len(),
            slices: trace.slices.ts.len(),
            samples: trace.samples.ts.len(),
            counters: trace.counters.ts.len(),
            flows: trace.flows.kind.len(),
            start_ns: trace.span.map(|span| span.start),
            end_ns: trace.span.map(|span| span.end),
            measures: trace.measures_in_use(),
            other_measures: &trace.measures() - &trace.measures_in_use(),
            selection: trace.describe_selection(),
            complete: trace.is_complete(),
            problems: &trace.problems,
            endings: trace.endings().collect(),
        }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut line = |title: &str, text: &str| writeln!(out, "{title:<10} {text}");
        for Source { path, format, rank, stored_in } in &self.sources {
            let rank = rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
            let stored = stored_in.map(|file| format!(", stored in {file}")).unwrap_or_default();
            line("source", &printable(&format!("{path} ({format}{rank}{stored})")))?;
        }
        if let (Some(start), Some(end)) = (self.start_ns, self.end_ns) {
            line(
                "duration",
                &format!("{}, from {start} ns", terminal::duration(end.abs_diff(start))),
            )?;
        }
        let counts = [
            ("processes", self.processes),
            ("tracks", self.tracks),
            ("slices", self.slices),
            ("samples", self.samples),
            ("counters", self.counters),
            ("flows", self.flows),
        ];
        for (title, count) in counts {
            line(title, &terminal::grouped(count as u64))?;
        }
        let listed = |names: &BTreeSet<&str>| Vec::from_iter(names.iter().copied()).join(", ");
        if !self.measures.is_empty() {
            let mut text = listed(&self.measures);
            if !self.other_measures.is_empty() {
                text += &format!("; --measure chooses another: {}", listed(&self.other_measures));
            }
            line("measure", &printable(&text))?;
        }
        if let Some(selection) = &self.selection {
            line("selection", &printable(selection))?;
        }
        line("complete", if self.complete { "yes" } else { "no" })?;
        self.problems
            .iter()
            .try_for_each(|problem| line("problem", &terminal::describe(problem)))?;
        for text in endings::list(self.endings.iter().copied()) {
            line(if text.starts_with(' ') { "" } else { "ending" }, &printable(&text))?;
        }
        Ok(())
    }
}

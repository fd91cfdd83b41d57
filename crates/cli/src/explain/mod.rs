//! `tracewell explain`.

mod screen;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use tracewell_analysis::explain::{Evidence, Explanation};
use tracewell_formats::Progress;
use tracewell_model::{Ending, Problem};

use crate::input::{self, Input};
use crate::parts::{self, Work};
use crate::place::Place;
use crate::{endings, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub input: Input,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also write a report with charts, as one file
    #[arg(short, long, value_name = "REPORT.html")]
    output: Option<PathBuf>,
    #[command(flatten)]
    scale: parts::Flags,
}

/// Where a report goes. That is checked before the trace is read.
pub struct Report<'a>(&'a Path, Place);

impl<'a> Report<'a> {
    pub fn to(path: Option<&'a Path>, inputs: &[PathBuf]) -> Result<Option<Self>> {
        path.map(|path| Ok(Self(path, Place::new(path, inputs)?))).transpose()
    }

    pub fn write(self, page: &str) -> Result<()> {
        let written = self.1.fill(|out| out.write_all(page.as_bytes()));
        written.map_err(|error| anyhow!("cannot write {}: {error}", self.0.display()))
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { input, output, scale, .. } = arguments;
    // With Ray, an input may lie only on other nodes.
    let here: Vec<PathBuf> =
        input.paths.iter().filter(|it| scale.ray.is_none() || it.exists()).cloned().collect();
    let report = Report::to(output.as_deref(), &here)?;
    if let Some(mut all) = scale.run(input, Work::Explain { for_report: report.is_some() })? {
        let (explanation, slices) = all.explanation();
        return show(
            arguments,
            report,
            &explanation,
            &|id| slices.get(&id).cloned(),
            &all.problems,
        );
    }
    let trace = input.load(&Progress::default())?;
    show(
        arguments,
        report,
        &Explanation::of(&trace),
        &|id| Evidence::of(&trace, id),
        &trace.problems,
    )
}

fn show(
    Arguments { input, json, .. }: &Arguments,
    report: Option<Report>,
    explanation: &Explanation,
    slices: &dyn Fn(u32) -> Option<Evidence>,
    problems: &[Problem],
) -> Result<()> {
    input::warn_of(problems);
    let ending =
        endings::report(&explanation.endings.iter().collect::<Vec<_>>(), Ending::is_abnormal);
    if let Some(report) = report {
        report.write(&tracewell_report::explain_page(
            &input.title(),
            slices,
            explanation,
            &ending,
        ))?;
    }
    let mut out = terminal::output();
    if *json {
        writeln!(out, "{}", serde_json::to_string_pretty(explanation)?)?;
    } else {
        screen::write(explanation, &ending, &mut out)?;
    }
    out.flush()?;
    input.check_for(problems)
}

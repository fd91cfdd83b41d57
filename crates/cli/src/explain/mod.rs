//! `tracewell explain`.

mod screen;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use tracewell_analysis::explain::{Evidence, Explanation};
use tracewell_formats::Progress;
use tracewell_model::Problem;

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

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { input, output, scale, .. } = arguments;
    // With Ray, an input may lie only on other nodes.
    let here: Vec<PathBuf> =
        input.paths.iter().filter(|it| scale.ray.is_none() || it.exists()).cloned().collect();
    let report = output.as_deref().map(|path| Place::new(path, &here)).transpose()?;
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
    report: Option<Place>,
    explanation: &Explanation,
    slices: &dyn Fn(u32) -> Option<Evidence>,
    problems: &[Problem],
) -> Result<()> {
    input::warn_of(problems);
    let ending = endings::report(&explanation.endings);
    if let Some(report) = report {
        let page = tracewell_report::explain_page(&input.title(), slices, explanation, &ending);
        report.fill(|out| out.write_all(page.as_bytes()))?;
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

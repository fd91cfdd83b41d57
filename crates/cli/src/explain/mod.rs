//! `tracewell explain`.

mod screen;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use tracewell_analysis::explain::Explanation;
use tracewell_formats::Progress;
use tracewell_model::Ending;

use crate::input::{self, Input};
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

pub fn run(Arguments { input, json, output }: &Arguments) -> Result<()> {
    let report = Report::to(output.as_deref(), &input.paths)?;
    let trace = input.load(&Progress::default())?;
    input::warn(&trace);
    let explanation = Explanation::of(&trace);
    let ending =
        endings::report(&explanation.endings.iter().collect::<Vec<_>>(), Ending::is_abnormal);
    if let Some(report) = report {
        report.write(&tracewell_report::explain_page(
            &input.title(),
            &trace,
            &explanation,
            &ending,
        ))?;
    }
    let mut out = terminal::output();
    if *json {
        writeln!(out, "{}", serde_json::to_string_pretty(&explanation)?)?;
    } else {
        screen::write(&explanation, &ending, &mut out)?;
    }
    out.flush()?;
    input.check(&trace)
}

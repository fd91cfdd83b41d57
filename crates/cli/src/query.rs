//! `tracewell query`.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use tracewell_formats::{Progress, Stored};
use tracewell_model::Problem;
use tracewell_sql::{Database, Error, Survey};

use crate::input::{self, Input};
use crate::parts::{self, Work};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "\
Tables: slice, track, process, sample, stack, counter, flow, problem. `describe slice` lists a table's columns.")]
pub struct Arguments {
    #[command(flatten)]
    pub input: Input,
    /// One SQL statement; times are in nanoseconds
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    sql: String,
    /// How to write the rows
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Print the time of the load and of the query on standard error
    #[arg(long)]
    timing: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    Arrow,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let format = match arguments.format {
        Format::Table => tracewell_sql::Format::Table,
        Format::Csv => tracewell_sql::Format::Csv,
        Format::Json => tracewell_sql::Format::Json,
        Format::Arrow => tracewell_sql::Format::Arrow,
    };
    let is_binary = format == tracewell_sql::Format::Arrow;
    ensure!(
        !(is_binary && io::stdout().is_terminal()),
        "--format arrow is binary; send it to a file or a pipe"
    );

    let start = Instant::now();
    let (database, problems) = open(&arguments.input)?;
    let loaded = start.elapsed();
    input::warn_of(&problems);
    let mut out = terminal::output();
    match database.query(&arguments.sql, format, &mut out) {
        Err(Error::Output(error)) => return Err(error.into()),
        result => result?,
    }
    out.flush()?;
    if arguments.timing {
        let (load, query) = (loaded.as_secs_f64(), (start.elapsed() - loaded).as_secs_f64());
        terminal::say(&format!("load: {load:.3} s, query: {query:.3} s"));
    }
    arguments.input.check_for(&problems)
}

/// A folder of Parquet files is read in place. All else is loaded.
fn open(input: &Input) -> Result<(Database, Vec<Problem>)> {
    let is_many = input.paths.len() > 1 || input.paths.iter().any(|path| path.is_dir());
    if is_many
        && input.selection.get().is_everything()
        && let Some(stored) = Stored::open(&input.paths)?
    {
        let (problems, paths) = (stored.head.problems.clone(), input.paths.clone());
        let survey = move || {
            let input =
                Input { paths: paths.clone(), strict: false, selection: Default::default() };
            let all = parts::Flags::default().run_apart(&input, Work::Survey);
            let all = all.map_err(|error| error.to_string())?;
            let offsets = all.parts.into_iter().flat_map(|part| part.offsets).collect();
            Ok(Survey { offsets, problems: all.problems })
        };
        return Ok((Database::in_place(stored, Box::new(survey))?, problems));
    }
    let trace = Arc::new(input.load(&Progress::default())?);
    Ok((Database::new(trace.clone())?, trace.problems.clone()))
}

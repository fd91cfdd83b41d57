//! Prints responses as JSON or as text.

use std::io::{self, Write};

use console::{measure_text_width, truncate_str};
use serde::Serialize;
use tracewell_analysis::table::{Row, Table};
use tracewell_frontend::terminal::{self, grouped};
use tracewell_model::text::printable;

const MIN_NAME_WIDTH: usize = 12;

/// Prints `response` on standard output, as JSON or through `write_text`.
pub fn print<T: Serialize + ?Sized>(
    response: &T,
    as_json: bool,
    write_text: impl FnOnce(&T, &mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = terminal::output();
    match as_json {
        true => writeln!(out, "{}", serde_json::to_string_pretty(response)?)?,
        false => write_text(response, &mut out)?,
    }
    out.flush()
}

/// Aligns the figures, and cuts the names to the terminal's width.
pub fn write_table(table: Table, out: &mut dyn Write) -> io::Result<()> {
    let mut figures: Vec<String> = table.headers.iter().map(|&header| header.into()).collect();
    let name = figures.pop().unwrap_or_default();
    let rows: Vec<Row> = [Row { figures, name }].into_iter().chain(table.rows).collect();
    let widest = |column: usize| {
        rows.iter().map(|row| measure_text_width(&row.figures[column])).max().unwrap_or(0)
    };
    let (width, widths) =
        (terminal::width(), Vec::from_iter((0..table.headers.len() - 1).map(widest)));
    let name_width =
        width.saturating_sub(widths.iter().map(|width| width + 2).sum()).max(MIN_NAME_WIDTH);
    writeln!(out, "\n{}", truncate_str(&printable(&table.title), width, "…"))?;
    for Row { figures, name } in &rows {
        for (figure, width) in figures.iter().zip(&widths) {
            write!(out, "{figure:>width$}  ")?;
        }
        // Many kernel names start with the return type, which says nothing.
        let name = printable(name.strip_prefix("void ").unwrap_or(name));
        writeln!(out, "{}", truncate_str(&name, name_width, "…"))?;
    }
    if table.omitted > 0 {
        writeln!(out, "and {} more; --top lists them", grouped(table.omitted as u64))?;
    }
    Ok(())
}

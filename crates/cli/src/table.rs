//! A table of figures, whose last column is a name that is cut to fit.

use std::io::{self, Write};

use console::{measure_text_width, truncate_str};
use tracewell_model::text::printable;

use crate::terminal::grouped;

const NARROWEST_NAME: usize = 12;

pub struct Table {
    pub title: String,
    pub heads: &'static [&'static str],
    pub rows: Vec<(Vec<String>, String)>,
    /// How many rows were left out.
    pub more: usize,
}

impl Table {
    pub fn write(self, width: usize, out: &mut dyn Write) -> io::Result<()> {
        let mut heads: Vec<String> = self.heads.iter().map(|&head| head.into()).collect();
        let name = heads.pop().unwrap_or_default();
        let rows: Vec<_> = [(heads, name)].into_iter().chain(self.rows).collect();
        let widest = |column: usize| {
            rows.iter().map(|(figures, _)| measure_text_width(&figures[column])).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..self.heads.len() - 1).map(widest).collect();
        let room =
            width.saturating_sub(widths.iter().map(|width| width + 2).sum()).max(NARROWEST_NAME);
        writeln!(out, "\n{}", truncate_str(&printable(&self.title), width, "…"))?;
        for (figures, name) in &rows {
            figures
                .iter()
                .zip(&widths)
                .try_for_each(|(figure, width)| write!(out, "{figure:>width$}  "))?;
            // Many a kernel's name starts so, and the room is better spent on the rest.
            writeln!(
                out,
                "{}",
                truncate_str(&printable(name.strip_prefix("void ").unwrap_or(name)), room, "…")
            )?;
        }
        if self.more > 0 {
            writeln!(out, "and {} more; --top lists them", grouped(self.more as u64))?;
        }
        Ok(())
    }
}

//! `tracewell doctor`.

use std::io::Write;

use anyhow::Result;
use tracewell_model::text::printable;
use tracewell_recorder::Check;

pub fn run() -> Result<()> {
    let mut out = crate::terminal::stdout();
    for Check { subject, outcome } in tracewell_recorder::examine() {
        let (word, text) = outcome.map_or_else(|cure| ("no", cure), |found| ("yes", found));
        writeln!(out, "{subject:<15} {word:<4} {}", printable(&text))?;
    }
    Ok(())
}

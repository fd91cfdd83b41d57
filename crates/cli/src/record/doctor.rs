//! `tracewell doctor`.

use std::io::Write;

use anyhow::Result;
use tracewell_model::text::printable;
use tracewell_recorder::Check;

pub fn run() -> Result<()> {
    let mut out = tracewell_frontend::terminal::stdout();
    for Check { subject, outcome } in tracewell_recorder::run_checks() {
        let (word, text) =
            outcome.map_or_else(|reason| ("no", reason.to_string()), |found| ("yes", found));
        writeln!(out, "{subject:<15} {word:<4} {}", printable(&text))?;
    }
    Ok(())
}

//! `tracewell ray list`.

use std::io::Write;

use anyhow::Result;
use tracewell_cluster::{Listing, Placed};

use crate::table::Table;
use crate::terminal;

/// Enough to tell nodes, actors and tasks apart. Ray makes the first half of each id at random.
const SHOWN_ID: usize = 12;

pub fn print(listing: &Listing, json: bool) -> Result<()> {
    let mut out = terminal::output();
    if json {
        writeln!(out, "{}", serde_json::to_string_pretty(listing)?)?;
        return Ok(out.flush()?);
    }
    let short = |id: &str| id.chars().take(SHOWN_ID).collect();
    let plain = |text: &str| tracewell_model::text::printable(text).into();
    let placed = |Placed { id, name, job, node, pid }: &Placed| {
        (vec![short(id), plain(job), plain(node), pid.to_string()], name.clone())
    };
    let nodes = listing.nodes.iter().map(|node| {
        let state = if node.is_alive { "alive" } else { "dead" };
        let figures =
            vec![short(&node.id), plain(&node.name), state.into(), node.workers.to_string()];
        (figures, node.hostname.clone())
    });
    let jobs = listing
        .jobs
        .iter()
        .map(|job| (vec![plain(&job.id), plain(&job.status.to_lowercase())], job.command.clone()));
    let tables: [(_, &[_], Vec<_>); 4] = [
        ("Nodes", &["id", "node", "state", "workers", "host"], nodes.collect()),
        ("Jobs", &["id", "state", "command"], jobs.collect()),
        (
            "Actors",
            &["id", "job", "node", "pid", "actor"],
            listing.actors.iter().map(placed).collect(),
        ),
        (
            "Running tasks",
            &["id", "job", "node", "pid", "task"],
            listing.tasks.iter().map(placed).collect(),
        ),
    ];
    for (title, heads, rows) in tables {
        match rows.len() {
            0 => writeln!(out, "\n{title}: none")?,
            count => Table { title: format!("{title}: {count}"), heads, rows, more: 0 }
                .write(terminal::width(), &mut out)?,
        }
    }
    Ok(out.flush()?)
}

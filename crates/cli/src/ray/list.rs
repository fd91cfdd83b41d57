//! `tracewell ray list`.

use std::io::{self, Write};

use tracewell_analysis::table::{Row, Table};
use tracewell_cluster::{ActorOrTask, Listing};

use crate::output::write_table;

/// Enough to tell nodes, actors and tasks apart. Ray makes the first half of each id at random.
const SHOWN_ID: usize = 12;

pub fn write(listing: &Listing, out: &mut dyn Write) -> io::Result<()> {
    let short = |id: &str| id.chars().take(SHOWN_ID).collect();
    let plain = |text: &str| tracewell_model::text::printable(text).into();
    let placed = |ActorOrTask { id, name, job, node, pid }: &ActorOrTask| {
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
    for (title, headers, rows) in tables {
        let rows: Vec<Row> =
            rows.into_iter().map(|(figures, name)| Row { figures, name }).collect();
        match rows.len() {
            0 => writeln!(out, "\n{title}: none")?,
            count => write_table(
                Table { title: format!("{title}: {count}"), headers, rows, omitted: 0 },
                out,
            )?,
        }
    }
    Ok(())
}

//! Sorts logs into runs. Nothing in a log names its run, so this goes by what logs of one run share.

use tracewell_model::{Problem, Severity};

use super::Log;
use super::log::Node;

/// The clocks of two nodes may be this far apart, or as far as their run is long.
const SKEW_NS: u64 = 2_000_000_000;

/// Why two logs cannot be of one run.
fn difference(a: &Node, b: &Node) -> Option<String> {
    let apart = a.zero_ns.zip(b.zero_ns).map_or(0, |(a, b)| a.abs_diff(b));
    if a.version != b.version {
        Some(format!("its format is {:.20}, not {:.20}", b.version, a.version))
    } else if let Some((ours, theirs)) =
        b.count.zip(a.count).filter(|(ours, theirs)| ours != theirs)
    {
        Some(format!("its run had {ours} nodes, not {theirs}"))
    } else if a.id == b.id {
        Some(format!("both are of node {}", a.id))
    } else if apart > SKEW_NS.max(a.end.max(b.end) as u64) {
        Some(format!("their clocks say that they started {:.1} s apart", apart as f64 / 1e9))
    } else {
        None
    }
}

/// The logs of each run, in order of their nodes.
pub(super) fn group(mut logs: Vec<Log>) -> Vec<Vec<Log>> {
    // In this order, a run's logs are adjacent unless runs overlap, and a copy follows its original.
    logs.sort_by_key(|log| (log.node.zero_ns, log.node.id, std::cmp::Reverse(log.node.length)));
    let mut runs: Vec<Vec<Log>> = Vec::new();
    for mut log in logs {
        let identity = |log: &Log| Some((log.node.zero_ns?, log.node.id));
        if let Some(original) = runs
            .iter_mut()
            .filter_map(|run| run.last_mut())
            .find(|other| identity(other).is_some() && identity(other) == identity(&log))
        {
            let message =
                format!("skipped: it repeats the log of node {} in {}", log.node.id, original.name);
            original.problems.stored.push(Problem::new(
                log.name,
                Severity::Note,
                "skipped_file",
                message,
            ));
            continue;
        }
        let objection = |run: &[Log]| {
            run.iter()
                .find_map(|other| Some((difference(&other.node, &log.node)?, other.name.clone())))
        };
        if let Some(run) = runs.iter_mut().rev().find(|run| objection(run).is_none()) {
            run.push(log);
            continue;
        }
        if let Some((reason, other)) = runs.last().and_then(|run| objection(run)) {
            log.problems.add(Severity::Note, "different_runs", 1, None, || {
                format!("is of a different run than {other}: {reason}; each run is shown at its own time")
            });
        }
        runs.push(vec![log]);
    }
    for run in &mut runs {
        run.sort_by_key(|log| log.node.id);
        report_missing(run);
    }
    runs
}

fn report_missing(run: &mut [Log]) {
    let count = run.iter().filter_map(|log| log.node.count).max().unwrap_or(0);
    let missing: Vec<u64> =
        (0..count).filter(|id| run.binary_search_by_key(id, |log| log.node.id).is_err()).collect();
    run[0].problems.add(Severity::Loss, "missing_node", missing.len() as u64, None, || {
        let listed: Vec<String> = missing.iter().take(10).map(u64::to_string).collect();
        let more = if missing.len() > listed.len() { " and more" } else { "" };
        format!("the run had {count} nodes, and the log of node {}{more} is missing; open the logs of all nodes together", listed.join(", "))
    });
}

//! Describes how processes exited.

use tracewell_model::{FailedCall, ProcessExit};

use crate::terminal;

const MAX_PROCESSES: usize = 10;
const MAX_THREADS: usize = 12;
const MAX_FRAMES: usize = 16;
/// Of failed calls, and of unfinished work.
const MAX_LISTED: usize = 8;

/// What `record`, `ray record` and `explain` print: the exits that went wrong, or cost device work.
pub fn report<'a>(exits: impl IntoIterator<Item = &'a ProcessExit>) -> Vec<String> {
    list(exits.into_iter().filter(|exit| exit.is_abnormal() || exit.has_lost_work()))
}

/// A line for each exit, the worst first, with indented lines for its devices and threads.
pub fn list<'a>(exits: impl IntoIterator<Item = &'a ProcessExit>) -> Vec<String> {
    let mut exits: Vec<_> = exits.into_iter().collect();
    // A launcher ends its other workers with SIGTERM once one has crashed.
    exits.sort_by_key(|exit| {
        (!exit.is_crash(), !exit.is_abnormal(), exit.signal == Some(15), exit.signal.is_none())
    });
    let mut lines = Vec::new();
    for exit in exits.iter().take(MAX_PROCESSES) {
        let remark = if exit.expected { ", as helpers do in a healthy run" } else { "" };
        lines.push(exit.summary() + remark);
        if let Some(exception) =
            exit.exception.as_ref().filter(|exception| !exception.stack.is_empty())
        {
            lines.push(format!("  {} was raised in", exception.class));
            stack(&mut lines, &exception.stack);
        }
        if let Some(fault) = &exit.fault {
            lines.push(format!("  {}, in", fault.summary()));
            stack(&mut lines, &fault.stack);
        }
        if exit.exit_code != Some(0) && !exit.expected {
            threads(&mut lines, exit);
        }
        unfinished(&mut lines, exit);
        failed(&mut lines, exit);
    }
    let rest = "processes; `tracewell info --json` lists all";
    more(&mut lines, " ", exits.len(), MAX_PROCESSES, rest);
    lines
}

fn more(lines: &mut Vec<String>, indent: &str, count: usize, most: usize, what: &str) {
    lines.extend((count > most).then(|| format!("{indent}and {} more {what}", count - most)));
}

fn stack(lines: &mut Vec<String>, frames: &[String]) {
    lines.extend(frames.iter().take(MAX_FRAMES).map(|frame| format!("    {frame}")));
    more(lines, "    ", frames.len(), MAX_FRAMES, "frames");
}

fn threads(lines: &mut Vec<String>, exit: &ProcessExit) {
    for thread in exit.in_flight.iter().take(MAX_THREADS) {
        let kernel = thread.kernel.as_ref().map(|kernel| format!(", busy with {kernel},"));
        let noun = if thread.track.parse::<u64>().is_ok() { "thread " } else { "" };
        let who = format!("{noun}{}{}", thread.track, kernel.unwrap_or_default());
        lines.push(match thread.sampled_ns_before {
            Some(ns) => {
                format!(
                    "  {who} was last sampled {} before the end, in",
                    terminal::duration(ns as u64)
                )
            }
            None => format!("  {who} was in"),
        });
        stack(lines, &thread.stack);
    }
    more(lines, "  ", exit.in_flight.len(), MAX_THREADS, "threads");
}

/// SYCL's runtime tries what a driver may lack, and goes on without it. That does not cause a bad address.
fn failed(lines: &mut Vec<String>, exit: &ProcessExit) {
    let has_bad_address = exit.fault.as_ref().is_some_and(|fault| fault.address.is_some());
    let is_trial = |call: &FailedCall| {
        call.kernel.is_none() && call.error.starts_with("UR_RESULT_ERROR_UNSUPPORTED_")
    };
    let calls: Vec<_> =
        exit.failed.iter().filter(|call| !(has_bad_address && is_trial(call))).collect();
    let earlier = calls.len().saturating_sub(MAX_LISTED);
    lines.extend(calls[earlier..].iter().map(|call| format!("  {}", call.summary())));
    more(lines, "  ", earlier, 0, "failed calls before those");
}

/// The oldest, and the latest.
fn unfinished(lines: &mut Vec<String>, exit: &ProcessExit) {
    let Some((oldest, rest)) = exit.unfinished.split_first() else { return };
    let latest = &rest[rest.len().saturating_sub(MAX_LISTED - 1)..];
    lines.push("  launched and not seen to finish, the oldest first:".into());
    for (at, work) in [oldest].into_iter().chain(latest).enumerate() {
        let queue = work.queue.as_ref().map(|queue| format!(" on {queue}")).unwrap_or_default();
        let before = terminal::duration(work.launched_ns_before as u64);
        lines.push(format!("    {}{queue}, launched {before} before the end", work.name));
        if at == 0 {
            more(lines, "    ", exit.unfinished_count as usize, 1 + latest.len(), "before these:");
        }
    }
}

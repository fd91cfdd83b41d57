//! How processes ended, for people.

use tracewell_model::{Ending, FailedCall};

use crate::terminal;

const MOST_PROCESSES: usize = 10;
const MOST_THREADS: usize = 12;
const MOST_FRAMES: usize = 16;
/// Of failed calls, and of unfinished work.
const MOST_LISTED: usize = 8;

/// What `record`, `ray record` and `explain` print: the endings that went wrong, or cost device work.
pub fn report<'a>(endings: impl IntoIterator<Item = &'a Ending>) -> Vec<String> {
    list(endings.into_iter().filter(|ending| ending.is_abnormal() || ending.has_lost_work()))
}

/// A line for each ending, the worst first, with indented lines for its devices and threads.
pub fn list<'a>(endings: impl IntoIterator<Item = &'a Ending>) -> Vec<String> {
    let mut endings: Vec<_> = endings.into_iter().collect();
    // A launcher ends its other workers with SIGTERM once one has crashed.
    endings.sort_by_key(|it| {
        (!it.is_crash(), !it.is_abnormal(), it.signal == Some(15), it.signal.is_none())
    });
    let mut lines = Vec::new();
    for ending in endings.iter().take(MOST_PROCESSES) {
        let remark = if ending.routine { ", as helpers do in a healthy run" } else { "" };
        lines.push(ending.summary() + remark);
        if let Some(exception) = ending.exception.as_ref().filter(|it| !it.stack.is_empty()) {
            lines.push(format!("  {} was raised in", exception.class));
            stack(&mut lines, &exception.stack);
        }
        if let Some(fault) = &ending.fault {
            lines.push(format!("  {}, in", fault.summary()));
            stack(&mut lines, &fault.stack);
        }
        if ending.exit_code != Some(0) && !ending.routine {
            threads(&mut lines, ending);
        }
        unfinished(&mut lines, ending);
        failed(&mut lines, ending);
    }
    let rest = "processes; `tracewell info --json` lists all";
    more(&mut lines, " ", endings.len(), MOST_PROCESSES, rest);
    lines
}

fn more(lines: &mut Vec<String>, indent: &str, count: usize, most: usize, what: &str) {
    lines.extend((count > most).then(|| format!("{indent}and {} more {what}", count - most)));
}

fn stack(lines: &mut Vec<String>, frames: &[String]) {
    lines.extend(frames.iter().take(MOST_FRAMES).map(|frame| format!("    {frame}")));
    more(lines, "    ", frames.len(), MOST_FRAMES, "frames");
}

fn threads(lines: &mut Vec<String>, ending: &Ending) {
    for thread in ending.in_flight.iter().take(MOST_THREADS) {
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
    more(lines, "  ", ending.in_flight.len(), MOST_THREADS, "threads");
}

/// SYCL's runtime tries what a driver may lack, and goes on without it. That does not cause a bad address.
fn failed(lines: &mut Vec<String>, ending: &Ending) {
    let has_bad_address = ending.fault.as_ref().is_some_and(|fault| fault.address.is_some());
    let is_trial = |call: &FailedCall| {
        call.kernel.is_none() && call.error.starts_with("UR_RESULT_ERROR_UNSUPPORTED_")
    };
    let calls: Vec<_> =
        ending.failed.iter().filter(|it| !(has_bad_address && is_trial(it))).collect();
    let earlier = calls.len().saturating_sub(MOST_LISTED);
    lines.extend(calls[earlier..].iter().map(|call| format!("  {}", call.summary())));
    more(lines, "  ", earlier, 0, "failed calls before those");
}

/// The oldest, and the latest.
fn unfinished(lines: &mut Vec<String>, ending: &Ending) {
    let Some((oldest, rest)) = ending.unfinished.split_first() else { return };
    let latest = &rest[rest.len().saturating_sub(MOST_LISTED - 1)..];
    lines.push("  launched and not seen to finish, the oldest first:".into());
    for (at, work) in [oldest].into_iter().chain(latest).enumerate() {
        let queue = work.queue.as_ref().map(|queue| format!(" on {queue}")).unwrap_or_default();
        let before = terminal::duration(work.launched_ns_before as u64);
        lines.push(format!("    {}{queue}, launched {before} before the end", work.name));
        if at == 0 {
            more(
                lines,
                "    ",
                ending.unfinished_count as usize,
                1 + latest.len(),
                "before these:",
            );
        }
    }
}

//! How processes ended, for people.

use tracewell_model::Ending;

use crate::terminal;

const MOST_PROCESSES: usize = 10;
const MOST_THREADS: usize = 12;
const MOST_FRAMES: usize = 16;

/// A line for each wanted ending, the abnormal first, with indented lines for its threads.
pub fn report(endings: &[&Ending], is_wanted: fn(&Ending) -> bool) -> Vec<String> {
    let mut endings: Vec<_> = endings.iter().filter(|ending| is_wanted(ending)).collect();
    // A launcher ends its other workers with SIGTERM once one has crashed.
    endings.sort_by_key(|it| (it.signal.is_none(), it.signal == Some(15), !it.is_abnormal()));
    let mut lines = Vec::new();
    let more = |lines: &mut Vec<String>, indent: &str, count: usize, most: usize, what: &str| {
        lines.extend((count > most).then(|| format!("{indent}and {} more {what}", count - most)));
    };
    for ending in endings.iter().take(MOST_PROCESSES) {
        lines.push(ending.summary());
        let threads = if ending.exit_code != Some(0) { &ending.in_flight[..] } else { &[] };
        for thread in threads.iter().take(MOST_THREADS) {
            lines.push(match thread.sampled_ns_before {
                Some(ns) => format!(
                    "  {} was last seen {} earlier, in",
                    thread.track,
                    terminal::duration(ns as u64)
                ),
                None => format!("  {} was in", thread.track),
            });
            lines.extend(thread.stack.iter().take(MOST_FRAMES).map(|frame| format!("    {frame}")));
            more(&mut lines, "    ", thread.stack.len(), MOST_FRAMES, "frames");
        }
        more(&mut lines, "  ", threads.len(), MOST_THREADS, "threads");
    }
    more(
        &mut lines,
        " ",
        endings.len(),
        MOST_PROCESSES,
        "processes; `tracewell info --json` lists all",
    );
    lines
}

//! Runs that crashed or hung. Either costs the whole run, so its saving is 1.

use tracewell_model::{Ending, InFlight};

use super::summary::{Framework, Summary};
use super::{Cause, Finding, advice};
use crate::roles;
use crate::text::{quoted, span};

/// What people and launchers end a program with: SIGHUP, SIGINT, SIGKILL and SIGTERM.
const SENT: [i32; 4] = [1, 2, 9, 15];
/// A shorter wait of a single process is no hang.
const LEAST_NS: i64 = 1_000_000_000;
const MOST_RANKS: usize = 8;

/// The abnormal endings, the likeliest cause of the others first.
pub(super) fn all(summaries: &[Summary]) -> Vec<Ending> {
    let mut endings: Vec<Ending> = summaries.iter().flat_map(|it| &it.endings).cloned().collect();
    // A wrapper passes on how its child ended: `timeout` as 124, and a shell as 128 and the signal.
    let is_echo = |it: &Ending| it.exit_code.is_some_and(|code| code == 124 || code > 128);
    let key = |it: &Ending| {
        (
            !it.is_crash(),
            is_echo(it),
            matches!(it.signal, Some(1 | 2 | 15)),
            it.signal.is_none(),
            it.fault.is_none(),
            it.rank,
            it.pid.clone(),
        )
    };
    endings.sort_by_key(key);
    endings
}

/// The crash and the hang, with the one that caused the other first.
pub(super) fn findings(
    summaries: &[Summary],
    ranks: &[&Summary],
    endings: &[Ending],
) -> Vec<Finding> {
    // Work that a fault has cut short was not stuck.
    let has_fault = endings.iter().any(|ending| ending.fault.is_some());
    let hang =
        among_ranks(ranks).or_else(|| summaries.iter().filter(|_| !has_fault).find_map(alone));
    let crash = endings.first().filter(|ending| ending.is_crash()).map(|ending| {
        let summary = summaries.iter().find(|it| it.rank == ending.rank);
        let (thread, place) = (ending.in_flight.first(), place_of_death(ending));
        let evidence = summary.and_then(|it| it.last.slice).into_iter().collect();
        let advice = advice::on_ending(ending).into();
        let launching = thread.and_then(|it| it.kernel.as_ref());
        let work = launching.or(ending.unfinished.first().map(|work| &work.name));
        let work = work.map(|name| format!(", with {} unfinished", quoted(name)));
        let title = ending.summary() + &place.unwrap_or_default() + &work.unwrap_or_default();
        Finding { cause: Cause::Crash, title, advice, saving: 1.0, rank: ending.rank, evidence }
    });
    let was_stopped = endings.iter().all(|it| it.signal.is_none_or(|it| SENT.contains(&it)))
        && endings.iter().any(|it| it.signal.is_some());
    let both = if was_stopped { [hang, crash] } else { [crash, hang] };
    both.into_iter().flatten().collect()
}

/// The end of a sentence. Only a traceback, an open call or a stack that was read at the fault is the place itself.
fn place_of_death(ending: &Ending) -> Option<String> {
    if let Some(exception) = ending.exception.as_ref().filter(|_| ending.fault.is_none()) {
        return Some(within(exception.stack.first()?, &exception.stack));
    }
    let has_faulted = |thread: &&InFlight| {
        // A call into a runtime has no source line. A device on the CPU faults on another thread.
        let awaits_device = thread.kernel.is_some()
            || ending.unfinished_count > 0 && thread.stack.first() == Some(&thread.name);
        awaits_device || ending.fault.as_ref().is_none_or(|fault| fault.track == thread.track)
    };
    let Some(thread) = ending.in_flight.first().filter(has_faulted) else {
        let fault = ending.fault.as_ref()?;
        return Some(format!(", in {} on thread {}", quoted(fault.stack.first()?), fault.track));
    };
    let frame = thread.stack.iter().find(|frame| frame.starts_with(&thread.name));
    let place = within(frame.unwrap_or(&thread.name), &thread.stack);
    Some(match thread.sampled_ns_before {
        Some(age) => format!("; its last sample, {} before the end, was{}", span(age), &place[1..]),
        None => place,
    })
}

/// Names a frame and, if that is a library's, the innermost one of the program's own.
fn within(frame: &str, stack: &[String]) -> String {
    let is_own =
        |frame: &&String| frame.rsplit_once(" (").is_some_and(|it| !roles::is_library(it.1));
    match stack.iter().find(is_own).filter(|own| *own != frame) {
        Some(own) => format!(", in {}, called from {}", quoted(frame), quoted(own)),
        None => format!(", in {}", quoted(frame)),
    }
}

fn hang(title: String, rank: Option<i32>, evidence: Vec<u32>, is_collective: bool) -> Finding {
    let advice = advice::on(Cause::Hang, Framework::Other, !is_collective).into();
    Finding { cause: Cause::Hang, title, advice, saving: 1.0, rank, evidence }
}

fn listed(ranks: &[&Summary]) -> String {
    let numbers = ranks.iter().filter_map(|it| it.rank).take(MOST_RANKS);
    let mut list = numbers.map(|it| it.to_string()).collect::<Vec<_>>().join(", ");
    if ranks.len() > MOST_RANKS {
        list += &format!(" and {} more", ranks.len() - MOST_RANKS);
    }
    format!("{} {list}", if ranks.len() == 1 { "rank" } else { "ranks" })
}

fn among_ranks(ranks: &[&Summary]) -> Option<Finding> {
    let collective = |it: &Summary| it.last.stuck.clone().filter(|it| it.is_collective);
    // Where all seem to be in a collective, the times of a rank's last ones may never have arrived.
    let most = ranks.iter().map(|it| it.last.entered).max()?;
    let all_wait = ranks.iter().all(|it| collective(it).is_some() && alone(it).is_some());
    let is_inside =
        |it: &&Summary| collective(it).is_some() && (!all_wait || it.last.entered == most);
    let (inside, outside): (Vec<&Summary>, Vec<_>) = ranks.iter().copied().partition(is_inside);
    let name = collective(inside.first()?)?.name;
    let mut evidence: Vec<u32> =
        inside.iter().take(MOST_RANKS).filter_map(|it| collective(it)?.slice).collect();
    if let Some(absent) = outside.first() {
        evidence.splice(0..0, absent.last.slice);
        let place = absent
            .last
            .place
            .as_ref()
            .map(|it| format!("; rank {} was last in {it}", absent.rank.unwrap_or(0)));
        let title = format!(
            "R{} never entered {name}, which {} never left{}",
            &listed(&outside)[1..],
            listed(&inside),
            place.unwrap_or_default()
        );
        return Some(hang(title, absent.rank, evidence, true));
    }
    let names: Vec<String> = inside.iter().filter_map(|it| Some(collective(it)?.name)).collect();
    let alike = |at: &usize| names.iter().filter(|it| **it == names[*at]).count();
    let (odd, usual) = ((0..names.len()).min_by_key(alike)?, (0..names.len()).max_by_key(alike)?);
    let [rank, other] = [inside[odd].rank?, inside[usual].rank?];
    let title =
        format!("Rank {rank} waits in {}, but rank {other} in {}", names[odd], names[usual]);
    (all_wait && names[odd] != names[usual]).then(|| hang(title, Some(rank), evidence, true))
}

fn alone(summary: &Summary) -> Option<Finding> {
    let stuck = summary.last.stuck.as_ref()?;
    let usual = summary.steps.median_ns.filter(|_| summary.steps.count > 2).unwrap_or(0);
    let place = summary.last.place.as_ref().map(|it| format!(", in {it}")).unwrap_or_default();
    let title = format!(
        "{} did not finish in {}; the host was waiting for it{place}",
        stuck.name,
        span(stuck.ns)
    );
    let evidence = stuck.slice.into_iter().chain(summary.last.slice).collect();
    (stuck.ns >= LEAST_NS.max(5 * usual))
        .then(|| hang(title, summary.rank, evidence, stuck.is_collective))
}

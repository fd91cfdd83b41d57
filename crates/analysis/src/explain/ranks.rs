//! Tells the rank that is late from those that wait for it.
//!
//! All ranks leave a collective together, so the one that spends least time in it came last. That
//! needs no common clock.

use std::ops::Range;

use tracewell_model::merged;

use super::summary::{Activity, Summary};
use super::{Cause, Finding, advice};
use crate::collectives;
use crate::figures::{median, share};
use crate::reading::{length, overlap};
use crate::text::span;

const MOST_EVIDENCE: usize = 8;

/// How often one rank came last.
#[derive(Clone, Default)]
struct Lateness<'a> {
    /// On its own clock: from when most others had entered until it did.
    times: Vec<Range<i64>>,
    /// The others' waits: how long, in what, and the slice.
    waits: Vec<(i64, &'a str, u32)>,
}

/// The index of the rank that holds up the others most, and the finding.
pub(super) fn late(ranks: &[&Summary]) -> Option<(usize, Finding)> {
    let series: Vec<_> = ranks.iter().map(|it| it.collectives.as_slice()).collect();
    let mut all = vec![Lateness::default(); ranks.len()];
    for (name, parts) in collectives::matched(&series) {
        let &(last, own) = parts.iter().min_by_key(|it| length(&it.1.times))?;
        let others = || parts.iter().filter(|it| it.0 != last).map(|it| it.1);
        let by = median(others().map(|it| length(&it.times))) - length(&own.times);
        if overlap(&own.times, &ranks[last].window) > 0 {
            all[last].times.push(own.times.start - by..own.times.start);
            all[last].waits.extend(others().next().map(|it| (by, name, it.id)));
        }
    }
    let totals = all.iter().map(|it| merged(it.times.clone()).iter().map(length).sum::<i64>());
    let (ns, at) = totals.zip(0..).max_by_key(|&(ns, at)| (ns, std::cmp::Reverse(at)))?;
    let (late, mut waits) = (ranks[at], std::mem::take(&mut all[at].waits));
    let others: Vec<&Summary> = ranks.iter().copied().filter(|it| it.rank != late.rank).collect();
    waits.sort_by_key(|it| -it.0);
    let name = crate::text::quoted(waits.first()?.1);

    // A wait that the others hide behind their own work costs nothing.
    let exposed = |it: &&Summary| (1e6 * it.saving(Cause::Communication).max(it.exposed)) as i64;
    let saving =
        share(ns, length(&late.window)).min(median(others.iter().map(exposed)) as f64 / 1e6);
    let by = ns / late.measured.max(1) as i64;
    let each = if late.steps.count > 0 { " a step" } else { "" };
    let mut title = format!(
        "Rank {} is late by {}{each}, and the others wait for it in {name}",
        late.rank?,
        span(by)
    );
    let mut evidence = Vec::new();
    if let Some((activity, usual)) = excess(late, &others, by) {
        title += &format!(
            ": it spends {} in {}, where they spend {}",
            span(activity.ns),
            activity.name,
            span(usual)
        );
        evidence.extend(activity.slice);
    }
    evidence.extend(waits.iter().take(MOST_EVIDENCE).map(|it| it.2));
    let advice = advice::on(Cause::LateRank, late.framework, true).into();
    Some((at, Finding { cause: Cause::LateRank, title, advice, saving, rank: late.rank, evidence }))
}

/// What a rank does for longer than the others, and how long they do it.
fn excess<'a>(late: &'a Summary, others: &[&Summary], late_by: i64) -> Option<(&'a Activity, i64)> {
    let usual = |activity: &Activity| {
        let of = |it: &&Summary| {
            it.activities.iter().find(|it| it.name == activity.name).map_or(0, |it| it.ns)
        };
        median(others.iter().map(of))
    };
    let all: Vec<_> = late.activities.iter().map(|it| (it, usual(it))).collect();
    let most = all.iter().map(|(it, usual)| it.ns - usual).max().filter(|&it| it > late_by / 4)?;
    let close = all.into_iter().filter(|(it, usual)| it.ns - usual >= most - most / 5);
    close.max_by_key(|(it, _)| it.telling)
}

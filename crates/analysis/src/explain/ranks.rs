//! Tells the rank that is late from those that wait for it.
//!
//! All ranks leave a collective together, so the one that spends least time in it came last. That
//! needs no common clock.

use std::ops::Range;

use super::summary::{Activity, PerStep, Summary};
use super::{Cause, Finding, advice};
use crate::collectives;
use crate::diff::stable;
use crate::figures::{median, share};
use crate::reading::{covered, length, overlap};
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
    let totals = (all.iter().zip(ranks))
        .map(|(lateness, rank)| covered(lateness.times.iter().cloned(), &rank.window));
    let (ns, at) = totals.zip(0..).max_by_key(|&(ns, at)| (ns, std::cmp::Reverse(at)))?;
    let (late, mut waits) = (ranks[at], std::mem::take(&mut all[at].waits));
    let others: Vec<&Summary> = ranks.iter().copied().filter(|it| it.rank != late.rank).collect();
    waits.sort_by_key(|it| -it.0);
    let name = crate::text::quoted(waits.first()?.1);

    // A wait that the others hide behind their own work costs nothing.
    let exposed = |it: &&Summary| (1e6 * it.saving(Cause::Communication).max(it.exposed)) as i64;
    let saving =
        share(ns, length(&late.window)).min(median(others.iter().map(exposed)) as f64 / 1e6);
    let per_step = PerStep { measured: late.measured, median_ns: late.steps.median_ns };
    let excess = excess(late, &others, ns);
    let (divisor, each) = per_step.unit(excess.map_or(ns, |(activity, _)| ns.max(activity.ns)));
    let mut title = format!(
        "Rank {} is late by {}{each}, and the others wait for it in {name}",
        late.rank?,
        span(ns / divisor)
    );
    let mut evidence = Vec::new();
    if let Some((activity, usual)) = excess {
        title += &format!(
            ": it spends {} in {}, where they spend {}",
            span(activity.ns / divisor),
            activity.name,
            span(usual / divisor)
        );
        evidence.extend(activity.slice);
    }
    evidence.extend(waits.iter().take(MOST_EVIDENCE).map(|it| it.2));
    let advice = advice::on(Cause::LateRank, late.framework, true).into();
    Some((at, Finding { cause: Cause::LateRank, title, advice, saving, rank: late.rank, evidence }))
}

/// What a rank does for longer than the others, and how long they do it in as many steps.
fn excess<'a>(late: &'a Summary, others: &[&Summary], late_by: i64) -> Option<(&'a Activity, i64)> {
    let usual = |activity: &Activity| {
        let of = |other: &&Summary| {
            let same =
                other.activities.iter().find(|own| own.name == activity.name).or_else(|| {
                    // A name may hold an address, which differs from rank to rank.
                    let name = activity.name.contains("0x").then(|| stable(&activity.name))?;
                    other.activities.iter().find(|own| stable(&own.name) == name)
                });
            let per_step = same.map_or(0, |own| own.ns / other.measured.max(1) as i64);
            per_step.saturating_mul(late.measured as i64)
        };
        median(others.iter().map(of))
    };
    let all: Vec<_> = late.activities.iter().map(|it| (it, usual(it))).collect();
    let most = all.iter().map(|(it, usual)| it.ns - usual).max().filter(|&it| it > late_by / 4)?;
    let close = all.into_iter().filter(|(it, usual)| it.ns - usual >= most - most / 5);
    close.max_by_key(|(it, _)| it.telling)
}

//! From the summaries of a job to one explanation.

use std::collections::BTreeSet;

use super::summary::{Framework, Observation, Summary};
use super::{Cause, Explanation, Finding, advice, endings, ranks};
use crate::coverage::Coverage;
use crate::figures::share;
use crate::reading::length;
use crate::text::percent;

/// A smaller saving is not listed.
const WORTH_LISTING: f64 = 0.05;
/// A smaller one is nothing large. A profiler alone can slow launches down by as much.
const LARGE: f64 = 0.15;
/// Some rank always comes last: it is late only if it costs this much.
const LATE: f64 = 0.10;

impl Summary {
    fn observation(&self, cause: Cause) -> Option<&Observation> {
        self.observations.iter().find(|it| it.cause == cause)
    }

    pub(super) fn saving(&self, cause: Cause) -> f64 {
        self.observation(cause).map_or(0.0, |it| it.saving)
    }

    /// The share of the time in which a device waits for first compilations, if they take most of it.
    fn start_up(&self) -> Option<f64> {
        let is_once = self.steps.count == 0 && self.observation(Cause::Recompilation).is_none();
        let whole = self.critical_path.iter().map(|it| it.ns).fold(0, i64::saturating_add);
        let compiling = self.critical_path.iter().find(|it| it.cause == Cause::Recompilation)?;
        Some(share(compiling.ns, whole))
            .filter(|&it| it > 0.5 && is_once && self.hot_paths.is_empty())
    }
}

/// Combines summaries, whichever machines made them.
pub fn combine(summaries: &[Summary], coverage: Coverage) -> Explanation {
    let mut ranks: Vec<&Summary> = summaries.iter().filter(|it| it.rank.is_some()).collect();
    // Of a rank's processes, the one that communicates speaks for it.
    ranks.sort_by_key(|it| (it.rank, it.collectives.is_empty(), it.devices.is_empty()));
    let is_repeated =
        ranks.windows(2).any(|it| it[0].rank == it[1].rank && !it[1].collectives.is_empty());
    ranks.dedup_by_key(|it| it.rank);
    if is_repeated || ranks.len() < 2 {
        ranks.clear();
    }
    let late = ranks::late(&ranks).filter(|it| it.1.saving >= LATE);
    let weight = |it: &&Summary| {
        let has = (!it.observations.is_empty(), !it.devices.is_empty(), it.steps.median_ns);
        (has, length(&it.window))
    };
    let lead = late.as_ref().map(|it| ranks[it.0]).or(summaries.iter().rev().max_by_key(weight));
    let nothing = Summary::default();
    let lead = lead.unwrap_or(&nothing);

    let endings = endings::all(summaries);
    let mut findings = endings::findings(summaries, &ranks, &endings);
    findings.iter_mut().for_each(|finding| spare_cut_rank(finding, &ranks));
    findings.extend(late.map(|it| it.1));
    let in_step = ranks.iter().copied().filter(|it| !it.collectives.is_empty()).collect::<Vec<_>>();
    let causes: BTreeSet<Cause> =
        summaries.iter().flat_map(|it| &it.observations).map(|it| it.cause).collect();
    findings
        .extend(causes.into_iter().filter_map(|cause| finding(cause, lead, &in_step, summaries)));
    findings.sort_by(|a, b| b.saving.total_cmp(&a.saving));

    // What is left beside one overwhelming cause is not worth describing.
    if findings.iter().any(|it| it.saving >= 0.5 && !matches!(it.cause, Cause::Crash | Cause::Hang))
    {
        findings.retain(|it| it.saving > 0.0);
    }
    // Before its first step, a run that faults has shown little but its start and its death.
    if lead.steps.count == 0 && endings.iter().any(|it| it.fault.is_some()) {
        findings.retain(|it| matches!(it.cause, Cause::Crash | Cause::Hang));
    }

    let mut devices: Vec<_> = summaries.iter().flat_map(|it| &it.devices).cloned().collect();
    devices.sort_by_key(|it| (it.rank.is_none(), it.rank));
    Explanation {
        verdict: verdict(&findings, lead, coverage.complete),
        coverage,
        steps: lead.steps.clone(),
        devices,
        critical_path: lead.critical_path.clone(),
        hot_paths: lead.hot_paths.clone(),
        notes: notes(&findings, lead, is_repeated),
        findings,
        endings,
    }
}

/// A rank whose file alone was cut short may have entered a collective after that.
fn spare_cut_rank(finding: &mut Finding, ranks: &[&Summary]) {
    let is_blamed =
        |summary: &&&Summary| summary.rank == finding.rank && summary.last.stuck.is_none();
    let Some(blamed) = ranks.iter().find(is_blamed).filter(|summary| summary.has_gap) else {
        return;
    };
    let stuck = ranks.iter().filter(|other| !other.has_gap).find_map(|other| {
        Some((other.rank?, other.last.stuck.as_ref().filter(|stuck| stuck.is_collective)?))
    });
    if let (Cause::Hang, Some(cut), Some((rank, stuck))) = (finding.cause, blamed.rank, stuck) {
        finding.title = format!(
            "Rank {rank} never left {}; the file of rank {cut} is incomplete, and cannot tell whether that rank entered it",
            stuck.name
        );
        (finding.rank, finding.evidence) = (None, stuck.slice.into_iter().collect());
    }
}

/// `in_step` are the ranks that wait for one another.
fn finding(cause: Cause, lead: &Summary, in_step: &[&Summary], all: &[Summary]) -> Option<Finding> {
    let by_saving = |a: &&Summary, b: &&Summary| a.saving(cause).total_cmp(&b.saving(cause));
    let mut sorted = in_step.to_vec();
    sorted.sort_by(by_saving);
    // What only some ranks suffer from makes them late; what they wait for is not communication.
    let summary = match cause {
        Cause::HostCompute | Cause::DeviceCompute => lead,
        _ if sorted.len() < 2 => all.iter().rev().max_by(by_saving)?,
        Cause::Communication => sorted[0],
        _ => sorted[(sorted.len() - 1) / 2],
    };
    let Observation { title, saving, evidence, .. } = summary.observation(cause)?.clone();
    let least = match cause {
        Cause::HostCompute | Cause::DeviceCompute => 0.0,
        _ if summary.framework == Framework::Legion && saving == 0.0 => 0.0,
        Cause::LaunchBound if summary.framework != Framework::Legion => LARGE,
        _ => WORTH_LISTING,
    };
    let on_device = !summary.devices.is_empty() && summary.hot_paths.is_empty();
    let (title, advice) = match summary.start_up().filter(|_| cause == Cause::HostCompute) {
        Some(part) => (
            format!("Compiling code for its first call takes {} of the time", percent(part)),
            advice::on_start_up(summary.framework).into(),
        ),
        None => (title, advice::on(cause, summary.framework, on_device).into()),
    };
    let rank = summary.rank.filter(|_| summary.framework != Framework::Legion);
    (saving >= least).then_some(Finding { cause, title, advice, saving, rank, evidence })
}

fn verdict(findings: &[Finding], lead: &Summary, is_complete: bool) -> String {
    let whole = if lead.steps.count > 0 { "each step" } else { "the run" };
    match findings.first() {
        Some(Finding { cause: Cause::Crash, .. }) => "The run did not end well.".into(),
        Some(Finding { cause: Cause::Hang, .. }) => "The run hung.".into(),
        Some(top) if top.saving >= LARGE => {
            let opening =
                if is_complete { "The" } else { "The trace is incomplete. In what is left, the" };
            format!(
                "{opening} largest cure ({}) would save about {} of {whole}.",
                top.cause.label(),
                percent(top.saving)
            )
        }
        _ if !is_complete => {
            "The trace is incomplete, so it cannot tell whether there is much to fix.".into()
        }
        Some(top)
            if top.saving == 0.0
                && !matches!(top.cause, Cause::HostCompute | Cause::DeviceCompute) =>
        {
            "The log has no critical path, so what a cure would save is unknown.".into()
        }
        _ if let Some(cover) = lead.thin_cover => {
            format!("The samples cover only {} of the time.", percent(cover))
        }
        _ if lead.start_up().is_some() => "Most of it is start-up.".into(),
        _ if findings.iter().any(|it| it.cause == Cause::HostCompute) => {
            "Nothing large to fix, other than the program's own work on the host.".into()
        }
        _ => "Nothing large to fix.".into(),
    }
}

fn notes(findings: &[Finding], lead: &Summary, is_repeated: bool) -> Vec<String> {
    let has =
        |cause| findings.iter().any(|it| it.cause == cause) && lead.framework != Framework::Legion;
    let priced = findings.iter().filter(|it| it.saving > 0.0 && it.saving < 1.0).count();
    let notes = [
        (
            has(Cause::LaunchBound) && !lead.traces_calls,
            "The profiler slows the host down, so launches cost less without it.",
        ),
        (
            has(Cause::LaunchBound) && lead.traces_calls,
            "Each Python call was recorded, which can double the host's time: trace without that before acting on launches.",
        ),
        (
            lead.thin_cover.is_some(),
            "Threads that wait, as for I/O or for threads that run no Python, are sampled only with --idle (in Python, idle=True).",
        ),
        (priced > 1, "Savings are for one cure at a time, and do not add up."),
        (
            is_repeated,
            "A rank comes twice, so the files are of different runs, and ranks were not compared.",
        ),
    ];
    let notes = notes.into_iter().filter(|it| it.0).map(|it| it.1.into());
    notes.chain(lead.notes.iter().cloned()).collect()
}

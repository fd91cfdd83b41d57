//! Whether a change made a program faster or slower, and where.

mod flame;
mod losses;
mod names;
mod run;
mod spread;

use std::collections::BTreeSet;

use serde::Serialize;
use tracewell_model::{Trace, Unit};

pub use self::flame::Node;
pub(crate) use self::names::stable;
use self::run::{Key, Run};
use self::spread::Spread;
use crate::coverage::Coverage;
use crate::text;

/// Two runs, step for step.
#[derive(Debug, Serialize)]
pub struct Diff {
    /// The first run.
    pub before: Side,
    /// The second.
    pub after: Side,
    /// By how much a step grew, as a share of the first run's. Missing if that took no time, or
    /// the comparison is not conclusive.
    pub change: Option<f64>,
    /// Whether that is more than noise.
    pub significant: bool,
    /// False if a run has lost so much that it may have been the slower one after all.
    pub conclusive: bool,
    /// The least change that is significant.
    pub noise_ns: i64,
    /// How many names are in neither `changes` nor the graph, since lost events would explain their change.
    pub left_out: usize,
    /// What all figures are in. Only profiles that hold no times have another than nanoseconds.
    pub unit: Unit,
    /// Largest first.
    pub changes: Vec<Change>,
    /// Both call trees.
    #[serde(skip)]
    pub flame: Vec<Node>,
}

/// One of the runs.
#[derive(Debug, Serialize)]
pub struct Side {
    /// The median step or, unless both runs have steps, the whole run.
    pub step_ns: i64,
    /// How many steps were measured; 0 for a whole run.
    pub steps: usize,
    /// Their standard deviation.
    pub spread_ns: i64,
    /// What was lost, and what was selected.
    #[serde(flatten)]
    pub coverage: Coverage,
}

/// The slices, or samples, of one name and kind. Figures are for one step of one rank.
#[derive(Debug, Serialize)]
pub struct Change {
    /// With `*` for each generated part.
    pub name: String,
    /// The slices' kind, or `sample`.
    pub kind: &'static str,
    /// Their own time.
    pub before_ns: i64,
    /// Likewise.
    pub after_ns: i64,
    /// How many there are.
    pub before_count: f64,
    /// Likewise.
    pub after_count: f64,
    /// Whether their time changed by more than noise, or they come in each step of only one run.
    pub significant: bool,
}

impl Change {
    /// Its counts, for people.
    pub fn counts(&self) -> String {
        let [before, after] =
            [self.before_count, self.after_count].map(|it| (10.0 * it).round() / 10.0);
        if before == after { before.to_string() } else { format!("{before} → {after}") }
    }
}

/// The two runs measure different things.
#[derive(Debug)]
pub struct Incomparable(pub [Unit; 2]);

impl Diff {
    /// A figure in this comparison's unit.
    pub fn figure(&self, amount: i64) -> String {
        match self.unit {
            Unit::Nanoseconds => text::span(amount),
            Unit::Bytes => text::bytes(amount.max(0) as u64),
            Unit::Count => amount.to_string(),
        }
    }

    /// The upshot, in a sentence.
    pub fn verdict(&self) -> String {
        let subject = if self.before.steps > 0 { "A step" } else { "The whole run" };
        let [before, after, noise] =
            [self.before.step_ns, self.after.step_ns, self.noise_ns].map(|it| self.figure(it));
        let incomplete = match [&self.before, &self.after].map(|side| side.coverage.complete) {
            [true, true] => None,
            [false, true] => Some("The first trace is incomplete"),
            [true, false] => Some("The second trace is incomplete"),
            [false, false] => Some("Both traces are incomplete"),
        };
        if let Some(incomplete) = incomplete.filter(|_| !self.conclusive) {
            let subject = subject.to_lowercase();
            return format!(
                "{incomplete}, so the comparison cannot tell what changed. In what is left, {subject} measures {before} before and {after} after."
            );
        }
        let subject = incomplete.map_or(subject.into(), |incomplete| {
            format!("{incomplete}. In what is left, {}", subject.to_lowercase())
        });
        let change = self.change.map(|it| format!(" ({:+.1}%)", 100.0 * it)).unwrap_or_default();
        let is_less = self.after.step_ns < self.before.step_ns;
        let judgement = match (self.significant, self.unit) {
            (false, _) => "no significant change",
            (true, Unit::Bytes) => {
                if is_less {
                    "less"
                } else {
                    "more"
                }
            }
            (true, _) => {
                if is_less {
                    "faster"
                } else {
                    "slower"
                }
            }
        };
        format!(
            "{subject} went from {before} to {after}{change}: {judgement}. Up to {noise} would be noise."
        )
    }

    /// What to know before trusting it, in sentences: the selection, the losses and their effect.
    pub fn notes(&self) -> Vec<String> {
        let [before, after] = [&self.before.coverage, &self.after.coverage];
        let mut notes = Vec::new();
        if before.selection == after.selection {
            notes.extend(
                before.selection.iter().map(|words| format!("Selection in both runs: {words}.")),
            );
        } else {
            for (run, coverage) in [("first", before), ("second", after)] {
                notes.extend(
                    coverage
                        .selection
                        .iter()
                        .map(|words| format!("Selection in the {run} run: {words}.")),
                );
            }
        }
        notes.extend([before, after].into_iter().flat_map(Coverage::loss_sentences));
        if let count @ 1.. = self.left_out {
            let names = if count == 1 { "1 name is".into() } else { format!("{count} names are") };
            notes.push(format!("{names} left out, where lost events would explain the change."));
        }
        notes
    }

    /// Compares two runs.
    pub fn of(before: &Trace, after: &Trace) -> Result<Self, Incomparable> {
        let both = |by_steps| {
            <[Run; 2]>::from(rayon::join(|| Run::of(before, by_steps), || Run::of(after, by_steps)))
        };
        let mut runs = both(true);
        if runs[0].has_steps != runs[1].has_steps {
            runs = both(false);
        }
        if runs[0].unit != runs[1].unit {
            return Err(Incomparable([runs[0].unit, runs[1].unit]));
        }
        let [old, new] = runs.each_ref().map(|run| Spread::robust(&run.lengths));
        let side = |run: &Run, spread: Spread| Side {
            step_ns: spread.mean as i64,
            steps: if run.has_steps { run.lengths.len() } else { 0 },
            spread_ns: spread.deviation() as i64,
            coverage: run.coverage.clone(),
        };
        let [first, second] = &runs;
        let is_large = (new.mean - old.mean).abs() > old.noise(new);
        // A run that is clearly the slower one stays so, however much of it is missing.
        let conclusive = (!losses::is_lower_bound(first, second)
            || is_large && old.mean > new.mean)
            && (!losses::is_lower_bound(second, first) || is_large && new.mean > old.mean);
        let doubtful = losses::doubtful(&runs);
        Ok(Self {
            before: side(first, old),
            after: side(second, new),
            change: (old.mean > 0.0 && conclusive).then(|| new.mean / old.mean - 1.0),
            significant: is_large && conclusive,
            conclusive,
            noise_ns: old.noise(new) as i64,
            left_out: doubtful.len(),
            unit: first.unit,
            changes: changes(&runs, &doubtful),
            flame: flame::join(
                [(before, &first.tree, first.per_step), (after, &second.tree, second.per_step)],
                &doubtful.iter().map(|(name, _)| name.as_str()).collect(),
            ),
        })
    }
}

fn changes(runs: &[Run; 2], left_out: &BTreeSet<&Key>) -> Vec<Change> {
    let keys: BTreeSet<_> = runs.iter().flat_map(|run| run.costs.keys()).collect();
    let change = |key: &Key| {
        let [old, new] = runs.each_ref().map(|run| run.costs.get(key).cloned().unwrap_or_default());
        Change {
            name: key.0.clone(),
            kind: key.1,
            before_ns: old.amount.mean.round() as i64,
            after_ns: new.amount.mean.round() as i64,
            before_count: old.count,
            after_count: new.count,
            significant: (new.amount.mean - old.amount.mean).abs() > old.amount.noise(new.amount)
                || old.count.min(new.count) == 0.0 && old.count.max(new.count) >= 1.0,
        }
    };
    let mut changes: Vec<Change> = keys.difference(left_out).copied().map(change).collect();
    changes.retain(|it| it.before_ns != it.after_ns || it.before_count != it.after_count);
    changes.sort_by_key(|it| std::cmp::Reverse(it.after_ns.abs_diff(it.before_ns)));
    changes
}

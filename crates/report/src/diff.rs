//! The report of `diff`.

use tracewell_analysis::diff::{Change, Diff};
use tracewell_analysis::text::brief;

use crate::html::{self, escape, section, table};
use crate::{charts, flame};

const MOST_CHANGES: usize = 20;

/// The comparison of two runs.
pub fn page(title: &str, diff: &Diff) -> String {
    let sides = [("Before", &diff.before), ("After", &diff.after)];
    let longest = diff.before.step_ns.max(diff.after.step_ns).max(1) as f64;
    let sides = sides.into_iter().map(|(name, side)| {
        let spread = (side.steps > 1)
            .then(|| format!("± {} over {} steps", diff.figure(side.spread_ns), side.steps));
        let bar = charts::meter("device_compute", side.step_ns as f64 / longest);
        vec![name.into(), diff.figure(side.step_ns), bar, spread.unwrap_or_default()]
    });
    let size = |it: &Change| it.after_ns.abs_diff(it.before_ns) as f64;
    let largest = diff.changes.first().map_or(1.0, size).max(1.0);
    let row = |it: &Change| {
        let class = match it.significant {
            false => "idle",
            true if it.after_ns > it.before_ns => "grew",
            true => "shrank",
        };
        let mut cells = [it.before_ns, it.after_ns].map(|it| diff.figure(it)).to_vec();
        cells.push(charts::meter(class, size(it) / largest));
        cells.extend([
            it.counts(),
            it.kind.into(),
            format!("<code>{}</code>", escape(&brief(&it.name))),
        ]);
        cells
    };
    let heads = ["Before", "After", "Change", "Count", "Kind", "Name"];
    let key =
        charts::key([("grew", "grew", 1), ("shrank", "shrank", 1), ("idle", "within noise", 1)]);
    let changes = table(&heads, diff.changes.iter().take(MOST_CHANGES).map(row));
    let body = [
        table(&["", "", "", ""], sides),
        section("Changes in own time", &if changes.is_empty() { changes } else { changes + &key }),
        section("Differential flame graph", &flame::graph(diff)),
    ];
    html::page(title, &diff.verdict(), &diff.notes(), &body.concat())
}

//! The report of `diff`.

use tracewell_analysis::diff::{Change, Diff};
use tracewell_analysis::explain::Cause;
use tracewell_analysis::text::shorten;

use crate::charts::{self, Style};
use crate::flame;
use crate::html::{self, escape, section, table};

const MAX_CHANGES: usize = 20;
const GREW: Style = Style { class: "grew", label: "grew" };
const SHRANK: Style = Style { class: "shrank", label: "shrank" };
const NOISE: Style = Style { class: "idle", label: "within noise" };

/// The whole page.
pub fn page(title: &str, diff: &Diff) -> String {
    let body = [
        run_table(diff),
        section("Changes in self time", &change_table(diff)),
        section("Differential flame graph", &flame::graph(diff)),
    ];
    html::page(title, &diff.verdict(), &diff.notes(), &body.concat())
}

fn run_table(diff: &Diff) -> String {
    let longest = diff.before.step_ns.max(diff.after.step_ns).max(1) as f64;
    let rows =
        [("Before", &diff.before), ("After", &diff.after)].into_iter().map(|(name, side)| {
            let spread = (side.steps > 1)
                .then(|| format!("± {} over {} steps", diff.figure(side.spread_ns), side.steps));
            let bar = charts::meter(Cause::DeviceCompute.name(), side.step_ns as f64 / longest);
            vec![name.into(), diff.figure(side.step_ns), bar, spread.unwrap_or_default()]
        });
    table(&["", "", "", ""], rows)
}

fn change_table(diff: &Diff) -> String {
    let size = |change: &Change| change.after_ns.abs_diff(change.before_ns) as f64;
    let Some(largest) = diff.changes.first().map(size) else { return String::new() };
    let rows = diff.changes.iter().take(MAX_CHANGES).map(|change| {
        let style = match change.significant {
            false => NOISE,
            true if change.after_ns > change.before_ns => GREW,
            true => SHRANK,
        };
        vec![
            diff.figure(change.before_ns),
            diff.figure(change.after_ns),
            charts::meter(style.class, size(change) / largest.max(1.0)),
            change.counts(),
            change.kind.into(),
            format!("<code>{}</code>", escape(&shorten(&change.name))),
        ]
    });
    let headers = ["Before", "After", "Change", "Count", "Kind", "Name"];
    table(&headers, rows) + &charts::legend(&[GREW, SHRANK, NOISE])
}

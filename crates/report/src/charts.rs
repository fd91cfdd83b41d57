//! Bars, made of plain boxes so that they fit any width.

use tracewell_analysis::explain::{Portion, Steps};
use tracewell_analysis::text::{percent, span};

/// A part of a bar: its class, what it is called, and its time.
pub type Part = (&'static str, &'static str, i64);

pub fn parts(portions: &[Portion]) -> Vec<Part> {
    portions.iter().map(|it| (it.cause.as_str(), it.cause.label(), it.ns)).collect()
}

/// Parts side by side, which fill the width.
pub fn stacked(parts: &[Part]) -> String {
    let whole: f64 = parts.iter().map(|it| it.2 as f64).sum();
    let part = |&(class, name, ns): &Part| {
        let share = ns as f64 / whole;
        let label = if share >= 0.08 { percent(share) } else { String::new() };
        format!(
            r#"<span class="{class}" style="width:{:.3}%" title="{name}: {}">{label}</span>"#,
            100.0 * share,
            span(ns)
        )
    };
    format!(
        r#"<div class="bar">{}</div>"#,
        parts.iter().filter(|it| it.2 > 0).map(part).collect::<String>()
    )
}

/// Names the colours of some parts, each once. Nothing, if there are none.
pub fn key(parts: impl IntoIterator<Item = Part>) -> String {
    let mut entries: Vec<String> = Vec::new();
    for (class, name, _) in parts.into_iter().filter(|it| it.2 > 0) {
        let entry = format!(r#"<span><i class="{class}"></i>{name}</span>"#);
        if !entries.contains(&entry) {
            entries.push(entry);
        }
    }
    if entries.is_empty() {
        String::new()
    } else {
        format!(r#"<p class="key">{}</p>"#, entries.concat())
    }
}

/// One bar that fills `share` of the width.
pub fn meter(class: &str, share: f64) -> String {
    format!(
        r#"<div class="bar meter"><span class="{class}" style="width:{:.2}%"></span></div>"#,
        100.0 * share.clamp(0.0, 1.0)
    )
}

/// A column for each step. A warm-up far longer than the rest is cut off.
pub fn steps(steps: &Steps) -> String {
    let Some(&longest) = steps.lengths_ns.iter().skip(steps.warm_up).max() else {
        return String::new();
    };
    let column = |(at, &ns): (usize, &i64)| {
        let class = if at < steps.warm_up { "idle" } else { "device_compute" };
        let height = (90.0 * ns as f64 / longest.max(1) as f64).min(100.0);
        format!(r#"<span class="{class}" style="height:{height:.1}%" title="{}"></span>"#, span(ns))
    };
    let columns: String = steps.lengths_ns.iter().enumerate().map(column).collect();
    format!(
        r#"<p>{}; the longest takes {}.</p><div class="columns">{columns}</div>"#,
        steps.summary(),
        span(longest)
    )
}

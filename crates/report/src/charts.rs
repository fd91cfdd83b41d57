//! Bar charts, made of plain boxes so that they fit any width.

use tracewell_analysis::explain::{Cause, Portion, Steps};
use tracewell_analysis::text::{duration, percent};
use tracewell_model::Nanos;

/// A narrower part of a bar has no room for its percentage.
const MIN_LABELLED_SHARE: f64 = 0.08;

/// The CSS class that gives something its colour, and its label in a legend.
#[derive(Clone, Copy, PartialEq)]
pub struct Style {
    pub class: &'static str,
    pub label: &'static str,
}

/// One part of a stacked bar.
pub struct Part {
    pub style: Style,
    pub time: Nanos,
}

pub fn parts(portions: &[Portion]) -> Vec<Part> {
    let part = |&Portion { cause, ns }| Part {
        style: Style { class: cause.name(), label: cause.label() },
        time: ns,
    };
    portions.iter().map(part).collect()
}

/// A bar that fills the width with its parts side by side.
pub fn stacked(parts: &[Part]) -> String {
    let whole: f64 = parts.iter().map(|part| part.time.as_f64()).sum();
    let boxes = parts.iter().filter(|part| part.time.is_positive()).map(|part| {
        let (Style { class, label }, share) = (part.style, part.time.as_f64() / whole);
        let text = if share >= MIN_LABELLED_SHARE { percent(share) } else { String::new() };
        let (width, time) = (100.0 * share, duration(part.time));
        format!(r#"<span class="{class}" style="width:{width:.3}%" title="{label}: {time}">{text}</span>"#)
    });
    format!(r#"<div class="bar">{}</div>"#, boxes.collect::<String>())
}

/// The legend of the parts that are visible.
pub fn legend_for(parts: impl IntoIterator<Item = Part>) -> String {
    let mut styles = Vec::new();
    for part in parts {
        if part.time.is_positive() && !styles.contains(&part.style) {
            styles.push(part.style);
        }
    }
    if styles.is_empty() { String::new() } else { legend(&styles) }
}

pub fn legend(styles: &[Style]) -> String {
    let entry =
        |Style { class, label }: &Style| format!(r#"<span><i class="{class}"></i>{label}</span>"#);
    format!(r#"<p class="key">{}</p>"#, styles.iter().map(entry).collect::<String>())
}

/// One bar that fills `share` of the width.
pub fn meter(class: &str, share: f64) -> String {
    format!(
        r#"<div class="bar meter"><span class="{class}" style="width:{:.2}%"></span></div>"#,
        100.0 * share.clamp(0.0, 1.0)
    )
}

/// A column for each step. A warm-up step that is far longer than the rest is cut off.
pub fn steps(steps: &Steps) -> String {
    let Some(&longest) = steps.durations_ns.iter().skip(steps.warm_up).max() else {
        return String::new();
    };
    let columns = steps.durations_ns.iter().enumerate().map(|(index, &time)| {
        let class = if index < steps.warm_up { "idle" } else { Cause::DeviceCompute.name() };
        let height = (90.0 * time.as_f64() / longest.as_f64().max(1.0)).min(100.0);
        format!(
            r#"<span class="{class}" style="height:{height:.1}%" title="{}"></span>"#,
            duration(time)
        )
    });
    let (summary, columns) = (steps.summary(), columns.collect::<String>());
    format!(
        r#"<p>{summary}; the longest takes {}.</p><div class="columns">{columns}</div>"#,
        duration(longest)
    )
}

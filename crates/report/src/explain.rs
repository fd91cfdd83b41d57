//! The report of `explain`.

use tracewell_analysis::explain::{Device, Evidence, Explanation, Finding, HotPath};
use tracewell_analysis::text::{percent, span};

use crate::charts::{self, Part};
use crate::html::{self, escape, prose, section, table};

/// Finds a slice by its id.
type Slices<'a> = &'a dyn Fn(u32) -> Option<Evidence>;

/// `ending` is the account of how the run ended, in lines.
pub fn page(title: &str, slices: Slices, explanation: &Explanation, ending: &[String]) -> String {
    let Explanation { verdict, steps, devices, findings, critical_path, hot_paths, notes, .. } =
        explanation;
    let ending: String = ending.iter().map(|line| escape(line) + "\n").collect();
    let path = charts::parts(critical_path);
    let hot = |it: &HotPath| {
        let callers: Vec<String> = it.describe_callers().iter().map(|name| escape(name)).collect();
        let name = format!(
            r#"<code>{}</code><br><span class="faint">{}</span>"#,
            escape(&it.name),
            callers.join(" ← ")
        );
        vec![percent(it.share), charts::meter("host_compute", it.share), name]
    };
    let body = [
        section(
            "How it ended",
            &if ending.is_empty() { ending } else { format!("<pre>{ending}</pre>") },
        ),
        section("Findings", &findings.iter().map(|it| finding(slices, it)).collect::<String>()),
        notes.iter().map(|it| format!(r#"<p class="faint">{}</p>"#, prose(it))).collect(),
        section("Steps", &charts::steps(steps)),
        section("Devices", &of_devices(devices)),
        section(
            "The critical path",
            &if path.len() < 2 {
                String::new()
            } else {
                charts::stacked(&path) + &charts::key(path)
            },
        ),
        section("Hot paths", &table(&["Share", "", "Where"], hot_paths.iter().map(hot))),
    ];
    html::page(title, verdict, &explanation.coverage.sentences(), &body.concat())
}

fn finding(slices: Slices, finding: &Finding) -> String {
    let row = |&id: &u32| {
        let Evidence { name, rank, start_ns, dur_ns, .. } = slices(id)?;
        let rank = rank.map(|it| format!(" on rank {it}")).unwrap_or_default();
        let name = format!("<code>{}</code>{rank}", escape(&name));
        Some(vec![id.to_string(), format!("{:.3}ms", start_ns as f64 / 1e6), span(dur_ns), name])
    };
    let evidence =
        match table(&["Slice", "Start", "Length", "Name"], finding.evidence.iter().filter_map(row))
        {
            rows if rows.is_empty() => rows,
            rows => format!("<details><summary>Evidence</summary>{rows}</details>"),
        };
    format!(
        r#"<article><header><b>{}</b>{}<span class="faint">{}</span></header><div><h3>{}</h3><p>{}</p>{evidence}</div></article>"#,
        finding.price(),
        charts::meter(finding.cause.as_str(), finding.saving),
        finding.cause.as_str(),
        prose(&finding.title),
        prose(&finding.advice),
    )
}

fn of_devices(devices: &[Device]) -> String {
    let parts = |it: &Device| -> [Part; 4] {
        [
            ("device_compute", "compute", it.compute_ns),
            ("communication", "exposed communication", it.communication_ns),
            ("transfer", "copies", it.copy_ns),
            ("idle", "idle", it.idle_ns),
        ]
    };
    let row = |it: &Device| {
        let overlap = it.overlap().map(percent).unwrap_or_default();
        vec![
            it.name(),
            span(it.span_ns),
            charts::stacked(&parts(it)),
            overlap,
            charts::stacked(&charts::parts(&it.idle)),
        ]
    };
    let overlap = if devices.iter().any(|it| it.overlap().is_some()) { "Overlap" } else { "" };
    let heads = ["", "Span", "What it did", overlap, "What the host did while it was idle"];
    let all =
        devices.iter().flat_map(parts).chain(devices.iter().flat_map(|it| charts::parts(&it.idle)));
    table(&heads, devices.iter().map(row)) + &charts::key(all)
}

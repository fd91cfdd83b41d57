//! The report of `explain`.

use tracewell_analysis::explain::{Device, Explanation, Finding, HotPath};
use tracewell_analysis::text::{brief, percent, span};
use tracewell_model::Trace;

use crate::charts::{self, Part};
use crate::html::{self, escape, prose, section, table};

/// `ending` is the account of how the run ended, in lines.
pub fn page(title: &str, trace: &Trace, explanation: &Explanation, ending: &[String]) -> String {
    let Explanation { verdict, steps, devices, findings, critical_path, hot_paths, notes, .. } =
        explanation;
    let ending: String = ending.iter().map(|line| escape(line) + "\n").collect();
    let path = charts::parts(critical_path);
    let hot = |it: &HotPath| {
        let callers: Vec<String> = it.callers.iter().map(|it| escape(it)).collect();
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
        section("Findings", &findings.iter().map(|it| finding(trace, it)).collect::<String>()),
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
    html::page(title, verdict, &body.concat())
}

fn finding(trace: &Trace, finding: &Finding) -> String {
    let row = |&id: &u32| {
        let at = trace
            .ids
            .as_ref()
            .map_or(Some(id as usize), |ids| ids.slices.binary_search(&id).ok())?;
        let process = trace.process_of(trace.slices.track[at]);
        let start = trace.slices.ts[at]
            .saturating_add(process.clock_offset_ns)
            .saturating_sub(trace.span?.start);
        let rank = process.rank.map(|it| format!(" on rank {it}")).unwrap_or_default();
        let name = format!("<code>{}</code>{rank}", escape(&brief(trace.name(at as u32))));
        Some(vec![
            id.to_string(),
            format!("{:.3}ms", start as f64 / 1e6),
            span(trace.slices.dur[at]),
            name,
        ])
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

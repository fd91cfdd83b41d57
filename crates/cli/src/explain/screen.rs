//! An explanation on one screen.

use std::io::{self, Write};

use console::measure_text_width;
use tracewell_analysis::explain::{Device, Explanation, HotPath};
use tracewell_analysis::text::{percent, span};
use tracewell_model::text::printable;

use crate::table::Table;
use crate::terminal;

const MOST_FINDINGS: usize = 3;
const MOST_DEVICES: usize = 8;
const MOST_EVIDENCE: usize = 3;

pub fn write(explanation: &Explanation, ending: &[String], out: &mut dyn Write) -> io::Result<()> {
    let Explanation { verdict, steps, devices, findings, hot_paths, notes, .. } = explanation;
    let width = terminal::width();
    ending.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    if !ending.is_empty() {
        writeln!(out)?;
    }
    // After a crash, that there were no steps is beside the point.
    let has_steps_line = ending.is_empty() || steps.count > 0;
    let steps = has_steps_line.then(|| format!("{}. ", steps.summary()));
    wrap(out, width, "", &(steps.unwrap_or_default() + verdict))?;
    explanation.coverage.sentences().iter().try_for_each(|text| wrap(out, width, "", text))?;
    for (finding, number) in findings.iter().take(MOST_FINDINGS).zip(1..) {
        let ids: Vec<_> = finding.evidence.iter().take(MOST_EVIDENCE).map(u32::to_string).collect();
        let noun = if ids.len() == 1 { "slice" } else { "slices" };
        let evidence = (!ids.is_empty()).then(|| format!(" ({noun} {})", ids.join(", ")));
        writeln!(
            out,
            "\n{number}. {}: {}{}",
            finding.cause.as_str(),
            finding.price(),
            evidence.unwrap_or_default()
        )?;
        wrap(out, width, "   ", &format!("{}.", finding.title))?;
        wrap(out, width, "   ", &finding.advice)?;
    }
    let rest = findings
        .iter()
        .skip(MOST_FINDINGS)
        .map(|it| format!("{} ({})", it.cause.as_str(), it.price()));
    if findings.len() > MOST_FINDINGS {
        writeln!(out)?;
        wrap(
            out,
            width,
            "",
            &format!("Also {}; --json and -o have all.", rest.collect::<Vec<_>>().join(", ")),
        )?;
    }
    if !devices.is_empty() {
        of_devices(devices).write(width, out)?;
    }
    if devices.len() > MOST_DEVICES {
        writeln!(out, "and {} more; --json and -o have all", devices.len() - MOST_DEVICES)?;
    }
    if !hot_paths.is_empty() {
        of_hot_paths(hot_paths).write(width, out)?;
    }
    if !notes.is_empty() {
        writeln!(out)?;
    }
    wrap(out, width, "", &notes.join(" "))
}

/// Breaks a text between its words.
fn wrap(out: &mut dyn Write, width: usize, indent: &str, text: &str) -> io::Result<()> {
    let mut line = String::new();
    for word in printable(text).split(' ').filter(|it| !it.is_empty()) {
        if !line.is_empty()
            && indent.len() + measure_text_width(&line) + measure_text_width(word) > width
        {
            writeln!(out, "{indent}{}", std::mem::take(&mut line).trim_end())?;
        }
        line.extend([word, " "]);
    }
    if line.is_empty() { Ok(()) } else { writeln!(out, "{indent}{}", line.trim_end()) }
}

fn of_devices(devices: &[Device]) -> Table {
    let row = |it: &Device| {
        let of = |ns: i64, whole: i64| percent(ns as f64 / whole.max(1) as f64);
        let mut figures = vec![it.name(), span(it.span_ns)];
        figures.extend(
            [it.compute_ns, it.communication_ns, it.copy_ns, it.idle_ns]
                .map(|ns| of(ns, it.span_ns)),
        );
        figures.push(it.overlap().map_or("-".into(), percent));
        let idle = it.idle.iter().take(2).filter(|part| part.ns >= it.idle_ns / 10);
        let idle = idle.map(|part| format!("{} {}", part.cause.label(), of(part.ns, it.idle_ns)));
        (figures, idle.collect::<Vec<_>>().join(", "))
    };
    Table {
        title: "Devices".into(),
        heads: &["", "span", "compute", "comm", "copy", "idle", "overlap", "the host while idle"],
        rows: devices.iter().take(MOST_DEVICES).map(row).collect(),
        more: 0,
    }
}

fn of_hot_paths(paths: &[HotPath]) -> Table {
    let row = |it: &HotPath| {
        let names = [vec![it.name.clone()], it.describe_callers()].concat();
        (vec![percent(it.share)], names.join(" < "))
    };
    // What would show as 0% is left out, unless all would.
    let least = paths.first().map_or(0.0, |it| it.share.min(0.005));
    Table {
        title: "Hot paths".into(),
        heads: &["self", "name < its callers"],
        rows: paths.iter().filter(|it| it.share >= least).map(row).collect(),
        more: 0,
    }
}

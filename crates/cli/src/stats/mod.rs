//! `tracewell stats`.

use std::io::{self, Write};

use anyhow::Result;
use tracewell_analysis::stats::Stats;
use tracewell_analysis::text::{bytes, time};
use tracewell_formats::Progress;
use tracewell_model::text::printable;
use tracewell_model::{Kind, Problem, Unit, legion};

use crate::input::{self, Input};
use crate::parts::{self, Work};
use crate::table::Table;
use crate::terminal::{self, counted, grouped};

const TOP: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub input: Input,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// List this many names of each kind, copies and functions [default: 10; with --json, all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    scale: parts::Flags,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { input, scale, .. } = arguments;
    if let Some(all) = scale.run(input, Work::Stats { is_rounded: scale.sends() })? {
        let duration_ns = all.span.map(|span| span.end.abs_diff(span.start));
        return show(arguments, all.tally.stats(duration_ns, all.coverage()), &all.problems);
    }
    let trace = input.load(&Progress::default())?;
    show(arguments, Stats::of(&trace), &trace.problems)
}

fn show(arguments: &Arguments, mut stats: Stats, problems: &[Problem]) -> Result<()> {
    input::warn_of(problems);
    if let Some(error) = stats.quantile_error {
        let within = percent(error);
        terminal::say(&format!("note: medians and p99 are within {within}; all else is exact"));
    }
    stats.keep_top(arguments.top.unwrap_or(if arguments.json { usize::MAX } else { TOP }));
    let mut out = terminal::output();
    if arguments.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&stats)?)?;
    } else {
        write(&stats, &mut out)?;
    }
    out.flush()?;
    arguments.input.check_for(problems)
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn write(stats: &Stats, out: &mut dyn Write) -> io::Result<()> {
    let slices = stats.kinds.iter().map(|kind| kind.count).sum::<u64>() + stats.mirrors;
    let samples: usize = stats.profiles.iter().map(|profile| profile.samples).sum();
    let duration =
        stats.duration_ns.map(|duration| format!(" in {}", time(duration))).unwrap_or_default();
    writeln!(
        out,
        "{} and {}{duration}",
        counted(slices, "slice"),
        counted(samples as u64, "sample")
    )?;
    stats.coverage.sentences().iter().try_for_each(|text| writeln!(out, "{}", printable(text)))?;
    if stats.mirrors > 0 {
        let mirrors = counted(stats.mirrors, "slice");
        writeln!(
            out,
            "Not counted by kind: {mirrors} that a device or the critical path repeats."
        )?;
    }
    let tables = devices(stats)
        .into_iter()
        .chain(tasks(stats))
        .chain(critical_path(stats))
        .chain(kinds(stats))
        .chain(copies(stats))
        .chain(profiles(stats));
    tables.into_iter().try_for_each(|table| table.write(terminal::width(), out))
}

fn devices(stats: &Stats) -> Option<Table> {
    let rows = stats.devices.iter().map(|it| {
        let parts = [
            it.rank.map(|rank| format!("rank {rank}")),
            it.device.map(|device| format!("device {device}")),
            it.host.map(str::to_owned),
        ];
        let times =
            [it.busy_ns, it.compute_ns, it.communication_ns, it.copy_ns, it.span_ns].map(time);
        (
            [percent(it.share)].into_iter().chain(times).collect(),
            parts.into_iter().flatten().collect::<Vec<_>>().join(", "),
        )
    });
    let title = "Devices: busy time, and its share of the trace".into();
    (!stats.devices.is_empty()).then(|| Table {
        title,
        heads: &["share", "busy", "compute", "comm", "copy", "span", "device"],
        rows: rows.collect(),
        more: 0,
    })
}

fn tasks(stats: &Stats) -> Option<Table> {
    let rows = stats.tasks.iter().map(|it| {
        let times = [
            it.total_ns,
            it.running_ns,
            it.mean_ns.round() as u64,
            it.deviation_ns.round() as u64,
            it.min_ns,
            it.max_ns,
        ]
        .map(time);
        let side = if it.category == legion::KERNEL { "on the GPU: " } else { "" };
        let variant = it
            .variant
            .as_ref()
            .filter(|&variant| variant != it.name)
            .map(|variant| format!(" [{variant}]"));
        (
            [grouped(it.count)].into_iter().chain(times).collect(),
            format!("{side}{}{}", it.name, variant.unwrap_or_default()),
        )
    });
    (!stats.tasks.is_empty()).then(|| Table {
        title: "Legion tasks: running time leaves out waits and calls".into(),
        heads: &["count", "total", "running", "mean", "std dev", "min", "max", "task [variant]"],
        rows: rows.collect(),
        more: stats.entries[0] - stats.tasks.len(),
    })
}

fn critical_path(stats: &Stats) -> Option<Table> {
    let rows = stats.critical_path.iter().map(|it| {
        (vec![percent(it.share), grouped(it.count), time(it.total_ns)], it.name.to_owned())
    });
    (!stats.critical_path.is_empty()).then(|| Table {
        title: "Critical path".into(),
        heads: &["share", "count", "total", "name"],
        rows: rows.collect(),
        more: stats.entries[1] - stats.critical_path.len(),
    })
}

fn kinds(stats: &Stats) -> impl Iterator<Item = Table> {
    stats.kinds.iter().map(|kind| {
        let rows = stats.slices.iter().filter(|name| name.kind == kind.kind).map(|it| {
            let times = [it.total_ns, it.self_ns, it.mean_ns, it.median_ns, it.p99_ns].map(time);
            (
                [percent(it.share), grouped(it.count)].into_iter().chain(times).collect(),
                it.name.to_owned(),
            )
        });
        let rows: Vec<_> = rows.collect();
        let (whole, of) = if matches!(kind.kind, Kind::Step | Kind::Annotation) {
            (kind.total_ns, "total")
        } else {
            (kind.self_ns, "self")
        };
        let title = format!(
            "{}: {}, shares of {} {of} time",
            kind.kind.as_str(),
            counted(kind.count, "slice"),
            time(whole)
        );
        Table {
            title,
            heads: &["share", "count", "total", "self", "mean", "median", "p99", "name"],
            more: kind.names - rows.len(),
            rows,
        }
    })
}

fn copies(stats: &Stats) -> Option<Table> {
    let rows = stats.copies.iter().map(|it| {
        let sizes =
            [it.bytes, it.median_bytes, it.max_bytes].map(|size| size.map_or("-".into(), bytes));
        let rate =
            it.bytes_per_second.map_or("-".into(), |rate| format!("{}/s", bytes(rate as u64)));
        (
            [grouped(it.count), time(it.total_ns)].into_iter().chain(sizes).chain([rate]).collect(),
            it.name.to_owned(),
        )
    });
    let heads = &["count", "time", "size", "median", "largest", "bandwidth", "name"];
    (!stats.copies.is_empty()).then(|| Table {
        title: "Copies and memsets".into(),
        heads,
        rows: rows.collect(),
        more: stats.copy_names - stats.copies.len(),
    })
}

fn profiles(stats: &Stats) -> impl Iterator<Item = Table> {
    stats.profiles.iter().map(|profile| {
        let weight = |weight: i64| {
            let size = match profile.unit {
                Unit::Nanoseconds => time,
                Unit::Count => grouped,
                Unit::Bytes => bytes,
            };
            format!("{}{}", if weight < 0 { "-" } else { "" }, size(weight.unsigned_abs()))
        };
        let rows = profile.functions.iter().map(|it| {
            let file = it
                .file
                .and_then(|file| file.rsplit(['/', '\\']).next())
                .map(|file| format!(" ({file})"))
                .unwrap_or_default();
            (
                vec![percent(it.share), weight(it.own), percent(it.total_share), weight(it.total)],
                format!("{}{file}", it.name),
            )
        });
        let measure = profile.measure.map(|measure| format!(" of {measure}")).unwrap_or_default();
        let title = format!(
            "Functions: {}{measure}, weighing {}",
            counted(profile.samples as u64, "sample"),
            weight(profile.weight)
        );
        Table {
            title,
            heads: &["share", "self", "share", "total", "function"],
            rows: rows.collect(),
            more: profile.names - profile.functions.len(),
        }
    })
}

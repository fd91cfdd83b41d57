//! Statistics in the layout of `legion_prof statistics`, for the scripts that read it.

use std::io::{self, Write};

use tracewell_analysis::stats::entries::{Entry, TASKS, entries};
use tracewell_model::text::printable;
use tracewell_model::{Trace, legion};

const SECTIONS: [(&str, &[&str]); 3] = [
    ("Task", &TASKS),
    ("Runtime", &[legion::META_TASK, legion::MESSAGE, legion::RUNTIME_CALL, legion::PROFILING]),
    ("Mapper", &[legion::MAPPER_CALL]),
];

pub fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let rule = "-".repeat(25);
    for (title, categories) in SECTIONS {
        writeln!(out, "\n  {rule}\n  {title} Statistics\n  {rule}")?;
        for entry in entries(trace, categories) {
            let [total, running] = [entry.total_ns, entry.running_ns].map(|time| time as f64);
            writeln!(out, "\n      {}", printable(&heading(&entry)))?;
            let figures = [
                ("Invocations", entry.count.to_string()),
                ("Total time", microseconds(total)),
                (
                    "Running time",
                    format!("{} ({:.2}%)", microseconds(running), 100.0 * running / total.max(1.0)),
                ),
                ("Average time", microseconds(entry.mean_ns)),
                ("Std Dev", microseconds(entry.deviation_ns)),
                ("Min time", microseconds(entry.min_ns as f64)),
                ("Max time", microseconds(entry.max_ns as f64)),
            ];
            figures
                .iter()
                .try_for_each(|(name, figure)| writeln!(out, "          {name}: {figure}"))?;
        }
    }
    Ok(())
}

fn heading(Entry { category, name, variant, .. }: &Entry) -> String {
    match (category.as_str(), variant) {
        (legion::KERNEL, Some(variant)) => format!("GPU Kernel for Task {name} Variant {variant}"),
        (_, Some(variant)) => format!("Task {name} Variant {variant}"),
        (legion::MAPPER_CALL, _) => format!("Mapper Call {name}"),
        (legion::RUNTIME_CALL, _) => format!("Runtime Call {name}"),
        (legion::PROFILING, _) => format!(" {name}"),
        _ => format!("Meta-Task {name}"),
    }
}

fn microseconds(nanoseconds: f64) -> String {
    let time = nanoseconds / 1e3;
    if time < 1e6 { format!("{time:.3} us") } else { format!("{time:.3e} us") }
}

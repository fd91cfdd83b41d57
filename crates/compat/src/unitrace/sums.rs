//! unitrace's tables of calls (`-h`), of commands (`-d`) and of their submission (`-s`).

use std::collections::HashMap;
use std::io::{self, Write};

use tracewell_model::text::printable;
use tracewell_model::{Nanos, SliceId};

use super::activity::{Activity, Backend, CommandArgs};
use super::flags::Flags;

const TIMING: [&str; 6] =
    ["Calls", "Time (ns)", "Time (%)", "Average (ns)", "Min (ns)", "Max (ns)"];
const SUBMISSION: [&str; 7] = [
    "Calls",
    "Append (ns)",
    "Append (%)",
    "Submit (ns)",
    "Submit (%)",
    "Execute (ns)",
    "Execute (%)",
];
const PROPERTIES: [&str; 5] = [
    "SIMD",
    "Number of Arguments",
    "SLM Per Work Group",
    "Private Memory Per Thread",
    "Spill Memory Per Thread",
];

/// All calls or commands of one name.
struct Sum<'a> {
    name: String,
    count: i64,
    /// From the append to the submission, from there to the start, and from there to the end.
    ns: [Nanos; 3],
    min: Nanos,
    max: Nanos,
    properties: Option<&'a CommandArgs>,
}

/// A backend's sums, the greatest first.
struct Sums<'a>(Backend, Vec<Sum<'a>>);

impl<'a> Sums<'a> {
    fn new(
        backend: Backend,
        items: impl Iterator<Item = (String, [Nanos; 3], Option<&'a CommandArgs>)>,
    ) -> Self {
        let mut sums = HashMap::new();
        for (name, ns, properties) in items {
            let new = |name: &String| Sum {
                name: name.clone(),
                count: 0,
                ns: [Nanos::ZERO; 3],
                min: Nanos::MAX,
                max: Nanos::ZERO,
                properties,
            };
            let sum = sums.entry(name).or_insert_with_key(new);
            sum.ns = [0, 1, 2].map(|at| sum.ns[at].saturating_add(ns[at]));
            (sum.count, sum.min, sum.max) = (sum.count + 1, sum.min.min(ns[2]), sum.max.max(ns[2]));
        }
        let mut sums: Vec<_> = sums.into_values().collect();
        sums.sort_unstable_by(|a, b| (b.ns[2], &a.name).cmp(&(a.ns[2], &b.name)));
        Self(backend, sums)
    }

    fn totals(&self) -> [Nanos; 3] {
        [0, 1, 2]
            .map(|at| self.1.iter().fold(Nanos::ZERO, |all, sum| sum.ns[at].saturating_add(all)))
    }

    fn timing(&self, subject: &str, out: &mut dyn Write) -> io::Result<()> {
        let totals = self.totals();
        self.table(subject, TIMING, out, |sum| {
            let (ns, share) = sum.part(2, totals);
            let [average, min, max] =
                [sum.ns[2] / sum.count, sum.min, sum.max].map(|figure| figure.to_string());
            Some([sum.count.to_string(), ns, share, average, min, max])
        })
    }

    fn submission(&self, out: &mut dyn Write) -> io::Result<()> {
        let totals = self.totals();
        self.table("Kernel", SUBMISSION, out, |sum| {
            let [append, submit, run] = [0, 1, 2].map(|at| sum.part(at, totals));
            Some([sum.count.to_string(), append.0, append.1, submit.0, submit.1, run.0, run.1])
        })
    }

    fn properties(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.1.iter().all(|sum| sum.properties.and_then(CommandArgs::simd).is_none()) {
            return Ok(());
        }
        writeln!(out, "\n\n=== Kernel Properties ===\n")?;
        self.table("Kernel", PROPERTIES, out, |sum| {
            let properties = sum.properties?;
            let [arguments, local, private, spill] = [
                properties.arguments,
                properties.local_bytes,
                properties.private_bytes,
                properties.spill_bytes,
            ]
            .map(|figure| figure.to_string());
            Some([properties.simd()?, arguments, local, private, spill])
        })
    }

    fn table<const N: usize>(
        &self,
        subject: &str,
        titles: [&str; N],
        out: &mut dyn Write,
        cells: impl Fn(&Sum) -> Option<[String; N]>,
    ) -> io::Result<()> {
        let widest =
            self.1.iter().map(|sum| sum.name.chars().count()).fold(subject.len(), usize::max);
        let width = |title: &str| if title.ends_with("(ns)") { 20 } else { title.len().max(12) };
        let rows = self.1.iter().filter_map(|sum| Some((&*sum.name, cells(sum)?)));
        for (name, cells) in [(subject, titles.map(String::from))].into_iter().chain(rows) {
            write!(out, "{}{name}", " ".repeat(widest - name.chars().count()))?;
            for (cell, title) in cells.iter().zip(titles) {
                write!(out, ", {cell:>0$}", width(title))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

impl Sum<'_> {
    /// One of the three times, and its share in percent.
    fn part(&self, at: usize, totals: [Nanos; 3]) -> (String, String) {
        let share = 100.0 * self.ns[at].as_f64() / totals[at].as_f64().max(1.0);
        (self.ns[at].to_string(), format!("{share:.6}"))
    }
}

/// The name of a kernel may have commas in it.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", printable(name).replace('"', "\"\""))
}

pub fn write(activity: &Activity, flags: &Flags, out: &mut dyn Write) -> io::Result<()> {
    if flags.host_timing {
        let calls = Backend::ALL.map(|backend| {
            let is_counted = |&&call: &&SliceId| {
                activity.backend(call) == Some(backend) && activity.is_finished(call)
            };
            let item = |&call: &SliceId| {
                (
                    activity.trace.name(call).into(),
                    [Nanos::ZERO, Nanos::ZERO, activity.duration(call)],
                    None,
                )
            };
            Sums::new(backend, activity.calls.iter().filter(is_counted).map(item))
        });
        section(activity, "API Timing", "API", &calls, out, |sums, out| {
            sums.timing("Function", out)
        })?;
    }
    let commands = Backend::ALL.map(|backend| {
        let items = activity.finished_commands().filter(|command| command.backend == backend).map(
            |command| {
                let name =
                    if flags.verbose { quoted(&command.title()) } else { quoted(command.name) };
                let waited = activity.start(command.slice) - activity.start(command.call);
                (
                    name,
                    [command.appended_ns, waited, activity.duration(command.slice)],
                    Some(&*command.properties),
                )
            },
        );
        Sums::new(backend, items)
    });
    if flags.device_timing {
        section(activity, "Device Timing", "Device", &commands, out, |sums, out| {
            sums.timing("Kernel", out).and_then(|()| sums.properties(out))
        })?;
    }
    if flags.kernel_submission {
        section(activity, "Kernel Submission", "Device", &commands, out, |sums, out| {
            sums.submission(out)
        })?;
    }
    Ok(())
}

fn section(
    activity: &Activity,
    title: &str,
    subject: &str,
    all: &[Sums],
    out: &mut dyn Write,
    table: impl Fn(&Sums, &mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let used = || all.iter().filter(|sums| !sums.1.is_empty());
    let whole = activity.trace.extent.map_or(Nanos::ZERO, |extent| extent.duration());
    writeln!(out, "\n=== {title} Summary ===\n\n{:>42} {whole:>20}", "Total Execution Time (ns):")?;
    for sums in used() {
        let title = format!("Total {subject} Time for {} backend (ns):", sums.0.word());
        writeln!(out, "{title:>42} {:>20}", sums.totals()[2])?;
    }
    for sums in used() {
        writeln!(out, "\n== {} Backend ==\n", sums.0.word())?;
        table(sums, out)?;
    }
    writeln!(out, "\n")
}

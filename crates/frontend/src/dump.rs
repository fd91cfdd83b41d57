//! Prints a process's stacks in py-spy's layout, which scripts and Ray's dashboard read.

use std::io::{self, Write};

use anyhow::{Result, bail};
use tracewell_model::text::printable;
use tracewell_recorder::{Dump, Frame, Sampling, StackTrace};

use crate::terminal;

/// Prints the stack of each thread of a process, and of its descendants if `subprocesses` is set.
pub fn print(pid: u32, sampling: Sampling, subprocesses: bool, json: bool) -> Result<()> {
    let dumps = tracewell_recorder::dump(pid, sampling, subprocesses)?;
    let failures = dumps
        .iter()
        .filter_map(|dump| Some(format!("process {}: {}", dump.pid, dump.threads.as_ref().err()?)));
    let failures: Vec<String> = failures.collect();
    if failures.len() == dumps.len() {
        bail!(failures.into_iter().next().unwrap_or_else(|| format!("process {pid} has ended")));
    }
    failures.iter().for_each(|failure| terminal::log(&format!("warning: {failure}")));
    let mut out = terminal::output();
    if json {
        let threads: Vec<&StackTrace> =
            dumps.iter().flat_map(|dump| &dump.threads).flatten().collect();
        writeln!(out, "{}", serde_json::to_string_pretty(&threads)?)?;
    } else {
        for dump in dumps.iter().filter(|dump| dump.threads.is_ok()) {
            write(dump, dumps.iter().find(|other| other.pid == dump.parent), &mut out)?;
        }
    }
    Ok(out.flush()?)
}

fn write(dump: &Dump, parent: Option<&Dump>, out: &mut dyn Write) -> io::Result<()> {
    let mut line = |text: String| writeln!(out, "{}", printable(&text));
    if parent.is_some() {
        line(String::new())?;
        line("-".repeat(80))?;
    }
    line(format!("Process {}: {}", dump.pid, dump.command.join(" ")))?;
    line(match &dump.python {
        Some(version) => format!("Python v{version} ({})", dump.program),
        None => format!("Native ({})", dump.program),
    })?;
    if let Some(Dump { pid, command, .. }) = parent {
        line(format!("Parent Process {pid}: {}", command.join(" ")))?;
    }
    line(String::new())?;
    for thread in dump.threads.iter().flatten() {
        let name =
            thread.thread_name.as_ref().map(|name| format!(": \"{name}\"")).unwrap_or_default();
        let status = match (thread.active, thread.owns_gil) {
            (false, _) => "idle",
            (true, false) => "active",
            (true, true) => "active+gil",
        };
        line(format!("Thread {} ({status}){name}", thread.os_thread_id))?;
        for Frame { name, filename, short_filename, line: number, locals, .. } in &*thread.frames {
            let number = if *number == 0 { String::new() } else { format!(":{number}") };
            line(format!("    {name} ({}{number})", short_filename.as_ref().unwrap_or(filename)))?;
            for group in locals.as_deref().unwrap_or_default().chunk_by(|a, b| a.arg == b.arg) {
                line(format!("        {}:", if group[0].arg { "Arguments" } else { "Locals" }))?;
                for local in group {
                    line(format!("            {}: {}", local.name, local.repr))?;
                }
            }
        }
    }
    Ok(())
}

//! unitrace's lines for each call (`-c`) and for each command (`-t`).

use std::io::{self, Write};

use tracewell_model::text::printable;

use super::activity::{Activity, Backend};
use super::flags::Flags;
use super::sums::quoted;

pub fn write(activity: &Activity, flags: &Flags, out: &mut dyn Write) -> io::Result<()> {
    if flags.call_logging {
        calls(activity, flags, out)?;
    }
    for command in activity.finished_commands().filter(|_| flags.device_timeline) {
        let (tid, name) = (activity.tid(command.call), quoted(&command.title()));
        let device = activity.track(command.slice).device.unwrap_or(0);
        let (submit, start) = (activity.start(command.call), activity.start(command.slice));
        let (append, end) =
            (submit - command.appended_ns, start + activity.duration(command.slice));
        write!(out, "Thread {tid} Device {device} : {name} [ns] ")?;
        writeln!(out, "{append} (append) {submit} (submit) {start} (start) {end} (end)")?;
    }
    Ok(())
}

/// A call that never returned has no second line.
fn calls(activity: &Activity, flags: &Flags, out: &mut dyn Write) -> io::Result<()> {
    let (mut lines, mut reader) = (Vec::new(), activity.trace.args.reader());
    for (&call, backend) in
        activity.calls.iter().filter_map(|call| Some((call, activity.backend(*call)?)))
    {
        let start = activity.start(call);
        lines.push((start, call, None));
        if activity.is_finished(call) {
            lines.push((start + activity.duration(call), call, Some(backend)));
        }
    }
    lines.sort_by_key(|line| line.0);
    for (time, call, returned) in lines {
        let (name, event) = (activity.trace.name(call), activity.trace.slices.event[call]);
        write!(out, "{} [{time}] ", if returned.is_some() { "<<<<" } else { ">>>>" })?;
        if flags.pid {
            write!(out, "<PID:{}> ", activity.pid())?;
        }
        if flags.tid {
            write!(out, "<TID:{}> ", activity.tid(call))?;
        }
        let Some(backend) = returned else {
            let kernel = reader.member(event, "kernel");
            let kernel = kernel.map(|kernel| format!(" kernel = {}", quoted(&kernel)));
            writeln!(out, "{name}:{}", kernel.unwrap_or_default())?;
            continue;
        };
        let result = reader.member(event, "error").unwrap_or_else(|| match backend {
            // The journal does not tell "not ready" from success.
            Backend::LevelZero if name.contains("Query") || name.ends_with("Synchronize") => {
                "no error".into()
            }
            Backend::LevelZero => "ZE_RESULT_SUCCESS".into(),
            Backend::OpenCl => "CL_SUCCESS".into(),
        });
        writeln!(out, "{name} [{} ns] -> {}", activity.duration(call), printable(&result))?;
    }
    Ok(())
}

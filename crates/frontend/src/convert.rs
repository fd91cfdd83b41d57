//! Writes a trace to a file or to standard output, and names what the format cannot hold.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use tracewell_engine::{ConvertRequest, open_output};
use tracewell_export::LeftOut;
use tracewell_sys::buffered;

use crate::input::{self, Input};
use crate::terminal;

/// Converts `input` to `path`, where `-` is standard output. The title is the input's.
pub fn write(input: &Input, request: ConvertRequest, path: &Path) -> Result<()> {
    let (to_stdout, is_terminal) = (path == Path::new("-"), io::stdout().is_terminal());
    ensure!(
        !(to_stdout && is_terminal && request.format.is_binary),
        "this format is binary; send it to a file or a pipe"
    );
    let output = (!to_stdout).then(|| open_output(path, &input.paths)).transpose()?;

    let trace = Arc::new(input.load()?);
    input::warn(&trace.problems);
    input.check_strict(&trace.problems)?;
    let request = ConvertRequest { title: &input.dataset().title(), ..request };
    let write = |out: &mut (dyn Write + Send)| tracewell_export::write(&trace, request, out);
    let left_out = match output {
        Some(output) => output.write(write)?,
        None if is_terminal => buffered(terminal::escaping(), write)?,
        None => buffered(terminal::stdout(), write)?,
    };
    if let Some(selection) = trace.describe_selection() {
        terminal::log(&format!("note: the output holds only a selection: {selection}"));
    }
    report(&left_out);
    Ok(())
}

/// Names what the output's format cannot hold.
pub fn report(left_out: &LeftOut) {
    if !left_out.is_empty() {
        let describe = |(count, what): &(usize, String)| {
            format!("{} {what}", terminal::grouped(*count as u64))
        };
        let items: Vec<String> = left_out.iter().map(describe).collect();
        terminal::log(&format!("note: this format has no place for {}", items.join(", ")));
    }
}

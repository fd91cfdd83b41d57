//! Text for people, with nothing in it that a terminal would act on.

use std::io::{self, BufWriter, IsTerminal, Write};

pub use tracewell_analysis::text::{counted, grouped};
use tracewell_model::text::printable;
use tracewell_model::{Problem, Severity};

/// Writes to standard error. Nobody may be reading it, and that is no reason to stop.
pub fn log(message: &str) {
    let mut stderr = io::stderr().lock();
    for line in message.lines() {
        _ = writeln!(stderr, "{}", printable(line));
    }
}

/// Prints a usage error, and exits with status 2.
pub fn exit_with_usage_error(message: &str) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{message}\n")).exit()
}

/// Standard output, for results. A pipe gets them unchanged.
pub fn output() -> Box<dyn Write> {
    if io::stdout().is_terminal() {
        Box::new(escaping())
    } else {
        Box::new(BufWriter::with_capacity(64 << 10, stdout()))
    }
}

/// Standard output, where that is a terminal.
pub fn escaping() -> impl Write + Send {
    Escaping { out: stdout(), line: Vec::new() }
}

/// Standard output as it is, but with errors that name it.
pub fn stdout() -> impl Write + Send {
    Named(io::stdout())
}

/// Names standard output in the error of a failed write.
pub fn stdout_error(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write standard output: {error}"))
}

struct Named(io::Stdout);

impl Write for Named {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(stdout_error)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(stdout_error)
    }
}

/// How many columns a line may take.
pub fn width() -> usize {
    let of_terminal =
        console::Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    of_terminal.or_else(|| std::env::var("COLUMNS").ok()?.parse().ok()).unwrap_or(100)
}

/// Holds back each line until it is whole, since a write may end within a character.
struct Escaping<W> {
    out: W,
    line: Vec<u8>,
}

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(part);
            if let Some(line) = self.line.strip_suffix(b"\n") {
                writeln!(self.out, "{}", printable(&String::from_utf8_lossy(line)))?;
                self.line.clear();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// A problem on one line: its severity, place, message and count.
pub fn describe(problem: &Problem) -> String {
    let Problem { source, message, count, .. } = problem;
    let severity = match problem.severity {
        Severity::Note => "note",
        Severity::Repair => "repaired",
        Severity::Loss => "lost",
    };
    let place = problem.offset.map(|offset| format!(", byte {offset}")).unwrap_or_default();
    let times = if *count > 1 { format!(" ({} times)", grouped(*count)) } else { String::new() };
    printable(&format!("{severity}: {source}{place}: {message}{times}")).into_owned()
}

/// Nanoseconds in the unit that suits them.
pub fn duration(nanos: u64) -> String {
    format!("{:.3?}", std::time::Duration::from_nanos(nanos))
}

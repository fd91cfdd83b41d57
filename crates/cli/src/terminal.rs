//! Text for people, with nothing in it that a terminal would act on.

use std::io::{self, BufWriter, IsTerminal, Write};

use tracewell_model::text::printable;
use tracewell_model::{Problem, Severity};

/// Writes to standard error. Nobody may be reading it, and that is no reason to stop.
pub fn say(message: &str) {
    let mut stderr = io::stderr().lock();
    for line in message.lines() {
        _ = writeln!(stderr, "{}", printable(line));
    }
}

/// Exits as for any wrong usage.
pub fn refuse(message: &str) -> ! {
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

/// Says of a failed write that it was standard output that failed.
pub fn unwritten(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write standard output: {error}"))
}

struct Named(io::Stdout);

impl Write for Named {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(unwritten)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(unwritten)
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

/// One line: how grave, where, what and how often.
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

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// As in "1 slice" and "2,000 slices".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// Nanoseconds in the unit that suits them.
pub fn duration(nanos: u64) -> String {
    format!("{:.3?}", std::time::Duration::from_nanos(nanos))
}

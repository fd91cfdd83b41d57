//! `tracewell as`: other tools' command lines. An option that is not honoured is named.

mod legion_prof;
#[cfg(target_os = "linux")]
mod nsys;
#[cfg(target_os = "linux")]
mod py_spy;
#[cfg(target_os = "linux")]
mod scratch;
#[cfg(target_os = "linux")]
mod unitrace;
#[cfg(target_os = "linux")]
mod viztracer;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use tracewell_frontend::terminal;

/// A tool whose command line is accepted.
#[derive(Subcommand)]
#[command(about = None, long_about = None)]
pub enum Tool {
    /// View, summarise or convert Legion logs of any version
    #[command(name = "legion_prof")]
    LegionProf(Box<legion_prof::Arguments>),
    /// Record CUDA with the command line of Nsight Systems
    #[cfg(target_os = "linux")]
    #[command(disable_help_flag = true)]
    Nsys(nsys::Words),
    /// Sample a Python program into py-spy's files, or print its stacks
    #[cfg(target_os = "linux")]
    #[command(subcommand, version, infer_subcommands = true)]
    PySpy(py_spy::Command),
    /// Record Level Zero, OpenCL and SYCL into unitrace's files
    #[cfg(target_os = "linux")]
    #[command(disable_help_flag = true)]
    Unitrace(unitrace::Words),
    /// Record a Python program's calls into VizTracer's file
    #[cfg(target_os = "linux")]
    #[command(disable_help_flag = true)]
    Viztracer(viztracer::Words),
}

/// The command line, as `tracewell as TOOL` if the binary was called by a link with that name.
pub fn command_line() -> Vec<OsString> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let called = words.first().and_then(|word| Path::new(word).file_name()?.to_str());
    if let Some(tool) = called.filter(|name| Tool::has_subcommand(name)).map(OsString::from) {
        words.splice(..1, ["tracewell".into(), "as".into(), tool]);
    }
    words
}

/// Nanoseconds as microseconds, with no float between.
#[cfg(target_os = "linux")]
struct Micros(i64);

#[cfg(target_os = "linux")]
impl std::fmt::Display for Micros {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (sign, ns) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        write!(out, "{sign}{}.{:03}", ns / 1000, ns % 1000)
    }
}

fn warn_unsupported(option: &str) {
    terminal::log(&format!("warning: {option} is not honoured"));
}

impl Tool {
    /// What is wrong with the options together, if anything.
    pub fn usage_error(&self) -> Option<&'static str> {
        match self {
            Self::LegionProf(arguments) => arguments.usage_error(),
            #[cfg(target_os = "linux")]
            Self::Nsys(_) => None,
            #[cfg(target_os = "linux")]
            Self::PySpy(command) => command.usage_error(),
            #[cfg(target_os = "linux")]
            Self::Unitrace(_) | Self::Viztracer(_) => None,
        }
    }

    /// Does what the tool would do, and returns the exit status.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::LegionProf(arguments) => legion_prof::run(*arguments).map(|()| ExitCode::SUCCESS),
            #[cfg(target_os = "linux")]
            Self::Nsys(words) => nsys::run(words),
            #[cfg(target_os = "linux")]
            Self::PySpy(command) => py_spy::run(command),
            #[cfg(target_os = "linux")]
            Self::Unitrace(words) => unitrace::run(words),
            #[cfg(target_os = "linux")]
            Self::Viztracer(words) => viztracer::run(words),
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::Micros;

    #[test]
    fn microseconds_keep_their_sign() {
        let shown = [1500, 7, -7, -1500].map(|ns| Micros(ns).to_string());
        assert_eq!(shown, ["1.500", "0.007", "-0.007", "-1.500"]);
    }
}

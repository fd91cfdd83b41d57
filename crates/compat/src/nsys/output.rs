//! The name of a recording, from the pattern that nsys takes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use tracewell_journal::{Control, Identity, Trigger};

use super::flags::Collection;
use tracewell_frontend::recording::{log, shell_path};

const DEFAULT: &str = "report%n";
pub const SUFFIXES: [&str; 3] = [".nsys-rep", ".qdrep", ".tw"];

/// Where a recording goes.
pub struct Output {
    pub path: PathBuf,
    /// The same, for the recorder, which keeps ranks apart unless it sees that the name does so.
    pub template: PathBuf,
}

impl Output {
    /// A free name, unless one that is taken may be replaced.
    pub fn new(collection: &Collection, pid: u32) -> Result<Self> {
        let pattern = collection.output.as_deref().unwrap_or(DEFAULT);
        let pattern =
            SUFFIXES.iter().find_map(|suffix| pattern.strip_suffix(suffix)).unwrap_or(pattern);
        let (mut number, first) = (1, Self::expand(pattern, pid, 1)?);
        let is_numbered = first.path != Self::expand(pattern, pid, 2)?.path;
        if !first.path.exists() || collection.force_overwrite && !is_numbered {
            return Ok(first);
        }
        let pattern = if is_numbered { pattern.into() } else { format!("{pattern}.%n") };
        let free = loop {
            number += 1;
            match Self::expand(&pattern, pid, number)? {
                output if output.path.exists() => {}
                output => break output,
            }
        };
        if !is_numbered {
            log(&format!("{} is kept; --force-overwrite=true replaces it", first.path.display()));
        }
        Ok(free)
    }

    fn expand(pattern: &str, pid: u32, number: u32) -> Result<Self> {
        let rank = Identity::from_pid(std::process::id()).rank.map(|rank| rank.to_string());
        let (mut path, mut template, mut rest) = (String::new(), String::new(), pattern);
        while let Some((before, after)) = rest.split_once('%') {
            let (value, short);
            (value, short, rest) = match after.split_at_checked(1) {
                Some(("p", rest)) => (pid.to_string(), Some("%p"), rest),
                Some(("h", rest)) => (Identity::host(), None, rest),
                Some(("n", rest)) => (number.to_string(), None, rest),
                Some(("%", rest)) => ("%".into(), None, rest),
                Some(("q", rest)) => {
                    let parts = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
                    let (name, rest) = parts.context("in --output, write %q{VARIABLE}")?;
                    let value = std::env::var(name)
                        .map_err(|_| anyhow!("--output needs the variable {name}"))?;
                    let short = (Some(&value) == rank.as_ref()).then_some("%r");
                    (value, short, rest)
                }
                _ => bail!("in --output, only %p, %h, %n, %q{{VARIABLE}} and %% are known"),
            };
            path += &format!("{before}{value}");
            template +=
                &format!("{before}{}", short.map_or(value.replace('%', "%%"), String::from));
        }
        Ok(Self {
            path: format!("{path}{rest}.tw").into(),
            template: format!("{template}{rest}.tw").into(),
        })
    }
}

/// Says why, if a session has recorded nothing so far.
pub fn explain_if_empty(control: Control) {
    match control.trigger {
        _ if control.has_recorded => {}
        Some(Trigger::Profiler) => {
            log("nothing was recorded, as the program did not call cudaProfilerStart")
        }
        Some(Trigger::Nvtx) => {
            log("nothing was recorded, as the program did not open the range of --nvtx-capture")
        }
        None => log("nothing was recorded, as the recording was never started"),
    }
}

/// Tells the user which file it is, since scripts and habits expect another.
pub fn announce(path: &Path) {
    let shown = shell_path(path);
    log(&format!("wrote {shown}, and no .nsys-rep; `tracewell {shown}` shows it"));
}

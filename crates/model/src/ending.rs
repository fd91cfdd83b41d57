//! How a recorded process ended.

use serde::{Deserialize, Serialize};

/// Linux's names, from signal 1.
const SIGNALS: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG",
    "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];

/// The end of one process. Exit code and signal are both missing if only its parent learned them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    /// As in the table of processes.
    pub pid: String,
    /// Likewise.
    pub name: String,
    /// Likewise.
    pub rank: Option<i32>,
    /// If it exited.
    pub exit_code: Option<i32>,
    /// If one killed it.
    pub signal: Option<i32>,
    /// What its threads were in.
    pub in_flight: Vec<InFlight>,
}

/// What one thread was in when its process ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InFlight {
    /// The thread's name, or else its id.
    pub track: String,
    /// The innermost call.
    pub name: String,
    /// That call and those around it, each with its place in the source.
    pub stack: Vec<String>,
    /// If the stack is that of a sample, how long before the end it was taken.
    pub sampled_ns_before: Option<i64>,
}

impl Ending {
    /// Whether it was killed, or exited with an error.
    pub fn is_abnormal(&self) -> bool {
        self.signal.is_some() || self.exit_code.is_some_and(|code| code != 0)
    }

    /// One sentence.
    pub fn summary(&self) -> String {
        let name = |signal: i32| SIGNALS.get(usize::try_from(signal).ok()?.checked_sub(1)?);
        let how = match (self.signal, self.exit_code) {
            (Some(signal), _) => match name(signal) {
                Some(name) => format!("was killed by SIG{name}"),
                None => format!("was killed by signal {signal}"),
            },
            (None, Some(code)) => format!("exited with status {code}"),
            (None, None) => "ended".into(),
        };
        let rank = self.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        format!("{} (pid {}{rank}) {how}", self.name, self.pid)
    }
}

//! How a recorded process ended.

use serde::{Deserialize, Serialize};

/// Linux's names, from signal 1.
const SIGNALS: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG",
    "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];

/// The end of one process. Exit code and signal are both missing if only its parent learned them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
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
    /// Whether its error or signal is how a helper ends in a healthy run.
    pub routine: bool,
    /// What its threads were in.
    pub in_flight: Vec<InFlight>,
    /// The deadly signal that one of them took, if the probe saw it.
    pub fault: Option<Fault>,
    /// The Python exception that ended it, if the probe saw one.
    pub exception: Option<Exception>,
    /// Device work that was launched and not seen to finish: the oldest, and the latest.
    pub unfinished: Vec<Launched>,
    /// How much of that there is.
    pub unfinished_count: u64,
    /// The calls into device runtimes that failed, in the order in which each first did. Of many, the latest.
    pub failed: Vec<FailedCall>,
}

/// A deadly signal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    /// The thread that took it.
    pub track: String,
    /// Its number.
    pub signal: i32,
    /// The memory that could not be reached, in hexadecimal.
    pub address: Option<String>,
    /// The thread's native frames, the innermost first.
    pub stack: Vec<String>,
}

/// A Python exception that nothing caught.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exception {
    /// The name of its class.
    #[serde(rename = "type")]
    pub class: String,
    /// What `str` gives for it.
    pub message: String,
    /// Its traceback, the innermost first, each frame with its place in the source.
    pub stack: Vec<String>,
}

/// Device work without an end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launched {
    /// The kernel or the copy.
    pub name: String,
    /// Its track, if that is known.
    pub queue: Option<String>,
    /// How long before the end it was launched.
    pub launched_ns_before: i64,
}

/// Calls of one function that failed in the same way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedCall {
    /// The function.
    pub name: String,
    /// The name of its error.
    pub error: String,
    /// The work that it was about.
    pub kernel: Option<String>,
    /// How many.
    pub count: u64,
}

/// What one thread was in when its process ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InFlight {
    /// The thread's name, or else its id.
    pub track: String,
    /// The innermost call into a device runtime, or else the innermost of any kind.
    pub name: String,
    /// The work that this call was about.
    pub kernel: Option<String>,
    /// That call and those around it, each with its place in the source.
    pub stack: Vec<String>,
    /// If the stack is that of a sample, how long before the end it was taken.
    pub sampled_ns_before: Option<i64>,
}

fn signal_name(signal: i32) -> String {
    let known = usize::try_from(signal).ok().and_then(|at| SIGNALS.get(at.checked_sub(1)?));
    known.map_or(format!("signal {signal}"), |name| format!("SIG{name}"))
}

impl Fault {
    /// One sentence.
    pub fn summary(&self) -> String {
        let at = self.address.as_ref().map(|at| format!(" at address {at}")).unwrap_or_default();
        format!("{} took {}{at}", self.track, signal_name(self.signal))
    }
}

impl Exception {
    /// Its class and the start of its message, on one line.
    pub fn summary(&self) -> String {
        const MAX_BYTES: usize = 300;
        let message = self.message.trim();
        let line = message.lines().next().unwrap_or_default();
        match &line[..line.floor_char_boundary(MAX_BYTES)] {
            "" => self.class.clone(),
            start if start.len() < message.len() => format!("{}: {start} …", self.class),
            all => format!("{}: {all}", self.class),
        }
    }
}

impl FailedCall {
    /// One sentence.
    pub fn summary(&self) -> String {
        let kernel = self.kernel.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        let times = if self.count > 1 { &format!(", {} times", self.count) } else { "" };
        format!("{}{kernel} failed with {}{times}", self.name, self.error)
    }
}

impl Ending {
    /// Whether it crashed or exited with an error, and that is not routine. Every command reports these.
    pub fn is_abnormal(&self) -> bool {
        self.is_crash() || !self.routine && self.exit_code.is_some_and(|code| code != 0)
    }

    /// Whether it was killed, or ended by a fault, an uncaught exception or a failure that cost it
    /// device work, and that is not routine. An exit status alone is the program's own answer.
    pub fn is_crash(&self) -> bool {
        let has_failed = self.exit_code.is_some_and(|code| code != 0) && self.has_lost_work();
        let has_died = self.signal.is_some() || self.fault.is_some() || self.exception.is_some();
        !self.routine && (has_died || has_failed)
    }

    /// Whether a failure cost it device work. Healthy programs fail calls as they look for devices, but no launches.
    pub fn has_lost_work(&self) -> bool {
        self.failed.iter().any(|call| call.kernel.is_some() || self.unfinished_count > 0)
    }

    /// One sentence.
    pub fn summary(&self) -> String {
        let how = match (self.signal, self.exit_code) {
            // Python ends itself with SIGINT after a KeyboardInterrupt.
            (None | Some(2), _) if let Some(exception) = &self.exception => {
                format!("was ended by an uncaught {}", exception.summary())
            }
            (Some(signal), _) => format!("was killed by {}", signal_name(signal)),
            (None, Some(code)) => format!("exited with status {code}"),
            (None, None) => "ended".into(),
        };
        let rank = self.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        format!("{} (pid {}{rank}) {how}", self.name, self.pid)
    }
}

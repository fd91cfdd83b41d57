//! Why a program is slow, what to change, and what that would save.
//!
//! [`summarise`] reduces a trace to a small [`Summary`] for each process that drives the work. It needs
//! no other rank's file. [`combine`] turns the summaries of a job into one [`Explanation`].

mod advice;
mod combine;
mod endings;
mod parts;
mod ranks;
mod summary;
mod worker;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tracewell_model::{Ending, Trace};

pub use self::combine::combine;
pub use self::parts::{Digest, Evidence, Placed, combine_parts};
pub use self::summary::Summary;
use crate::coverage::Coverage;
use crate::reading::Reading;
pub use crate::steps::Origin;
use crate::text;

/// The answer.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// The upshot, in a sentence.
    pub verdict: String,
    /// What was lost, and what was selected.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// Of the rank whose steps take longest.
    pub steps: Steps,
    /// In order of rank and number.
    pub devices: Vec<Device>,
    /// Largest saving first.
    pub findings: Vec<Finding>,
    /// What the critical path is made of, largest first: of the late rank if there is one.
    pub critical_path: Vec<Portion>,
    /// Where the most time is spent, as far as no device is at work.
    pub hot_paths: Vec<HotPath>,
    /// What to know before trusting the figures.
    pub notes: Vec<String>,
    /// The processes that crashed.
    pub endings: Vec<Ending>,
}

/// The iterations of the main loop.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Steps {
    /// With the warm-up; 0 where there are none.
    pub count: usize,
    /// Without it.
    pub median_ns: Option<i64>,
    /// How many at the start are warm-up.
    pub warm_up: usize,
    /// Where they come from.
    pub from: Origin,
    /// The length of each; of very many, the first thousand.
    pub lengths_ns: Vec<i64>,
}

impl Steps {
    /// A line for people.
    pub fn summary(&self) -> String {
        let Some(median) = self.median_ns else {
            return "No steps were found: the whole trace is looked at".into();
        };
        let from =
            if self.from == Origin::Annotations { "as marked" } else { "found by repetition" };
        let warm_up = (self.warm_up > 0).then(|| format!(", {} of them warm-up", self.warm_up));
        let noun = if self.count == 1 { "step" } else { "steps" };
        format!(
            "{} {noun} ({from}{}), typically {}",
            self.count,
            warm_up.unwrap_or_default(),
            text::span(median)
        )
    }
}

/// One device, with all its streams together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    /// The rank that used it.
    pub rank: Option<i32>,
    /// Its number, where the file gives one.
    pub device: Option<i64>,
    /// From the start of its first work to the end of its last: the sum of the next four.
    pub span_ns: i64,
    /// Kernels.
    pub compute_ns: i64,
    /// Collectives, where no kernel runs.
    pub communication_ns: i64,
    /// Copies and memsets, where neither runs.
    pub copy_ns: i64,
    /// Nothing.
    pub idle_ns: i64,
    /// Collectives, where a kernel runs too.
    pub overlapped_communication_ns: i64,
    /// The idle time, by what the host was doing. Largest first.
    pub idle: Vec<Portion>,
}

impl Device {
    /// What it is called in a table.
    pub fn name(&self) -> String {
        let rank = self.rank.map(|it| format!("rank {it}, ")).unwrap_or_default();
        format!("{rank}device{}", self.device.map(|it| format!(" {it}")).unwrap_or_default())
    }

    /// The share of its communication that runs beside compute, if it has any.
    pub fn overlap(&self) -> Option<f64> {
        let all = self.communication_ns + self.overlapped_communication_ns;
        (all > 0).then(|| self.overlapped_communication_ns as f64 / all as f64)
    }
}

/// A part of some time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Portion {
    /// What it is laid to.
    pub cause: Cause,
    /// How much.
    pub ns: i64,
}

/// A function or an operator in which much time is spent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HotPath {
    /// Its name, with its place in the source where that is known.
    pub name: String,
    /// Its own time, or weight, as a part of all.
    pub share: f64,
    /// Its callers where it is hottest, innermost first.
    pub callers: Vec<String>,
    /// For each of `callers`, the part of all that it takes under that one and those before it.
    pub caller_shares: Vec<f64>,
    /// The id of its longest slice.
    pub slice: Option<u32>,
}

impl HotPath {
    /// Its callers, each with its share where that is less than the one before.
    pub fn describe_callers(&self) -> Vec<String> {
        let mut last = text::percent(self.share);
        let describe = |(name, &share): (&String, &f64)| {
            let before = std::mem::replace(&mut last, text::percent(share));
            if last == before { name.clone() } else { format!("{name} [{last}]") }
        };
        self.callers.iter().zip(&self.caller_shares).map(describe).collect()
    }

    /// Says with a `preposition` how much of it lies within its first caller, to end a sentence.
    fn within_caller(&self, preposition: &str, name: impl Fn(&str) -> String) -> String {
        let Some((caller, &share)) = self.callers.first().zip(self.caller_shares.first()) else {
            return String::new();
        };
        match text::percent(share) {
            part if part == text::percent(self.share) => format!(" {preposition} {}", name(caller)),
            part => format!(" ({part} {preposition} {})", name(caller)),
        }
    }
}

/// One thing that holds the program up.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Of what sort it is.
    pub cause: Cause,
    /// What happens, and where.
    pub title: String,
    /// What to change.
    pub advice: String,
    /// The share of a step's time that the cure would remove.
    pub saving: f64,
    /// The rank that it is about, or in which it shows most.
    pub rank: Option<i32>,
    /// The ids of slices that show it, the most telling first.
    pub evidence: Vec<u32>,
}

impl Finding {
    /// What its cure is worth, in a few words.
    pub fn price(&self) -> String {
        match self.cause {
            Cause::Crash | Cause::Hang => "ends the run".into(),
            _ if self.saving == 0.0 => "no saving claimed".into(),
            _ => format!("saves {}", text::percent(self.saving)),
        }
    }
}

/// What time can be laid to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A process died.
    Crash,
    /// The program stopped making progress.
    Hang,
    /// One rank keeps the others waiting.
    LateRank,
    /// Loading and preparing input.
    InputWait,
    /// The host waits for the device.
    HostSync,
    /// Issuing work.
    LaunchBound,
    /// Copies between host and device.
    Transfer,
    /// Getting and freeing memory from the driver.
    Allocation,
    /// Compiling after the warm-up.
    Recompilation,
    /// Collectives.
    Communication,
    /// Other work on the host.
    HostCompute,
    /// Kernels.
    DeviceCompute,
}

impl Cause {
    /// The name used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Crash => "crash",
            Self::Hang => "hang",
            Self::LateRank => "late_rank",
            Self::InputWait => "input_wait",
            Self::HostSync => "host_sync",
            Self::LaunchBound => "launch_bound",
            Self::Transfer => "transfer",
            Self::Allocation => "allocation",
            Self::Recompilation => "recompilation",
            Self::Communication => "communication",
            Self::HostCompute => "host_compute",
            Self::DeviceCompute => "device_compute",
        }
    }

    /// A word or two for a chart's key.
    pub fn label(self) -> &'static str {
        match self {
            Self::Crash => "crash",
            Self::Hang => "hang",
            Self::LateRank => "late rank",
            Self::InputWait => "input",
            Self::HostSync => "synchronising",
            Self::LaunchBound => "launching",
            Self::Transfer => "copies",
            Self::Allocation => "allocation",
            Self::Recompilation => "compiling",
            Self::Communication => "communication",
            Self::HostCompute => "host work",
            Self::DeviceCompute => "device work",
        }
    }
}

/// A stretch of a critical path.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    /// The index of the track on which it lies.
    pub track: u32,
    /// On the common timeline.
    pub start_ns: i64,
    /// Likewise.
    pub end_ns: i64,
}

/// One summary for each process that launches work or, where none does, for each source and rank.
pub fn summarise(trace: &Trace) -> Vec<Summary> {
    let reading = Reading::of(trace);
    let mut summaries: Vec<Summary> =
        reading.workers().par_iter().map(|it| worker::summarise(&reading, it)).collect();
    // A process may die before it has an event.
    if summaries.is_empty() {
        summaries.push(Summary::default());
    }
    let is_selected = |it: &&Ending| {
        trace.ids.is_none() || trace.processes.iter().any(|process| process.rank == it.rank)
    };
    summaries[0].endings =
        trace.endings().filter(|it| it.is_abnormal()).filter(is_selected).cloned().collect();
    summaries
}

/// The critical path through the steps of each process that [`summarise`] looks at.
pub fn critical_paths(trace: &Trace) -> Vec<Stretch> {
    let reading = Reading::of(trace);
    reading.workers().par_iter().flat_map_iter(|it| worker::critical_path(&reading, it)).collect()
}

impl Explanation {
    /// Works it out.
    pub fn of(trace: &Trace) -> Self {
        combine(&summarise(trace), Coverage::of(trace))
    }
}

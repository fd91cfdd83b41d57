//! Lists, dumps and records the cluster's workers.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracewell_formats::Temporary;
use tracewell_model::Trace;

use crate::{Cluster, Error, News, timeline};

/// The workers that fit any word of each list that has some. A word is a name, or the start of an id.
#[derive(Clone, Debug, Default, Serialize)]
#[allow(missing_docs)]
pub struct Choice {
    pub job: Vec<String>,
    pub actor: Vec<String>,
    pub task: Vec<String>,
    pub node: Vec<String>,
}

/// What runs on a cluster.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Listing {
    pub nodes: Vec<Node>,
    pub jobs: Vec<Job>,
    pub actors: Vec<Placed>,
    pub tasks: Vec<Placed>,
}

/// A machine.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Node {
    pub id: String,
    pub name: String,
    pub hostname: String,
    pub is_alive: bool,
    pub workers: usize,
}

/// A program that uses the cluster, or has used it.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Job {
    pub id: String,
    pub status: String,
    pub command: String,
}

/// A living actor or a running task, and its worker.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Placed {
    pub id: String,
    pub name: String,
    pub job: String,
    pub node: String,
    pub pid: u32,
}

/// What `tracewell dump` printed of one worker.
#[derive(Debug, Deserialize)]
#[allow(missing_docs)]
pub struct Dump {
    pub name: String,
    pub node: String,
    pub pid: u32,
    pub output: String,
}

/// The present moment, for the name of a recording.
pub fn time_stamp() -> String {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    time.replace(['-', ':', 'Z'], "").replace('T', "-")
}

impl Dump {
    /// The output, under a line that says whose it is.
    pub fn text(&self) -> String {
        format!("== {} (pid {} on {})\n{}", self.name, self.pid, self.node, self.output)
    }
}

impl Cluster {
    /// What runs now.
    pub fn list(&self, choice: &Choice, hear: &mut dyn FnMut(News)) -> Result<Listing, Error> {
        self.ask("listing", json!({"choice": choice}), hear)
    }

    /// The workers' stacks. `flags` are those of `tracewell dump`.
    pub fn dump(
        &self,
        choice: &Choice,
        flags: &[String],
        hear: &mut dyn FnMut(News),
    ) -> Result<Vec<Dump>, Error> {
        self.ask("dump", json!({"choice": choice, "flags": flags}), hear)
    }

    /// Samples the workers. `flags` are those of `tracewell record`. SIGINT to the driver ends it early.
    pub fn record(
        &self,
        choice: &Choice,
        duration: Duration,
        flags: &[String],
        hear: &mut dyn FnMut(News),
    ) -> Result<Trace, Error> {
        let request = json!({"choice": choice, "seconds": duration.as_secs_f64(), "flags": flags});
        self.gather("record", request, hear)?
            .ok_or_else(|| Error::Refused("no worker could be recorded".into()))
    }

    /// All the recordings that lie on the nodes.
    pub fn collect(&self, choice: &Choice, hear: &mut dyn FnMut(News)) -> Result<Trace, Error> {
        let none = "the nodes hold no such recording; start the job with runtime_env=tracewell.ray.runtime_env()";
        self.gather("collect", json!({"choice": choice}), hear)?
            .ok_or_else(|| Error::Refused(none.into()))
    }

    fn gather(
        &self,
        operation: &str,
        mut request: Value,
        hear: &mut dyn FnMut(News),
    ) -> Result<Option<Trace>, Error> {
        let (folder, mut warnings) = (Temporary::folder()?, Vec::new());
        request["into"] = folder.to_string_lossy().into();
        let gathered = self.ask(operation, request, &mut |news| {
            if let News::Warning(text) = &news {
                warnings.push(text.clone());
            }
            hear(news);
        })?;
        timeline::build(gathered, warnings, hear)
    }
}

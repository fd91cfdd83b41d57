//! Runs the Python driver that talks to Ray. It takes one request and prints lines of JSON.

use std::ffi::OsString;
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tracewell_model::TooManyEvents;
use tracewell_sys::Temporary;

#[derive(rust_embed::Embed)]
#[folder = "driver"]
struct Source;

/// Why a request to the cluster failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The driver reported an error, or exited without a response.
    #[error("{0}")]
    Driver(String),
    /// Python could not be started.
    #[error("cannot run {0}, which is needed to reach Ray: {1}")]
    Python(String, io::Error),
    /// None of the workers produced a recording.
    #[error("no worker could be recorded")]
    NoWorkerRecorded,
    /// The nodes hold no recording to collect.
    #[error(
        "the nodes hold no such recording; start the job with runtime_env=tracewell.ray.runtime_env()"
    )]
    NoRecordings,
    /// The recordings are too large for one trace.
    #[error(transparent)]
    TooManyEvents(#[from] TooManyEvents),
    /// Something failed on this machine.
    #[error("cannot talk to Ray: {0}")]
    Local(#[from] io::Error),
}

/// What the driver reports while it works on a request.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProgressEvent {
    /// A node, a worker or a file is skipped.
    Warning(String),
    /// A status message about a slow step.
    Progress(String),
    /// This many workers are being recorded.
    Started(usize),
    /// One item of a streamed response.
    Item(Value),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Result(Value),
    Error(String),
    #[serde(untagged)]
    Event(ProgressEvent),
}

/// A Ray cluster, and how to connect to it.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// The address for `ray.init`. The default is `$RAY_ADDRESS`, or else this machine's cluster.
    pub address: Option<String>,
    /// A Python interpreter that has Ray installed.
    pub python: OsString,
}

impl Cluster {
    /// Sends `request`, which is a JSON object, to the driver's module `operation`.
    pub(crate) fn call<T: DeserializeOwned>(
        &self,
        operation: &str,
        mut request: Value,
        on_event: &mut dyn FnMut(ProgressEvent),
    ) -> Result<T, Error> {
        let directory = Temporary::directory()?;
        unpack(&directory)?;
        request["operation"] = operation.into();
        request["address"] = json!(self.address);
        request["binary"] = std::env::current_exe()?.to_string_lossy().into();
        let log = directory.join("log");
        let mut child = Command::new(&self.python)
            .arg(directory.join("reach_ray.py"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(&log)?)
            .spawn()
            .map_err(|error| Error::Python(self.python.display().to_string(), error))?;
        // The write fails if the driver has died, and then its log gives the reason.
        _ = child.stdin.take().map(|mut input| input.write_all(request.to_string().as_bytes()));
        let mut response = None;
        for line in BufReader::new(child.stdout.take().expect("it is piped")).lines() {
            // Python's start-up files may print anything.
            match serde_json::from_str(&line?) {
                Ok(Line::Event(event)) => on_event(event),
                Ok(Line::Result(result)) => response = Some(Ok(result)),
                Ok(Line::Error(reason)) => response = Some(Err(Error::Driver(reason))),
                Err(_) => {}
            }
            if response.is_some() {
                break;
            }
        }
        let Some(response) = response else {
            let (status, log) = (child.wait()?, fs::read(log)?);
            let log = String::from_utf8_lossy(&log);
            let last =
                log.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it said nothing");
            return Err(Error::Driver(format!("Ray's client has ended with {status}: {last}")));
        };
        // The driver disconnects from Ray in the background.
        std::thread::spawn(move || child.wait());
        Ok(serde_json::from_value(response?).map_err(io::Error::from)?)
    }
}

/// Writes the embedded source of the driver to `directory`.
fn unpack(directory: &Path) -> io::Result<()> {
    fs::create_dir(directory.join("tracewell_driver"))?;
    for name in Source::iter().filter(|name| name.ends_with(".py")) {
        fs::write(directory.join(&*name), Source::get(&name).expect("it is listed").data)?;
    }
    Ok(())
}

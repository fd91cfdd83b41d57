//! Runs the Python program that talks to Ray: one request in, lines of JSON out.

use std::ffi::OsString;
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tracewell_formats::Temporary;

#[derive(rust_embed::Embed)]
#[folder = "driver"]
struct Source;

/// Why the cluster gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// As the driver has worded it.
    #[error("{0}")]
    Refused(String),
    /// Python could not be started.
    #[error("cannot run {0}, which is needed to reach Ray: {1}")]
    Python(String, io::Error),
    /// Something failed on this machine.
    #[error("cannot talk to Ray: {0}")]
    Local(#[from] io::Error),
}

/// What is learned before the answer.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum News {
    /// Something is left out.
    Warning(String),
    /// Something takes long.
    Progress(String),
    /// This many workers are being recorded.
    Started(usize),
    /// A part of the answer.
    Item(Value),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Result(Value),
    Error(String),
    #[serde(untagged)]
    News(News),
}

/// A cluster, and the way to it.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// As `ray.init` takes it. Without one, it is `$RAY_ADDRESS` or the cluster that this machine is in.
    pub address: Option<String>,
    /// An interpreter that has Ray.
    pub python: OsString,
}

impl Cluster {
    /// Has the driver's module `operation` answer `request`, which is an object.
    pub(crate) fn ask<T: DeserializeOwned>(
        &self,
        operation: &str,
        mut request: Value,
        hear: &mut dyn FnMut(News),
    ) -> Result<T, Error> {
        let folder = Temporary::folder()?;
        unpack(&folder)?;
        request["operation"] = operation.into();
        request["address"] = json!(self.address);
        request["binary"] = std::env::current_exe()?.to_string_lossy().into();
        let log = folder.join("log");
        let mut child = Command::new(&self.python)
            .arg(folder.join("reach_ray.py"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(&log)?)
            .spawn()
            .map_err(|error| Error::Python(self.python.display().to_string(), error))?;
        // If it has died, its log says why.
        _ = child.stdin.take().map(|mut input| input.write_all(request.to_string().as_bytes()));
        let mut answer = None;
        for line in BufReader::new(child.stdout.take().expect("it is piped")).lines() {
            // Python's start-up files may print anything.
            match serde_json::from_str(&line?) {
                Ok(Line::News(news)) => hear(news),
                Ok(Line::Result(result)) => answer = Some(Ok(result)),
                Ok(Line::Error(reason)) => answer = Some(Err(Error::Refused(reason))),
                Err(_) => {}
            }
            if answer.is_some() {
                break;
            }
        }
        let Some(answer) = answer else {
            let (status, log) = (child.wait()?, fs::read(log)?);
            let log = String::from_utf8_lossy(&log);
            let last =
                log.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it said nothing");
            return Err(Error::Refused(format!("Ray's client has ended with {status}: {last}")));
        };
        // It takes its leave of Ray meanwhile.
        std::thread::spawn(move || child.wait());
        Ok(serde_json::from_value(answer?).map_err(io::Error::from)?)
    }
}

fn unpack(folder: &Path) -> io::Result<()> {
    fs::create_dir(folder.join("tracewell_driver"))?;
    for name in Source::iter().filter(|name| name.ends_with(".py")) {
        fs::write(folder.join(&*name), Source::get(&name).expect("it is listed").data)?;
    }
    Ok(())
}

//! Records this machine's processes, by running tracewell's own `record` and `dump`.

use std::process::{Command, Stdio};
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{any, get, post};
use axum::{Json, Router};
use procfs::process::{Process, all_processes};
use serde::Deserialize;
use serde_json::json;
use tracewell_formats::Temporary;

use super::{Answer, Refusal, blocking, failure, opening, refuse};
use crate::app::App;

const LONGEST_COMMAND: usize = 300;

pub fn router(app: &App) -> Router<Arc<App>> {
    let off = || async {
        refuse(StatusCode::FORBIDDEN, "Recording is off; start tracewell view with --allow-record.")
    };
    let routes = [
        ("/api/processes", get(processes)),
        ("/api/record", post(record)),
        ("/api/dump", post(dump)),
    ];
    routes.into_iter().fold(Router::new(), |router, (path, route)| {
        router.route(path, if app.offers.record { route } else { any(off) })
    })
}

/// Those of this user, or all for root; the ones that have worked most come first.
async fn processes() -> Answer {
    blocking(|| {
        let user = Process::myself().and_then(|process| process.uid()).map_err(failure)?;
        let describe = |process: Process| {
            let (stat, command) = (process.stat().ok()?, process.cmdline().ok()?.join(" "));
            let is_ours = user == 0 || process.uid().ok()? == user;
            let is_other = process.pid as u32 != std::process::id();
            let command: String = command.chars().take(LONGEST_COMMAND).collect();
            (is_ours && is_other && !command.is_empty()).then_some((
                stat.utime + stat.stime,
                process.pid,
                command,
            ))
        };
        let mut all: Vec<_> =
            all_processes().map_err(failure)?.flatten().filter_map(describe).collect();
        all.sort_unstable_by(|a, b| b.cmp(a));
        let all = all.into_iter().map(|(ticks, pid, command)| {
            let seconds = ticks as f64 / procfs::ticks_per_second() as f64;
            json!({"pid": pid, "command": command, "cpu_seconds": seconds})
        });
        Ok(Json(all.collect::<Vec<_>>()).into_response())
    })
    .await
}

/// Numbers are text here, so that a wrong one gets a sentence.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pid: String,
    duration: String,
    rate: String,
    native: bool,
    gil: bool,
    idle: bool,
    blocking: bool,
}

fn number(what: &str, text: &str, most: u32) -> Result<u32, Refusal> {
    text.trim().parse().ok().filter(|number| (1..=most).contains(number)).ok_or_else(|| {
        refuse(
            StatusCode::BAD_REQUEST,
            format!("The {what} must be a whole number from 1 to {most}."),
        )
    })
}

impl Settings {
    /// The flags that `dump` and `record` share.
    pub fn pausing(&self) -> Result<Vec<String>, Refusal> {
        if self.native && !self.blocking {
            let reason =
                "Native frames need the program paused, so they cannot go with non-blocking.";
            return Err(refuse(StatusCode::BAD_REQUEST, reason));
        }
        Ok(set([("--native", self.native), ("--blocking", self.blocking)]).collect())
    }

    /// The seconds, and the other flags of `record`.
    pub fn sampling(&self) -> Result<(u32, Vec<String>), Refusal> {
        let mut flags = self.pausing()?;
        let seconds = number("duration in seconds", &self.duration, 60)?;
        flags.push(format!("--rate={}", number("rate in Hz", &self.rate, 1000)?));
        flags.extend(set([("--gil", self.gil), ("--idle", self.idle)]));
        Ok((seconds, flags))
    }

    fn command(&self, name: &str) -> Result<(Command, u32), Refusal> {
        let pid = number("process id", &self.pid, 1 << 22)?;
        let mut command = Command::new(std::env::current_exe().map_err(failure)?);
        command.args([name, "--pid", &pid.to_string()]).stdin(Stdio::null());
        Ok((command, pid))
    }
}

fn set(switches: [(&str, bool); 2]) -> impl Iterator<Item = String> {
    switches.into_iter().filter(|it| it.1).map(|it| it.0.into())
}

/// What the command printed, or why it failed.
fn run(command: &mut Command) -> Result<String, String> {
    let output = Temporary::program(command)
        .output()
        .map_err(|error| format!("cannot run tracewell: {error}"))?;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        "" => Err(format!("the recorder ended with {}", output.status)),
        reason => Err(reason.trim_start_matches("error: ").into()),
    }
}

/// The answer names a trace that is loading for as long as the recording lasts.
async fn record(State(app): State<Arc<App>>, Query(settings): Query<Settings>) -> Answer {
    let (mut command, pid) = settings.command("record")?;
    let (seconds, flags) = settings.sampling()?;
    let folder = Temporary::folder().map_err(|error| failure(format!("The server {error}")))?;
    let title = format!("pid-{pid}.tw");
    let path = folder.join(&title);
    command.args(flags).arg(format!("--duration={seconds}s")).arg("--output").arg(&path);
    let id = app.open(title, None, move |session| {
        run(&mut command)?;
        opening::load(session, &folder, &[path])
    });
    Ok(Json(json!({"trace": id})).into_response())
}

async fn dump(Query(settings): Query<Settings>) -> Answer {
    let (mut command, _) = settings.command("dump")?;
    command.args(settings.pausing()?);
    let refused = |reason| refuse(StatusCode::UNPROCESSABLE_ENTITY, reason);
    let text = blocking(move || run(&mut command).map_err(refused)).await?;
    Ok(Json(json!({"text": text})).into_response())
}

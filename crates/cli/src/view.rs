//! `tracewell view`.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tracewell_server::{Server, Session};

use crate::input::{self, Input};
use crate::remote::Remote;
use crate::terminal;

pub const HOST: &str = "127.0.0.1";

/// Long enough for a wrong path to fail before a browser is opened.
const BEFORE_OPENING: Duration = Duration::from_millis(150);
/// Long enough for an open page to learn why a load failed.
const BEFORE_EXITING: Duration = Duration::from_secs(1);

/// How much of a growing recording is shown: over a million calls.
const LIVE_BYTES: usize = 8 << 20;
const LIVE_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub input: Input,
    /// Listen on this port, and fail if it is busy [default: a free one]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
    /// Listen on this address
    #[arg(long, value_name = "ADDR", default_value = HOST)]
    pub host: String,
    /// Print the link, but do not open a browser
    #[arg(long)]
    pub no_open: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let failure = start(arguments, &mut io::stdout())?;
    let error = failure.recv()?;
    thread::sleep(BEFORE_EXITING);
    Err(error)
}

/// Writes the link to `out`, and goes on serving in the background. What ends that is sent to the result.
pub fn start(
    Arguments { input, port, host, no_open }: Arguments,
    out: &mut dyn Write,
) -> Result<mpsc::Receiver<anyhow::Error>> {
    let server = Server::bind(&host, port).map_err(|error| match port {
        Some(port) => anyhow!(
            "cannot listen on {host} port {port}: {error}; without --port, a free one is taken"
        ),
        None => anyhow!("cannot listen on {host}: {error}"),
    })?;
    let (address, path) = (server.address()?, server.path());
    let url = format!("http://{}{path}", authority(address));
    out.write_all(format!("{url}\n").as_bytes())?;

    let session = Arc::new(Session::new(input.title()));
    let (fail, failure) = mpsc::channel::<anyhow::Error>();
    thread::spawn({
        let (session, fail) = (session.clone(), fail.clone());
        move || server.serve(session).map_err(|error| fail.send(error.into()))
    });
    let remote = Remote::detect();
    if let Some(remote) = &remote {
        terminal::say(&remote.instructions(address, &path));
    }
    thread::spawn(move || {
        load(&input, &session).map_err(|error| {
            session.fail(error.to_string());
            fail.send(error)
        })
    });

    if let Ok(error) = failure.recv_timeout(BEFORE_OPENING) {
        return Err(error);
    }
    if !address.ip().is_loopback() {
        terminal::say(
            "warning: other machines can reach this server, and its traffic is not encrypted",
        );
    }
    if !no_open && remote.is_none() && (!has_display() || open::that_detached(&url).is_err()) {
        terminal::say("Open the link in a browser.");
    }
    Ok(failure)
}

/// Shows the latest part of a recording again and again, for as long as it is written.
fn follow(path: &Path, input: &Input, session: &Session) {
    while tracewell_journal::is_live(path) {
        let start = Instant::now();
        // What a selection asks for may be yet to come. Any lasting fault is told by the last load.
        if let Some(trace) = tracewell_formats::latest(path, LIVE_BYTES)
            .ok()
            .and_then(|trace| trace.select(&input.selection.get()).ok())
        {
            session.show(trace, true);
        }
        thread::sleep(LIVE_PAUSE.max(start.elapsed() * 2));
    }
}

fn load(input: &Input, session: &Session) -> Result<()> {
    if let [path] = &input.paths[..] {
        follow(path, input, session);
    }
    let trace = input.load(session.progress())?;
    input::warn(&trace);
    input.check(&trace)?;
    let (count, what) = match (trace.slices.ts.len(), trace.samples.ts.len()) {
        (0, samples @ 1..) => (samples, "samples"),
        (slices, _) => (slices, "slices"),
    };
    session.show(trace, false);
    terminal::say(&format!(
        "Serving {} {what}. Press Ctrl-C to stop.",
        terminal::grouped(count as u64)
    ));
    Ok(())
}

/// A server that listens on every address is named by its host.
fn authority(address: SocketAddr) -> String {
    match whoami::hostname() {
        Ok(host) if address.ip().is_unspecified() => format!("{host}:{}", address.port()),
        _ => address.to_string(),
    }
}

/// Without one, the system's opener would start a text browser in this terminal.
fn has_display() -> bool {
    let signs = ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER", "WSL_DISTRO_NAME"];
    !cfg!(target_os = "linux") || signs.iter().any(|name| std::env::var_os(name).is_some())
}

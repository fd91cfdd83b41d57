//! `tracewell view`.

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use tracewell_model::{Problem, Severity, Trace};
use tracewell_server::{Offers, Server, Session};

use crate::input::{self, Input};
use crate::remote::Remote;
use crate::{browser, terminal};

pub const HOST: &str = "127.0.0.1";

/// Long enough for a wrong path to fail before a browser is opened.
const BEFORE_OPENING: Duration = Duration::from_millis(150);
/// Long enough for an open page to learn why a load failed.
const BEFORE_EXITING: Duration = Duration::from_secs(1);

/// How much of a growing recording is shown: over a million calls.
const LIVE_BYTES: usize = 8 << 20;
const LIVE_PAUSE: Duration = Duration::from_secs(1);

/// What every command that shows a trace chooses.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub listening: Listening,
}

#[derive(clap::Args)]
pub struct Listening {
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

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false).required_unless_present_any(["allow_record", "folder"])))]
#[group(skip)]
pub struct Flags {
    #[command(flatten)]
    pub shown: Arguments,
    #[command(flatten)]
    page: PageFlags,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "The page")]
struct PageFlags {
    /// Let it record this machine's processes; TRACE may then be left out
    #[arg(long)]
    allow_record: bool,
    /// Let it open any trace under this folder, and not only those that are named
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    sites: Sites,
}

#[derive(clap::Args, Default)]
pub struct Sites {
    /// Where "Open in Perfetto" leads [default: https://ui.perfetto.dev/]
    #[arg(long, value_name = "URL")]
    perfetto_url: Option<String>,
    /// Where "Open in speedscope" leads [default: https://www.speedscope.app/]
    #[arg(long, value_name = "URL")]
    speedscope_url: Option<String>,
}

impl PageFlags {
    fn offers(self) -> Result<Offers> {
        ensure!(!self.allow_record || cfg!(target_os = "linux"), "recording needs Linux");
        let folder = match self.folder {
            Some(folder) => {
                ensure!(folder.is_dir(), "cannot serve {}: it is no folder", folder.display());
                Some(folder.canonicalize()?)
            }
            None => None,
        };
        Ok(Offers { record: self.allow_record, ..self.sites.offers(folder) })
    }
}

impl Sites {
    fn offers(self, folder: Option<PathBuf>) -> Offers {
        Offers {
            folder,
            record: false,
            cluster: None,
            perfetto: self.perfetto_url.unwrap_or("https://ui.perfetto.dev/".into()),
            speedscope: self.speedscope_url.unwrap_or("https://www.speedscope.app/".into()),
        }
    }
}

impl Flags {
    pub fn run(self) -> Result<()> {
        let error = self.start(&mut terminal::stdout())?.recv()?;
        thread::sleep(BEFORE_EXITING);
        Err(error)
    }

    fn start(self, out: &mut dyn Write) -> Result<mpsc::Receiver<anyhow::Error>> {
        let offers = self.page.offers()?;
        serve(self.shown, offers, out)
    }
}

/// Serves the page of a cluster, whose recordings lie in `folder`.
#[cfg(target_os = "linux")]
pub fn cluster(
    cluster: tracewell_cluster::Cluster,
    folder: &Path,
    listening: Listening,
    sites: Sites,
) -> Result<()> {
    let offers = Offers { cluster: Some(cluster), ..sites.offers(Some(folder.canonicalize()?)) };
    let input = Input { paths: Vec::new(), ..Input::whole(folder) };
    Err(serve(Arguments { input, listening }, offers, &mut terminal::stdout())?.recv()?)
}

pub fn run(shown: Arguments) -> Result<()> {
    Flags { shown, page: PageFlags::default() }.run()
}

/// Writes the link to `out`, and goes on serving in the background. What ends that is sent to the result.
#[cfg(target_os = "linux")]
pub fn start(shown: Arguments, out: &mut dyn Write) -> Result<mpsc::Receiver<anyhow::Error>> {
    Flags { shown, page: PageFlags::default() }.start(out)
}

fn serve(
    Arguments { input, listening: Listening { port, host, no_open } }: Arguments,
    offers: Offers,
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
        move || server.serve(session, offers).map_err(|error| fail.send(error.into()))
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
    if !no_open && remote.is_none() && !browser::open(&url) {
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
    match &input.paths[..] {
        [] => {
            session.show(Trace::build(Vec::new())?, false);
            terminal::say("Serving. Press Ctrl-C to stop.");
            return Ok(());
        }
        [path] => follow(path, input, session),
        _ => {}
    }
    let trace = match (input.load(session.progress()), session.shown()) {
        (Ok(trace), Some(shown)) if !trace.is_complete() && events(&trace) < events(&shown) => {
            last_picture(&shown, input, "it has been cut short")
        }
        (Err(error), Some(shown)) if input.paths.iter().all(|path| path.exists()) => {
            last_picture(&shown, input, &error.to_string())
        }
        (loaded, _) => loaded?,
    };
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

fn events(trace: &Trace) -> usize {
    trace.slices.ts.len() + trace.samples.ts.len() + trace.counters.ts.len()
}

/// What is left of a recording that was cut short while it was followed.
fn last_picture(shown: &Trace, input: &Input, cause: &str) -> Trace {
    let mut trace = shown.excerpt(i64::MIN..i64::MAX, &vec![true; shown.tracks.len()]);
    let loss = Problem::new(
        input.title(),
        Severity::Loss,
        "shrank",
        format!("only what was last read of the recording is shown: {cause}"),
    );
    trace.problems.insert(0, loss);
    trace
}

/// A server that listens on every address is named by its host.
fn authority(address: SocketAddr) -> String {
    match whoami::hostname() {
        Ok(host) if address.ip().is_unspecified() => format!("{host}:{}", address.port()),
        _ => address.to_string(),
    }
}

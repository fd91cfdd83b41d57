//! Lists and records a Ray cluster's workers, and keeps the recordings in the served folder.

use std::cmp::Reverse;
use std::fs::OpenOptions;
use std::io::{self, BufWriter};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::json;
use tempfile::{NamedTempFile, TempPath};
use tracewell_cluster::{Choice, Cluster, Dump, Error, News};
use tracewell_formats::Temporary;
use tracewell_formats::export::{self, Request, Target};
use tracewell_model::Trace;

use super::record::Settings;
use super::{Answer, Refusal, blocking, failure, refuse};
use crate::app::App;

pub fn router() -> Router<Arc<App>> {
    Router::new()
        .route("/api/ray/list", get(list))
        .route("/api/ray/recordings", get(recordings))
        .route("/api/ray/record", post(record))
        .route("/api/ray/dump", post(dump))
}

fn served(app: &App) -> Result<(Cluster, PathBuf), Refusal> {
    let off = || refuse(StatusCode::FORBIDDEN, "No cluster is served; start tracewell ray view.");
    app.offers.cluster.clone().zip(app.offers.folder.clone()).ok_or_else(off)
}

fn refused(error: Error) -> Refusal {
    refuse(StatusCode::UNPROCESSABLE_ENTITY, error)
}

/// Runs `work`, and gives the warnings that it brought.
fn heard<T>(
    work: impl FnOnce(&mut dyn FnMut(News)) -> Result<T, Error>,
) -> Result<(T, Vec<String>), Refusal> {
    let mut warnings = Vec::new();
    let result = work(&mut |news| {
        if let News::Warning(text) = news {
            warnings.push(text);
        }
    });
    Ok((result.map_err(refused)?, warnings))
}

async fn list(State(app): State<Arc<App>>) -> Answer {
    let (cluster, _) = served(&app)?;
    let (listing, warnings) =
        blocking(move || heard(|hear| cluster.list(&Choice::default(), hear))).await?;
    let mut answer = serde_json::to_value(listing).map_err(failure)?;
    answer["warnings"] = warnings.into();
    Ok(Json(answer).into_response())
}

/// The newest first.
async fn recordings(State(app): State<Arc<App>>) -> Answer {
    let (_, folder) = served(&app)?;
    let describe = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
        let metadata = entry.metadata().ok().filter(|it| it.is_file())?;
        let time = metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64;
        Some((Reverse(time), name, metadata.len()))
    };
    let mut all: Vec<_> =
        folder.read_dir().map_err(failure)?.flatten().filter_map(describe).collect();
    all.sort_unstable();
    let all = all
        .into_iter()
        .map(|(time, name, bytes)| json!({"name": name, "time_ms": time.0, "bytes": bytes}));
    Ok(Json(all.collect::<Vec<_>>()).into_response())
}

/// Without any, it is the whole cluster.
#[derive(Deserialize)]
struct Chosen {
    job: Option<String>,
    actor: Option<String>,
    task: Option<String>,
    node: Option<String>,
    /// What to call a recording of it.
    name: Option<String>,
}

impl Chosen {
    fn choice(&self) -> Choice {
        let [job, actor, task, node] =
            [&self.job, &self.actor, &self.task, &self.node].map(|it| it.iter().cloned().collect());
        Choice { job, actor, task, node }
    }

    fn stem(&self) -> String {
        let words = self
            .name
            .as_deref()
            .unwrap_or("cluster")
            .split(|it: char| !(it.is_ascii_alphanumeric() || "._".contains(it)));
        let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        format!("{}-{name:.60}", tracewell_cluster::time_stamp())
    }
}

async fn dump(
    State(app): State<Arc<App>>,
    Query(chosen): Query<Chosen>,
    Query(settings): Query<Settings>,
) -> Answer {
    let ((cluster, _), flags) = (served(&app)?, settings.pausing()?);
    let (dumps, warnings) =
        blocking(move || heard(|hear| cluster.dump(&chosen.choice(), &flags, hear))).await?;
    let parts = warnings
        .iter()
        .map(|text| format!("warning: {text}\n"))
        .chain(dumps.iter().map(Dump::text));
    Ok(Json(json!({"text": parts.collect::<Vec<_>>().join("\n")})).into_response())
}

/// The answer comes as the workers start to be sampled, and names a trace that is loading until they have been.
async fn record(
    State(app): State<Arc<App>>,
    Query(chosen): Query<Chosen>,
    Query(settings): Query<Settings>,
) -> Answer {
    let ((cluster, folder), (seconds, flags)) = (served(&app)?, settings.sampling()?);
    let (stem, (started, has_started)) = (chosen.stem(), tokio::sync::oneshot::channel());
    let id = app.open(stem.clone(), None, move |session| {
        let (mut started, mut warnings) = (Some(started), String::new());
        let mut hear = |news| match news {
            News::Started(_) => _ = started.take().map(|started| started.send(())),
            News::Warning(text) => warnings += &format!("\n{text}"),
            _ => {}
        };
        let trace = cluster.record(
            &chosen.choice(),
            Duration::from_secs(seconds.into()),
            &flags,
            &mut hear,
        );
        let trace = trace.map_err(|error| format!("{error}{warnings}"))?;
        keep(&trace, &folder, &stem).map_err(|error| {
            format!(
                "cannot write into {}: {error}; `tracewell ray collect` gets the recording",
                folder.display()
            )
        })?;
        session.show(trace, false);
        Ok(())
    });
    _ = has_started.await;
    Ok(Json(json!({"trace": id})).into_response())
}

fn keep(trace: &Trace, folder: &Path, stem: &str) -> io::Result<()> {
    let create =
        |path: &Path| OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let (file, pending) = Temporary::within(folder, create)?;
    let mut out = BufWriter::new(file);
    let request = Request { target: Target::Parquet, stacks: None, compression: None, title: stem };
    export::write(trace, request, &mut out)?;
    let file = out.into_inner().map_err(io::IntoInnerError::into_error)?;
    let mut file = NamedTempFile::from_parts(file, TempPath::try_from_path(&*pending)?);
    for copy in 1.. {
        let suffix = if copy > 1 { format!(".{copy}") } else { String::new() };
        match file.persist_noclobber(folder.join(format!("{stem}{suffix}.parquet"))) {
            Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => file = taken.file,
            kept => return kept.map(drop).map_err(|failed| failed.error),
        }
    }
    unreachable!("a folder holds finitely many files")
}

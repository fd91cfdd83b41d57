//! Opens more traces: by the path of one that was named or lies under the served folder, or from files that the page sends.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, BodyDataStream, Bytes};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures::StreamExt;
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tracewell_formats::Options;
use tracewell_formats::Temporary;

use super::{Answer, Refusal, failure, refuse};
use crate::app::App;
use crate::session::{Load, Session};

/// Shows `paths`, and calls them by what follows `folder`.
pub fn load(session: &Session, folder: &Path, paths: &[PathBuf]) -> Result<(), String> {
    let short = |text: &str| text.replace(&format!("{}/", folder.display()), "");
    let mut trace = tracewell_formats::load(paths, Options::default(), session.progress())
        .map_err(|error| short(&error.to_string()))?;
    tracewell_analysis::clocks::align(&mut trace);
    trace.sources.iter_mut().for_each(|source| source.path = short(&source.path));
    trace.problems.iter_mut().for_each(|problem| problem.source = short(&problem.source));
    session.show(trace, false);
    Ok(())
}

#[derive(Deserialize)]
pub struct Named {
    path: PathBuf,
}

pub async fn open(State(app): State<Arc<App>>, Query(Named { path }): Query<Named>) -> Answer {
    let Some(folder) = app.offers.folder.clone() else { return open_named(&app, &path).await };
    // One answer for all, which tells nothing of what lies outside. Links are followed first.
    let absent = || {
        let reason = format!("There is no {} under {}.", path.display(), folder.display());
        refuse(StatusCode::NOT_FOUND, reason)
    };
    let is_inside = |path: &Path| {
        path.canonicalize().is_ok_and(|it| it.starts_with(&folder) && (it.is_file() || it.is_dir()))
    };
    let full = folder.join(&path);
    if !is_inside(&full) {
        return Err(absent());
    }
    open_within(&app, folder, full)
}

/// Opens one of the files that the first trace was read from, given the end of its path.
async fn open_named(app: &App, path: &Path) -> Answer {
    let absent = || {
        let reason = format!(
            "{} was not named on the command line. Choose the file from your computer, or start \
             tracewell view with --folder DIR to open any trace under DIR.",
            path.display()
        );
        refuse(StatusCode::NOT_FOUND, reason)
    };
    let first = app.session(0).ok_or_else(absent)?;
    _ = first.load.subscribe().wait_for(|load| !matches!(load, Load::Running)).await;
    let trace = first.shown().filter(|_| path.file_name().is_some()).ok_or_else(absent)?;
    // The path of a stored source is only what its file claims.
    let files =
        trace.sources.iter().map(|source| source.stored_in.as_ref().unwrap_or(&source.path));
    let found = files.map(Path::new).find(|file| file.ends_with(path) && file.is_file());
    let file = found.and_then(|file| file.canonicalize().ok()).ok_or_else(absent)?;
    open_within(app, file.parent().ok_or_else(absent)?.to_owned(), file)
}

/// Opens the file or folder `full`, unless a link in it leads out of `folder`.
fn open_within(app: &App, folder: PathBuf, full: PathBuf) -> Answer {
    let modified = full.metadata().and_then(|file| file.modified()).map_err(failure)?;
    let origin = (full.clone(), modified);
    let title = tracewell_formats::name_of(full.file_name().map_or(&*full, Path::new));
    let id = app.id_of(&origin).unwrap_or_else(|| {
        app.open(title, Some(origin), move |session| {
            let paths = [full];
            let files = tracewell_formats::files(&paths).map_err(|error| error.to_string())?;
            let leaves = |it: &&PathBuf| it.canonicalize().is_ok_and(|it| !it.starts_with(&folder));
            match files.iter().find(leaves) {
                Some(link) => Err(format!("{} leads out of the served folder", link.display())),
                None => load(session, &folder, &paths),
            }
        })
    });
    Ok(Json(json!({"trace": id})).into_response())
}

#[derive(Deserialize)]
pub struct Listed {
    /// JSON: each file's name and size. The body holds them end to end.
    files: String,
}

pub async fn upload(
    State(app): State<Arc<App>>,
    Query(listed): Query<Listed>,
    body: Body,
) -> Answer {
    let files: Vec<(String, u64)> = serde_json::from_str(&listed.files)
        .map_err(|_| wrong("`files` must list a name and a size for each file."))?;
    let title = match &files[..] {
        [] => return Err(wrong("There is no file.")),
        [(name, _)] => name.clone(),
        [(name, _), more @ ..] => format!("{name} and {} more", more.len()),
    };
    let mut body = body.into_data_stream();
    let kept = keep(files, &mut body).await;
    // A browser reads no answer until it has sent all.
    while let Some(Ok(_)) = body.next().await {}
    let (folder, paths) = kept?;
    let id = app.open(title, None, move |session| load(session, &folder, &paths));
    Ok(Json(json!({"trace": id})).into_response())
}

fn wrong(reason: &str) -> Refusal {
    refuse(StatusCode::BAD_REQUEST, reason)
}

/// Writes the files into a new folder.
async fn keep(
    files: Vec<(String, u64)>,
    body: &mut BodyDataStream,
) -> Result<(Temporary, Vec<PathBuf>), Refusal> {
    let folder = Temporary::folder().map_err(|error| failure(format!("The server {error}")))?;
    let (mut chunk, mut paths) = (Bytes::new(), Vec::new());
    for (name, mut left) in files {
        if Path::new(&name).file_name() != Some(name.as_ref()) {
            return Err(wrong(&format!("{name:?} is not the name of a file.")));
        }
        let unwritten = |error| {
            failure(format!("Cannot keep {name} on the server: {}", Temporary::unwritable(error)))
        };
        let path = folder.join(&name);
        let mut file = tokio::fs::File::create_new(&path).await.map_err(unwritten)?;
        while left > 0 {
            if chunk.is_empty() {
                let next = body.next().await.and_then(Result::ok);
                chunk = next.ok_or_else(|| wrong(&format!("{name} arrived only in part.")))?;
            }
            let part = chunk.split_to(left.min(chunk.len() as u64) as usize);
            file.write_all(&part).await.map_err(unwritten)?;
            left -= part.len() as u64;
        }
        file.flush().await.map_err(unwritten)?;
        paths.push(path);
    }
    Ok((folder, paths))
}

//! The trace in other formats: for a download, or for another site.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::json;
use tracewell_formats::export::{self, Request, Stacks, Target};

use super::{Answer, Chosen, blocking, failure, refuse};
use crate::Format;
use crate::app::App;
use crate::exports::{Export, LIFETIME};
use crate::queries::area::Area;
use crate::queries::shown::Shown;

/// The second lets a site on the internet reach a server on a private network.
const ANY_SITE: [(&str, &str); 2] =
    [("access-control-allow-origin", "*"), ("access-control-allow-private-network", "true")];

#[derive(Deserialize)]
pub struct Wanted {
    to: Format,
    #[serde(default)]
    handoff: bool,
}

pub async fn export(
    State(app): State<Arc<App>>,
    chosen: Chosen,
    Query(area): Query<Area>,
    Query(shown): Query<Shown>,
    Query(Wanted { to, handoff }): Query<Wanted>,
) -> Answer {
    let snapshot = chosen.snapshot()?;
    let unfit = |error| refuse(StatusCode::UNPROCESSABLE_ENTITY, error);
    let export =
        blocking(move || Export::new(&snapshot, &area, shown, to, handoff).map_err(unfit)).await?;
    let token = crate::token().map_err(failure)?;
    let url =
        format!("{}/{token}/{}", if handoff { "../handoff" } else { "download" }, export.name);
    let answer = json!({"url": url, "name": export.name, "bytes": export.bytes, "left_out": export.left_out});
    app.exports.lock().insert(token.clone(), Arc::new(export));
    tokio::spawn(async move {
        tokio::time::sleep(LIFETIME).await;
        app.exports.lock().remove(&token);
    });
    Ok(Json(answer).into_response())
}

pub async fn download(
    State(app): State<Arc<App>>,
    Path((token, _)): Path<(String, String)>,
) -> Answer {
    send(&app, &token, false)
}

/// The only route that needs no secret, and the only one that other sites may read.
pub async fn handoff(
    State(app): State<Arc<App>>,
    Path((token, _)): Path<(String, String)>,
) -> impl IntoResponse {
    (ANY_SITE, send(&app, &token, true))
}

pub async fn preflight() -> impl IntoResponse {
    (StatusCode::NO_CONTENT, ANY_SITE)
}

fn send(app: &App, token: &str, is_shared: bool) -> Answer {
    let export = app.exports.lock().get(token).filter(|it| it.is_shared == is_shared).cloned();
    let export = export.ok_or_else(|| refuse(StatusCode::NOT_FOUND, "This link has expired."))?;
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{}\"", export.name)),
    ];
    Ok((headers, export.body()).into_response())
}

/// The graph's script and style are within it. They may load nothing else.
pub async fn flame(chosen: Chosen) -> Answer {
    let policy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";
    chosen
        .answer(move |snapshot| {
            let (stacks, title, mut svg) =
                (Some(Stacks::UntimedFirst), &*snapshot.title, Vec::new());
            let request = Request { target: Target::Svg, stacks, compression: None, title };
            export::write(&snapshot.trace, request, &mut svg)
                .map(|_| {
                    ([(CONTENT_TYPE, "image/svg+xml"), (CONTENT_SECURITY_POLICY, policy)], svg)
                })
                .map_err(|error| refuse(StatusCode::NOT_FOUND, error))
        })
        .await
}

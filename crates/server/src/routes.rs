//! The routes: requests in, answers out.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::json;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

use tracewell_formats::export::{self, Request, Target};

use crate::session::{Load, Session, Snapshot};
use crate::{assets, details, summary, tiles};

const LONGEST_WAIT_MS: u64 = 10_000;
const MOST_TILES: usize = 128;

type Answer = Result<Response, (StatusCode, String)>;

pub fn router(session: Arc<Session>) -> Router {
    Router::new()
        .route("/api/status", get(status))
        .route("/api/trace", get(trace))
        .route("/api/tiles", get(tiles))
        .route("/api/slice", get(slice))
        .route("/api/sample", get(sample))
        .route("/flame.svg", get(flame))
        .fallback(get(assets::serve))
        .layer(CompressionLayer::new().quality(CompressionLevel::Precise(2)))
        .with_state(session)
}

#[derive(Deserialize)]
struct StatusQuery {
    #[serde(default)]
    wait: u64,
    #[serde(default)]
    after: u64,
}

async fn status(State(session): State<Arc<Session>>, Query(query): Query<StatusQuery>) -> Response {
    let mut load = session.load.subscribe();
    let wait = Duration::from_millis(query.wait.min(LONGEST_WAIT_MS));
    let is_news = |load: &Load| {
        matches!(load, Load::Failed(_))
            || load.snapshot().is_some_and(|it| it.generation > query.after)
    };
    _ = tokio::time::timeout(wait, load.wait_for(is_news)).await;
    let load = load.borrow().clone();
    let (generation, live) =
        (load.snapshot().map(|it| it.generation), load.snapshot().is_some_and(|it| it.is_live));
    let (state, error) = match &load {
        Load::Running => ("loading", None),
        Load::Ready(..) => ("ready", None),
        Load::Failed(reason) => ("failed", Some(reason.clone())),
    };
    let (done, total) = (session.progress().done(), session.progress().total());
    Json(json!({"state": state, "title": session.title, "done": done, "total": total, "error": error, "generation": generation, "live": live})).into_response()
}

async fn trace(State(session): State<Arc<Session>>) -> Answer {
    let title = session.title.clone();
    answer(&session, None, move |snapshot| Ok(Json(summary::of(snapshot, &title)).into_response()))
        .await
}

#[derive(Deserialize)]
struct TilesQuery {
    generation: u64,
    keys: String,
}

async fn tiles(State(session): State<Arc<Session>>, Query(query): Query<TilesQuery>) -> Answer {
    if query.keys.split(',').count() > MOST_TILES {
        return Err((
            StatusCode::BAD_REQUEST,
            format!("Ask for at most {MOST_TILES} tiles at once.\n"),
        ));
    }
    answer(&session, Some(query.generation), move |snapshot| {
        let mut body = Vec::new();
        for text in query.keys.split(',') {
            let key = tiles::Key::parse(text)
                .filter(|key| (key.track as usize) < snapshot.trace.tracks.len());
            let key = key.ok_or_else(|| {
                (StatusCode::BAD_REQUEST, format!("{text:?} is not the key of a tile.\n"))
            })?;
            tiles::write(snapshot, key, &mut body);
        }
        Ok(body.into_response())
    })
    .await
}

#[derive(Deserialize)]
struct ItemQuery {
    generation: u64,
    id: u32,
    #[serde(default)]
    brief: bool,
}

async fn slice(State(session): State<Arc<Session>>, Query(query): Query<ItemQuery>) -> Answer {
    answer(&session, Some(query.generation), move |snapshot| {
        found(details::slice(snapshot, query.id, query.brief))
    })
    .await
}

async fn sample(State(session): State<Arc<Session>>, Query(query): Query<ItemQuery>) -> Answer {
    answer(&session, Some(query.generation), move |snapshot| {
        found(details::sample(snapshot, query.id))
    })
    .await
}

/// The graph's script and style are within it. They may load nothing else.
async fn flame(State(session): State<Arc<Session>>) -> Answer {
    let title = session.title.clone();
    answer(&session, None, move |snapshot| {
        let (request, mut svg) = (
            Request {
                target: Target::Svg,
                stacks: Some(export::Stacks::UntimedFirst),
                compression: None,
                title: &title,
            },
            Vec::new(),
        );
        export::write(&snapshot.trace, request, &mut svg)
            .map_err(|error| (StatusCode::NOT_FOUND, format!("{error}\n")))?;
        let policy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";
        Ok(([(CONTENT_TYPE, "image/svg+xml"), (CONTENT_SECURITY_POLICY, policy)], svg)
            .into_response())
    })
    .await
}

fn found(item: Option<serde_json::Value>) -> Answer {
    item.map(|item| Json(item).into_response())
        .ok_or_else(|| (StatusCode::NOT_FOUND, "The trace has no such id.\n".into()))
}

/// Does `work` on the current snapshot, off the threads that serve connections.
async fn answer(
    session: &Session,
    generation: Option<u64>,
    work: impl FnOnce(&Snapshot) -> Answer + Send + 'static,
) -> Answer {
    let Load::Ready(latest, earlier) = session.load.borrow().clone() else {
        return Err((StatusCode::SERVICE_UNAVAILABLE, "The trace is not loaded.\n".into()));
    };
    let is_wanted =
        |it: &Arc<Snapshot>| generation.is_none_or(|generation| generation == it.generation);
    let Some(snapshot) = [latest].into_iter().chain(earlier).find(is_wanted) else {
        return Err((StatusCode::CONFLICT, "The trace has changed; load the page again.\n".into()));
    };
    let done = tokio::task::spawn_blocking(move || work(&snapshot)).await;
    done.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")))?
}

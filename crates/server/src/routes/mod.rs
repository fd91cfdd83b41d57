//! The routes: requests in, answers out.

#[cfg(target_os = "linux")]
mod cluster;
mod findings;
mod opening;
#[cfg(target_os = "linux")]
mod record;
mod sharing;
mod sql;
mod trace;

use std::fmt::Display;
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

use crate::app::App;
use crate::assets;
use crate::session::{Load, Session, Snapshot};

type Refusal = (StatusCode, String);
type Answer = Result<Response, Refusal>;

pub fn router(app: Arc<App>) -> Router {
    let router = Router::new()
        .route("/api/status", get(trace::status))
        .route("/api/trace", get(trace::outline))
        .route("/api/overview", get(trace::overview))
        .route("/api/tiles", get(trace::tiles))
        .route("/api/slice", get(trace::slice))
        .route("/api/sample", get(trace::sample))
        .route("/api/namesakes", get(trace::namesakes))
        .route("/api/flows", get(trace::flows))
        .route("/api/search", get(trace::search))
        .route("/api/summary", get(trace::summary))
        .route("/api/stacks", get(trace::stacks))
        .route("/api/functions", get(trace::functions))
        .route("/api/findings", get(findings::findings))
        .route("/api/path", get(findings::path))
        .route("/api/diff", get(findings::diff))
        .route("/api/sql", post(sql::run).delete(sql::cancel))
        .route("/api/open", post(opening::open))
        .route("/api/upload", post(opening::upload))
        .route("/api/export", post(sharing::export))
        .route("/download/{token}/{name}", get(sharing::download))
        .route("/handoff/{token}/{name}", get(sharing::handoff).options(sharing::preflight))
        .route("/flame.svg", get(sharing::flame));
    #[cfg(target_os = "linux")]
    let router = router.merge(record::router(&app)).merge(cluster::router());
    router
        .fallback(get(assets::serve))
        .layer(CompressionLayer::new().quality(CompressionLevel::Precise(2)))
        .with_state(app)
}

fn refuse(status: StatusCode, reason: impl Display) -> Refusal {
    (status, format!("{reason}\n"))
}

fn failure(reason: impl Display) -> Refusal {
    refuse(StatusCode::INTERNAL_SERVER_ERROR, reason)
}

/// Does `work` off the threads that serve connections.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(failure)?
}

#[derive(Deserialize)]
struct Choice {
    #[serde(default)]
    trace: u64,
    generation: Option<u64>,
}

/// The trace that a request is about, and the generation if it names one.
struct Chosen(Arc<Session>, Option<u64>);

impl FromRequestParts<Arc<App>> for Chosen {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Refusal> {
        let Query(Choice { trace, generation }) = Query::try_from_uri(&parts.uri)
            .map_err(|error| refuse(StatusCode::BAD_REQUEST, error.body_text()))?;
        let closed = || refuse(StatusCode::GONE, "This trace is no longer open; open it again.");
        Ok(Self(app.session(trace).ok_or_else(closed)?, generation))
    }
}

impl Chosen {
    fn snapshot(&self) -> Result<Arc<Snapshot>, Refusal> {
        let Load::Ready(latest, earlier) = self.0.load.borrow().clone() else {
            return Err(refuse(StatusCode::SERVICE_UNAVAILABLE, "The trace is not loaded."));
        };
        let is_wanted = |it: &Arc<Snapshot>| self.1.is_none_or(|wanted| wanted == it.generation);
        let changed =
            || refuse(StatusCode::CONFLICT, "The trace has changed; load the page again.");
        [latest].into_iter().chain(earlier).find(is_wanted).ok_or_else(changed)
    }

    async fn answer<T: IntoResponse>(
        self,
        work: impl FnOnce(&Snapshot) -> T + Send + 'static,
    ) -> Answer {
        let snapshot = self.snapshot()?;
        blocking(move || Ok(work(&snapshot).into_response())).await
    }
}

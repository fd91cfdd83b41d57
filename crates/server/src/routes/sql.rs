//! Queries from the page.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::{Answer, Chosen, blocking, failure, refuse};
use crate::app::App;
use crate::sandbox;

const REMEMBERED: usize = 64;

/// Chosen by the client. A proxy may not pass on that a request was dropped, so cancelling names it.
#[derive(Deserialize)]
pub struct Name {
    id: Option<String>,
}

pub async fn run(
    State(app): State<Arc<App>>,
    chosen: Chosen,
    Query(Name { id }): Query<Name>,
    sql: String,
) -> Answer {
    let trace = chosen.snapshot()?.trace.clone();
    let gigabytes = sandbox::budget(&trace) as f64 / 1e9;
    let work = async {
        let _turn = app.queries.acquire().await;
        let (_child, socket) =
            blocking(move || sandbox::start(trace, &sql).map_err(failure)).await?;
        socket.set_nonblocking(true).map_err(failure)?;
        let mut answer = Vec::new();
        _ = UnixStream::from_std(socket).map_err(failure)?.read_to_end(&mut answer).await;
        let result = serde_json::from_slice::<Result<Value, String>>(&answer).unwrap_or_else(|_| {
            let reason = format!(
                "The query was stopped: it needed more than {gigabytes:.1} GB or 10 minutes, or it \
                 crashed. Narrow it, or use `tracewell query`, which has no limits."
            );
            #[cfg(target_os = "linux")]
            if let Some(limit) = tracewell_formats::memory::limit() {
                return Err(format!("{reason} It may also have run out of memory: {limit}."));
            }
            Err(reason)
        });
        let rows = result.map_err(|reason| refuse(StatusCode::UNPROCESSABLE_ENTITY, reason))?;
        Ok(Json(rows).into_response())
    };
    let mut cancelled = app.cancelled.subscribe();
    tokio::select! {
        answer = work => answer,
        _ = cancelled.wait_for(|all| id.as_ref().is_some_and(|id| all.contains(id))) => {
            Err(refuse(StatusCode::UNPROCESSABLE_ENTITY, "The query was cancelled."))
        }
    }
}

pub async fn cancel(State(app): State<Arc<App>>, Query(Name { id }): Query<Name>) -> Json<()> {
    app.cancelled.send_modify(|all| {
        all.truncate(REMEMBERED);
        id.into_iter().for_each(|id| all.push_front(id));
    });
    Json(())
}

//! Questions to the analyses.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use tracewell_analysis::diff::{Diff, Incomparable};

use super::{Answer, Chosen, refuse};
use crate::app::App;
use crate::queries::findings;
use crate::session::Snapshot;

pub async fn findings(chosen: Chosen) -> Answer {
    chosen.answer(|snapshot| Json(findings::of(snapshot))).await
}

#[derive(Deserialize)]
pub struct Window {
    from: i64,
    until: i64,
}

pub async fn path(chosen: Chosen, Query(Window { from, until }): Query<Window>) -> Answer {
    chosen.answer(move |snapshot| Json(findings::path(snapshot, from, until))).await
}

#[derive(Deserialize)]
pub struct Earlier {
    /// The id of another open trace.
    before: u64,
}

pub async fn diff(
    State(app): State<Arc<App>>,
    chosen: Chosen,
    Query(earlier): Query<Earlier>,
) -> Answer {
    let closed = || refuse(StatusCode::GONE, "The earlier trace is no longer open.");
    let before = Chosen(app.session(earlier.before).ok_or_else(closed)?, None).snapshot()?;
    let work = move |after: &Snapshot| match Diff::of(&before.trace, &after.trace) {
        Ok(diff) => Ok(Json(findings::comparison(&diff))),
        Err(Incomparable(units)) => {
            let [theirs, ours] = units.map(|it| it.as_str());
            Err(refuse(
                StatusCode::BAD_REQUEST,
                format!("That trace is measured in {theirs}, and this one in {ours}."),
            ))
        }
    };
    chosen.answer(work).await
}

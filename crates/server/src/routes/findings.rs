//! Questions to the analyses.

use std::fmt::Display;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use tracewell_analysis::diff::{Diff, Incomparable};
use tracewell_model::Trace;

use super::{Answer, Chosen, Refusal, refuse};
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

/// What the selection of the `other` side keeps of this one, unless they are selected alike already.
fn narrowed_like(side: &Snapshot, other: &Snapshot) -> Result<Option<Trace>, Refusal> {
    let selection = &other.trace.selection;
    let Some(words) = selection.describe().filter(|_| side.trace.selection.is_everything()) else {
        return Ok(None);
    };
    let unfit = |cause: &dyn Display| {
        let reason = format!("The selection ({words}) does not fit {}: {cause}.", side.title);
        refuse(StatusCode::BAD_REQUEST, reason)
    };
    match side.trace.selected(selection) {
        Ok(trace) if trace.tracks.is_empty() => Err(unfit(&"no event lies within it")),
        Ok(trace) => Ok(Some(trace)),
        Err(error) => Err(unfit(&error)),
    }
}

pub async fn diff(
    State(app): State<Arc<App>>,
    chosen: Chosen,
    Query(earlier): Query<Earlier>,
) -> Answer {
    let closed = || refuse(StatusCode::GONE, "The earlier trace is no longer open.");
    let before = Chosen(app.session(earlier.before).ok_or_else(closed)?, None).snapshot()?;
    let work = move |after: &Snapshot| {
        let narrowed_before = narrowed_like(&before, after)?;
        let narrowed_after = narrowed_like(after, &before)?;
        let diff = Diff::of(
            narrowed_before.as_ref().unwrap_or(&before.trace),
            narrowed_after.as_ref().unwrap_or(&after.trace),
        );
        diff.map(|diff| Json(findings::comparison(&diff))).map_err(|Incomparable(units)| {
            let [theirs, ours] = units.map(|unit| unit.as_str());
            let reason = format!("That trace is measured in {theirs}, and this one in {ours}.");
            refuse(StatusCode::BAD_REQUEST, reason)
        })
    };
    chosen.answer(work).await
}

//! Questions about a trace.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Chosen, Refusal, refuse};
use crate::app::App;
use crate::queries::area::Area;
use crate::queries::search::{Matches, Needle};
use crate::queries::stacks::{self, Shape};
use crate::queries::tree::{Tree, TreeKey};
use crate::queries::{details, flows, namesakes, outline, overview, summary};
use crate::session::Load;
use crate::tiles;

const LONGEST_WAIT_MS: u64 = 10_000;
const MOST_TILES: usize = 128;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wait {
    wait: u64,
    after: u64,
}

pub async fn status(
    State(app): State<Arc<App>>,
    Chosen(session, _): Chosen,
    Query(query): Query<Wait>,
) -> Json<Value> {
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
    Json(json!({
        "state": state, "title": session.title, "done": done, "total": total, "error": error,
        "generation": generation, "live": live, "offers": app.offers,
    }))
}

pub async fn outline(chosen: Chosen) -> Answer {
    chosen.answer(|snapshot| Json(outline::of(snapshot)).into_response()).await
}

pub async fn overview(chosen: Chosen) -> Answer {
    chosen.answer(|snapshot| Json(overview::of(snapshot))).await
}

#[derive(Deserialize)]
pub struct Tiles {
    keys: String,
    q: Option<Needle>,
}

pub async fn tiles(chosen: Chosen, Query(Tiles { keys, q }): Query<Tiles>) -> Answer {
    if keys.split(',').count() > MOST_TILES {
        let reason = format!("Ask for at most {MOST_TILES} tiles at once.");
        return Err(refuse(StatusCode::BAD_REQUEST, reason));
    }
    let work = move |snapshot: &crate::session::Snapshot| {
        let tracks = snapshot.trace.tracks.len() + snapshot.index.derived.len();
        let matches = q.map(|needle| Matches::of(snapshot, &needle));
        let tile = |text: &str| {
            let key = tiles::Key::parse(text).filter(|key| (key.track as usize) < tracks);
            let reason = || format!("{text:?} is not the key of a tile.");
            let (key, mut out) =
                (key.ok_or_else(|| refuse(StatusCode::BAD_REQUEST, reason()))?, Vec::new());
            tiles::write(snapshot, key, matches.as_deref(), &mut out);
            Ok(out)
        };
        keys.par_split(',')
            .map(tile)
            .collect::<Result<Vec<_>, Refusal>>()
            .map(|tiles| tiles.concat())
    };
    chosen.answer(work).await
}

#[derive(Deserialize)]
pub struct Item {
    id: u32,
    #[serde(default)]
    brief: bool,
    /// Whether `id` is the one in SQL, which differs in a selection.
    #[serde(default)]
    sql: bool,
    #[serde(default)]
    row: usize,
}

pub async fn slice(chosen: Chosen, Query(item): Query<Item>) -> Answer {
    chosen
        .answer(move |snapshot| {
            let id = if item.sql { snapshot.trace.slice_of(item.id) } else { Some(item.id) };
            found(id.and_then(|id| details::slice(snapshot, id, item.brief)))
        })
        .await
}

pub async fn sample(chosen: Chosen, Query(item): Query<Item>) -> Answer {
    chosen.answer(move |snapshot| found(details::sample(snapshot, item.id, item.row))).await
}

pub async fn namesakes(chosen: Chosen, Query(item): Query<Item>) -> Answer {
    chosen.answer(move |snapshot| found(namesakes::of(snapshot, item.id))).await
}

fn found(item: Option<Value>) -> Result<Json<Value>, Refusal> {
    item.map(Json).ok_or_else(|| refuse(StatusCode::NOT_FOUND, "The trace has no such id."))
}

pub async fn flows(chosen: Chosen, Query(area): Query<Area>) -> Answer {
    chosen.answer(move |snapshot| Json(flows::within(snapshot, &area))).await
}

#[derive(Deserialize)]
pub struct Search {
    q: Needle,
    from: Option<i64>,
    step: Option<i64>,
}

pub async fn search(chosen: Chosen, Query(Search { q, from, step }): Query<Search>) -> Answer {
    chosen
        .answer(move |snapshot| Json(Matches::of(snapshot, &q).answer(snapshot, from, step)))
        .await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Order<Column: Default> {
    sort: Column,
    ascending: bool,
}

pub async fn summary(
    chosen: Chosen,
    Query(area): Query<Area>,
    Query(Order { sort, ascending }): Query<Order<summary::Column>>,
) -> Answer {
    chosen.answer(move |snapshot| Json(summary::of(snapshot, &area, sort, ascending))).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Weighed {
    profile: Option<usize>,
    threads: bool,
}

pub async fn stacks(
    chosen: Chosen,
    Query(area): Query<Area>,
    Query(Weighed { profile, threads }): Query<Weighed>,
    Query(shape): Query<Shape>,
) -> Answer {
    let key = TreeKey { area, profile, by_thread: threads };
    chosen.answer(move |it| Json(stacks::graph(&Tree::of(it, &key), &shape, stacks::SCREEN))).await
}

pub async fn functions(
    chosen: Chosen,
    Query(area): Query<Area>,
    Query(Weighed { profile, threads }): Query<Weighed>,
    Query(Shape { q, .. }): Query<Shape>,
    Query(Order { sort, ascending }): Query<Order<stacks::Column>>,
) -> Answer {
    let key = TreeKey { area, profile, by_thread: threads };
    chosen
        .answer(move |it| Json(stacks::functions(&Tree::of(it, &key), q.as_ref(), sort, ascending)))
        .await
}

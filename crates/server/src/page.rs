//! The viewer and a small trace as one HTML file, which needs no server and loads nothing.
//! `viewer/src/data/embedded.js` reads what is written here.

use std::io::{self, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use serde_json::{Map, Value, json};
use tracewell_model::{NO_TIME, NONE, Row, Trace, TrackKind};

use crate::assets;
use crate::index::{Layer, Shows};
use crate::queries::stacks::{self, Detail, Shape, Towards};
use crate::queries::tree::{Tree, TreeKey};
use crate::queries::{area::Area, details, outline, overview};
use crate::session::Snapshot;
use crate::tiles;

/// A browser holds all of them at once.
const MOST_EVENTS: usize = 500_000;
const MOST_BYTES: usize = 256 << 20;
/// There is no server to ask for more when zooming in.
const DETAIL: Detail = Detail(1e-5, 100_000);
const POLICY: &str = "default-src 'none'; script-src data:; style-src data:; img-src data:";

/// Writes a page that shows `trace`, unless that is too large for one.
pub fn write_page(trace: Arc<Trace>, title: &str, out: &mut dyn Write) -> io::Result<()> {
    let too_large = |size: String| {
        let advice = "select a part, as with --step, --from and --until, or --min-duration";
        Err(io::Error::other(format!("{size}; {advice}")))
    };
    let timed = trace.samples.ts.iter().filter(|&&ts| ts != NO_TIME).count();
    let events = trace.slices.ts.len() + trace.counters.ts.len() + timed;
    if events > MOST_EVENTS {
        return too_large(format!("a page holds {MOST_EVENTS} events, and these are {events}"));
    }
    let data = serde_json::to_vec(&data(&Snapshot::new(trace, title, 1, false)))?;
    if data.len() > MOST_BYTES {
        return too_large(format!("{} MB of data is too much for a page", data.len() / 1_000_000));
    }
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(&data)?;
    let page = html(&BASE64_STANDARD.encode(packed.finish()?)).map_err(io::Error::other)?;
    out.write_all(page.as_bytes())
}

/// The viewer's page, with its files in `data:` addresses.
fn html(data: &str) -> Result<String, String> {
    let mut page = assets::text("index.html")?;
    for path in ["main.js", "main.css", "favicon.svg"] {
        let media_type = mime_guess::from_path(path).first_or_octet_stream();
        let content = BASE64_STANDARD.encode(assets::text(path)?);
        let address = format!("\"data:{media_type};charset=utf-8;base64,{content}\"");
        page = page.replace(&format!("\"{path}\""), &address);
    }
    let more = format!(
        "<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\" />\n\
         <script type=\"text/plain\" id=\"embedded\">{data}</script>\n<title>"
    );
    Ok(page.replacen("<title>", &more, 1))
}

fn data(snapshot: &Snapshot) -> Value {
    let (trace, slices, samples) =
        (&snapshot.trace, &snapshot.trace.slices, &snapshot.trace.samples);
    let present = |id: u32| (id != NONE).then_some(id);
    let args = trace.args.all(&slices.event).into_iter().map(|args| args.map(details::pairs));
    let labels = trace.names.labels().iter().map(|it| (it.name, it.category, it.kind));
    let frames = trace.frames.iter().map(|it| (present(it.parent), it.name, it.file, it.line));
    let strings = &trace.names.strings;
    let has_chart = samples.ts.iter().any(|&ts| ts != NO_TIME);
    json!({
        "trace": outline::of(snapshot),
        "overview": overview::of(snapshot),
        "stacks": graphs(snapshot),
        "tracks": tracks(snapshot),
        "strings": strings.ids().map(|id| strings.get(id)).collect::<Vec<_>>(),
        "colours": snapshot.index.colours,
        "labels": labels.collect::<Vec<_>>(),
        "slices": {
            "label": &slices.label[..],
            "parent": slices.parent.iter().map(|&id| present(id)).collect::<Vec<_>>(),
            "args": args.collect::<Vec<_>>(),
        },
        "flows": (0..trace.flows.kind.len())
            .map(|at| (trace.flows.slice_out[at], trace.flows.slice_in[at], trace.flows.kind[at]))
            .collect::<Vec<_>>(),
        "samples": (0..if has_chart { samples.ts.len() } else { 0 })
            .map(|at| (samples.track[at], present(samples.frame[at]), samples.weight[at], samples.unit[at]))
            .collect::<Vec<_>>(),
        "frames": frames.filter(|_| has_chart).collect::<Vec<_>>(),
    })
}

/// Every flame graph of the whole, by `PROFILE.THREADS.TOWARDS`.
fn graphs(snapshot: &Snapshot) -> Map<String, Value> {
    let mut graphs = Map::new();
    for profile in (0..snapshot.trace.profiles().len()).map(Some).chain([None]) {
        for by_thread in [false, true] {
            let tree = Tree::of(snapshot, &TreeKey { area: Area::default(), profile, by_thread });
            for (towards, name) in [(Towards::Callees, "callees"), (Towards::Callers, "callers")] {
                let graph = stacks::graph(&tree, &Shape { towards, ..Shape::default() }, DETAIL);
                graphs.insert(format!("{}.{by_thread}.{name}", json!(profile)), graph);
            }
        }
    }
    graphs
}

/// What each track's tiles are made from: rows of spans, a counter's values, or a device's busy times.
fn tracks(snapshot: &Snapshot) -> Vec<Value> {
    let (trace, samples) = (&snapshot.trace, &snapshot.trace.samples);
    let times = |track: u32, times: &[i64]| -> Vec<i64> {
        times.iter().map(|&ts| snapshot.relative(track, ts)).collect()
    };
    let row = |layer: Layer, row: &Row| {
        json!({
            "id": row.ids().map(|at| layer.id(at)).collect::<Vec<_>>(),
            "start": times(row.track, &layer.ts[row.ids()]),
            "dur": layer.dur[row.ids()],
            "self_dur": layer.self_dur[row.ids()],
            "name": row.ids().map(|at| layer.name(at)).collect::<Vec<_>>(),
            "flags": row.ids().map(|at| tiles::flags(trace, layer, at)).collect::<Vec<_>>(),
            "depth": row.depth,
        })
    };
    let rows = |layer: Layer, track| {
        layer.rows_on(track).iter().map(|it| row(layer, it)).collect::<Vec<_>>()
    };
    let own = trace.tracks.iter().zip(0..).map(|(track, id)| {
        let content = track.content.clone();
        match track.kind {
            TrackKind::Thread | TrackKind::Async => json!({"rows": rows(snapshot.slices(), id)}),
            TrackKind::Counter => {
                let values = &trace.counters.value[content.clone()];
                json!({"start": times(id, &trace.counters.ts[content]), "value": values})
            }
            TrackKind::Samples => {
                let ids = if trace.is_timed(track) { content } else { 0..0 };
                let leaf = |at: usize| {
                    trace.frames.get(samples.frame[at] as usize).map_or(0, |it| it.name)
                };
                let ticks = json!({
                    "id": ids.clone().collect::<Vec<_>>(),
                    "start": times(id, &samples.ts[ids.clone()]),
                    "name": ids.map(leaf).collect::<Vec<_>>(),
                });
                let rows: Vec<_> = [ticks].into_iter().chain(rows(snapshot.calls(), id)).collect();
                json!({"rows": rows})
            }
        }
    });
    let derived = snapshot.index.derived.iter().map(|derived| match &derived.shows {
        Shows::Steps(steps, numbers) => {
            json!({"rows": rows(steps.layer(trace), derived.beside), "numbers": numbers})
        }
        Shows::Utilisation(busy, _) => {
            json!({"start": times(derived.beside, &busy.start), "end": times(derived.beside, &busy.end)})
        }
    });
    own.chain(derived).collect()
}

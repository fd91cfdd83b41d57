//! Joins the workers' recordings: each gets its node, its actor's name, Ray's tasks and our clock.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use serde::Deserialize;
use tracewell_formats::Options;
use tracewell_model::args::Writer;
use tracewell_model::draft::{DraftTrack, Span};
use tracewell_model::{Draft, Ending, Kind, Severity, Trace};

use crate::{Error, News};

#[derive(Deserialize)]
pub(crate) struct Gathered {
    nodes: Vec<Node>,
    workers: Vec<Worker>,
    tasks: Vec<Task>,
    /// Whether the recordings of other processes are unwanted.
    #[serde(default)]
    only_workers: bool,
    /// Whether the workers were expected to outlive their recordings.
    #[serde(default)]
    is_attached: bool,
}

#[derive(Deserialize)]
struct Node {
    id: String,
    name: String,
    clock_offset_ns: i64,
    files: Vec<Fetched>,
}

#[derive(Deserialize)]
struct Fetched {
    name: String,
    path: PathBuf,
}

#[derive(Deserialize)]
struct Worker {
    node: String,
    pid: u32,
    name: String,
}

/// Its times are on its node's clock.
#[derive(Deserialize)]
struct Task {
    node: String,
    pid: u32,
    name: String,
    start_ns: i64,
    end_ns: Option<i64>,
    args: serde_json::Map<String, serde_json::Value>,
}

/// Nothing, if there is no recording. `warnings` become problems of the trace.
pub(crate) fn build(
    Gathered { nodes, workers, mut tasks, only_workers, is_attached }: Gathered,
    mut warnings: Vec<String>,
    hear: &mut dyn FnMut(News),
) -> Result<Option<Trace>, Error> {
    let workers: HashMap<_, _> =
        workers.iter().zip(0..).map(|(it, at)| ((&*it.node, it.pid), (at, it))).collect();
    tasks.sort_by(|a, b| (&a.node, a.pid, a.start_ns).cmp(&(&b.node, b.pid, b.start_ns)));
    let tasks: HashMap<_, _> = (tasks.chunk_by(|a, b| (&a.node, a.pid) == (&b.node, b.pid)))
        .map(|own| ((&*own[0].node, own[0].pid), own))
        .collect();
    let mut drafts = Vec::new();
    let mut warn = |text: String| {
        hear(News::Warning(text.clone()));
        warnings.push(text);
    };
    for (node, place) in nodes.iter().zip(0..) {
        for file in &node.files {
            let name = format!("{}:{}", node.name, file.name);
            let mut draft =
                match tracewell_formats::read(&name, File::open(&file.path)?, Options::default()) {
                    Ok(draft) => draft,
                    Err(cause) => {
                        warn(format!("{name} is left out: {cause}"));
                        continue;
                    }
                };
            let mut order = None;
            for process in 0..draft.processes.len() {
                let pid = draft.processes[process].pid.as_ref().and_then(|pid| pid.parse().ok());
                let key = (&*node.id, pid.unwrap_or(0));
                if let Some(&(at, worker)) = workers.get(&key) {
                    order = order.or(Some(at));
                    rename(&mut draft, process, &worker.name);
                    // Of one that was killed, its recorder has spoken.
                    let has_exited =
                        |it: &Ending| it.pid.parse() == Ok(key.1) && it.signal.is_none();
                    if is_attached && draft.endings.iter().any(has_exited) {
                        warn(format!(
                            "{} (pid {} on {}): it ended during the recording",
                            worker.name, key.1, node.name
                        ));
                    }
                }
                add_tasks(&mut draft, process as u32, tasks.get(&key).copied().unwrap_or(&[]));
                draft.processes[process].clock_offset_ns = node.clock_offset_ns;
            }
            draft.base_ns = draft.base_ns.saturating_add(node.clock_offset_ns);
            draft.host = Some(node.name.clone());
            if order.is_some() || !only_workers {
                drafts.push(((place, order.unwrap_or(usize::MAX)), draft));
            }
        }
    }
    drafts.sort_by_key(|draft| draft.0);
    if drafts.is_empty() {
        return Ok(None);
    }
    let trace = Trace::build(drafts.into_iter().map(|draft| draft.1).collect());
    let mut trace = trace.map_err(|error| Error::Refused(error.to_string()))?;
    let told = warnings
        .into_iter()
        .map(|message| tracewell_model::Problem::new("Ray", Severity::Note, "cluster", message));
    trace.problems.extend(told);
    Ok(Some(trace))
}

fn rename(draft: &mut Draft, process: usize, name: &str) {
    let process = &mut draft.processes[process];
    process.name = Some(name.into());
    let endings = draft.endings.iter_mut().filter(|it| Some(&it.pid) == process.pid.as_ref());
    endings.for_each(|ending| ending.name = name.into());
}

/// Cuts the tasks to the time in which their worker was recorded.
fn add_tasks(draft: &mut Draft, process: u32, tasks: &[Task]) {
    let own = draft.tracks.iter().filter(|track| !tasks.is_empty() && track.process == process);
    let times = own.flat_map(|track| {
        let spans = track.spans.iter().flat_map(|span| [span.ts, span.ts + span.dur.max(0)]);
        spans
            .chain(track.values.iter().map(|value| value.0))
            .chain(track.samples.iter().map(|it| it.ts))
    });
    let (first, last) =
        times.fold((i64::MAX, i64::MIN), |(first, last), ts| (first.min(ts), last.max(ts)));
    let (mut spans, mut args) = (Vec::new(), Writer::default());
    for task in
        tasks.iter().filter(|it| it.start_ns <= last && it.end_ns.is_none_or(|end| end >= first))
    {
        let (event, ts) = (draft.events, task.start_ns.max(first));
        let end = task.end_ns.filter(|&end| end <= last && !task.args.contains_key("error"));
        draft.unfinished.extend(end.is_none().then_some(event));
        let dur = task.end_ns.unwrap_or(last).clamp(ts, last) - ts;
        spans.push(Span {
            ts,
            dur,
            label: draft.names.intern(&task.name, "ray", Kind::Task),
            event,
        });
        let mut members = task.args.clone();
        members.extend(
            (ts > task.start_ns).then(|| ("began_ns_earlier".into(), (ts - task.start_ns).into())),
        );
        args.push(event, serde_json::Value::from(members).to_string().as_bytes());
        draft.events += 1;
    }
    draft.args.append(args.finish(), 0);
    let name = Some("Ray tasks".into());
    draft.tracks.push(DraftTrack {
        process,
        name,
        sort_index: i64::MIN,
        spans,
        ..Default::default()
    });
}

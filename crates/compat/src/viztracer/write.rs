//! VizTracer's file: Chrome JSON in which a call is named with its place, and the source files beside it.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use serde_json::{Value, json};
use tracewell_model::json::quote;
use tracewell_model::{LabelId, SliceId, Timestamp, Trace, TrackKind};

use super::flags::Flags;
use crate::Micros;

/// The version whose layout this follows, which `vizviewer` asks for.
const VERSION: &str = "1.1.1";

pub fn json(trace: &Trace, flags: &Flags, out: &mut dyn Write) -> io::Result<()> {
    let (slices, start) =
        (&trace.slices, trace.extent.map_or(Timestamp::ZERO, |extent| extent.start));
    let id = |id: &Option<String>| id.as_ref().and_then(|id| id.parse::<u64>().ok()).unwrap_or(0);
    let (mut args, mut functions) = (trace.args.reader(), BTreeMap::new());
    let mut members: HashMap<(LabelId, Vec<u8>), String> = HashMap::new();
    let mut overflow = trace.problems.iter().any(|problem| problem.kind == "ring");
    let mut separator = "";
    out.write_all(br#"{"traceEvents":["#)?;
    let processes = trace.tracks.chunk_by(|a, b| a.process == b.process);
    for tracks in processes.take(if flags.ignore_multiprocess { 1 } else { usize::MAX }) {
        let process = &trace.processes[tracks[0].process];
        let (pid, threads) =
            (id(&process.pid), tracks.iter().filter(|track| track.kind == TrackKind::Thread));
        let names = threads.clone().map(|track| ("thread_name", id(&track.tid), &track.name));
        let title = if tracks[0].process.index() == 0 {
            Some("MainProcess".into())
        } else {
            process.name.clone()
        };
        for (what, tid, name) in [("process_name", pid, &title)].into_iter().chain(names) {
            let name = name.clone().unwrap_or_else(|| tid.to_string());
            let event =
                json!({"ph": "M", "pid": pid, "tid": tid, "name": what, "args": {"name": name}});
            write!(out, "{}{event}", std::mem::replace(&mut separator, ",\n"))?;
        }
        // VizTracer keeps the calls that ended last.
        let mut kept: Vec<SliceId> = threads.flat_map(|track| trace.slices_on(track)).collect();
        if let Some(older @ 1..) = kept.len().checked_sub(flags.tracer_entries as usize) {
            kept.select_nth_unstable_by_key(older, |&slice| {
                (slices.end(slice), std::cmp::Reverse(slices.depth[slice]))
            });
            kept.drain(..older);
            overflow = true;
        }
        kept.sort_unstable_by_key(|&slice| slices.event[slice]);
        for slice in kept {
            let (label, raw) =
                (slices.label[slice], args.raw(slices.event[slice]).unwrap_or_default());
            let rest = members.entry((label, raw.to_vec())).or_insert_with(|| {
                let (name, args) =
                    (trace.names.name(label), serde_json::from_slice(raw).unwrap_or(Value::Null));
                match (trace.names.category(label), args["file"].as_str()) {
                    ("python", Some(file)) => {
                        let name = format!("{name} ({file}:{})", args["line"]);
                        functions.insert(name.clone(), (file.to_owned(), args["line"].clone()));
                        format!(r#""name":{}"#, quote(&name))
                    }
                    _ if args.is_null() => format!(r#""name":{}"#, quote(name)),
                    _ => format!(r#""name":{},"args":{args}"#, quote(name)),
                }
            });
            let (tid, ts, dur) = (
                id(&trace.tracks[slices.track[slice]].tid),
                Micros((slices.ts[slice] - start).ns()),
                Micros(slices.dur[slice].ns()),
            );
            write!(
                out,
                ",\n{{\"pid\":{pid},\"tid\":{tid},\"ts\":{ts},\"ph\":\"X\",\"cat\":\"fee\",\"dur\":{dur},{rest}}}"
            )?;
        }
    }
    let mut files = BTreeMap::new();
    functions.retain(|_, (file, _)| {
        let read = || {
            std::fs::read_to_string(
                Some(&*file).filter(|file| std::path::Path::new(file).is_file())?,
            )
            .ok()
        };
        files
            .entry(file.clone())
            .or_insert_with(|| read().map(|text| (text.matches('\n').count(), text)))
            .is_some()
    });
    let files: BTreeMap<_, _> = files
        .into_iter()
        .filter_map(|(file, read)| read.map(|(lines, text)| (file, (text, lines))))
        .collect();
    let metadata = json!({"overflow": overflow, "version": VERSION, "baseTimeNanoseconds": start});
    writeln!(
        out,
        "],\n\"viztracer_metadata\":{metadata},\n\"file_info\":{}}}",
        json!({"files": files, "functions": functions})
    )
}

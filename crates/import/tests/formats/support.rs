//! Reads traces from memory, and shows their tables as lines of text.

use std::path::{Path, PathBuf};

use tracewell_import::{Error, Options};
use tracewell_io::Progress;
use tracewell_model::{FrameId, SliceId, Trace};

pub fn read_with(bytes: &[u8], options: Options) -> Option<Trace> {
    let parsed = tracewell_import::read("test", bytes, options).ok()?;
    Some(Trace::build(vec![parsed]).unwrap())
}

pub fn read(bytes: impl AsRef<[u8]>) -> Trace {
    read_with(bytes.as_ref(), Options::default()).expect("a trace")
}

pub fn error_text(bytes: impl AsRef<[u8]>) -> String {
    tracewell_import::read("test", bytes.as_ref(), Options::default())
        .expect_err("no trace")
        .to_string()
}

/// Loads files of these names and contents, as if the user had named each.
pub fn load(files: &[(&str, &[u8])]) -> Result<Trace, Error> {
    let directory = tempfile::tempdir().unwrap();
    let paths: Vec<PathBuf> = files.iter().map(|(name, _)| directory.path().join(name)).collect();
    paths.iter().zip(files).for_each(|(path, (_, bytes))| std::fs::write(path, bytes).unwrap());
    tracewell_import::load(&paths, Options::default(), &Progress::default())
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(name))
        .unwrap()
}

pub fn as_parquet(trace: &Trace) -> Vec<u8> {
    let mut bytes = Vec::new();
    tracewell_export::write_parquet(trace, &mut bytes).unwrap();
    bytes
}

/// `root;leaf weight unit`, with `at time` if it has one.
pub fn samples(trace: &Trace) -> Vec<String> {
    let samples = &trace.samples;
    let show = |at: usize| {
        let name = |frame: FrameId| trace.names.strings.get(trace.frames[frame].name);
        let mut stack: Vec<&str> = trace.stack(samples.frame[at]).map(name).collect();
        stack.reverse();
        let time = samples.time(at);
        let time = time.map(|ts| format!(" at {ts}")).unwrap_or_default();
        format!("{} {} {}{time}", stack.join(";"), samples.weight[at], samples.unit[at].as_str())
    };
    (0..samples.ts.len()).map(show).collect()
}

/// A trace of these events, each given without its braces and with `'` for `"`. An event is on
/// thread 1 of process 1 unless it says otherwise.
pub fn document(members: &str, events: &[&str]) -> String {
    let events: Vec<_> =
        events.iter().map(|event| format!("{{'pid':1,'tid':1,{event}}}")).collect();
    format!("{{{members}'traceEvents':[\n{}\n]}}", events.join(",\n")).replace('\'', "\"")
}

pub fn trace(events: &[&str]) -> Trace {
    read(document("", events))
}

/// One line for each slice, in order of time and then of the file.
pub fn each_slice(trace: &Trace, show: impl Fn(SliceId) -> String) -> Vec<String> {
    let mut order: Vec<SliceId> = trace.slices.ids().collect();
    order.sort_by_key(|&at| (trace.slices.ts[at], trace.slices.event[at]));
    order.into_iter().map(show).collect()
}

/// `name start..end` in microseconds, with a `?` if unfinished and `in parent` if nested.
pub fn slices(trace: &Trace) -> Vec<String> {
    each_slice(trace, |at| {
        let slices = &trace.slices;
        let (start, end) = (slices.ts[at].ns() / 1000, slices.end(at).ns() / 1000);
        let open = if slices.unfinished[at] { "?" } else { "" };
        let parent = match trace.parent(at) {
            None => String::new(),
            Some(parent) => format!(" in {}", trace.name(parent)),
        };
        format!("{} {start}..{end}{open}{parent}", trace.name(at))
    })
}

pub fn args(trace: &Trace) -> Vec<String> {
    each_slice(trace, |at| trace.args.reader().json(trace.slices.event[at]).unwrap_or_default())
}

pub fn flows(trace: &Trace) -> Vec<String> {
    let flows = &trace.flows;
    let show = |at: usize| {
        format!(
            "{} -> {} {}",
            trace.name(flows.slice_out[at]),
            trace.name(flows.slice_in[at]),
            flows.kind[at].as_str()
        )
    };
    let mut flows: Vec<_> = (0..flows.kind.len()).map(show).collect();
    flows.sort();
    flows
}

/// `severity kind xcount`.
pub fn problems(trace: &Trace) -> Vec<String> {
    trace
        .problems
        .iter()
        .map(|problem| format!("{} {} x{}", problem.severity.as_str(), problem.kind, problem.count))
        .collect()
}

/// Everything that a user can see of a trace.
pub fn tables(trace: &Trace) -> Vec<String> {
    let (slices, mut args) = (&trace.slices, trace.args.reader());
    let mut order: Vec<SliceId> = slices.ids().collect();
    order.sort_by_key(|&at| slices.event[at]);
    let mut lines: Vec<String> = order
        .into_iter()
        .map(|at| {
            let label = slices.label[at];
            let names = (
                trace.names.name(label),
                trace.names.category(label),
                trace.names.label(label).kind,
            );
            let times = (slices.ts[at], slices.dur[at], slices.self_dur[at], slices.unfinished[at]);
            let position = (slices.track[at], slices.depth[at], slices.parent[at]);
            format!("{at} {names:?} {times:?} {position:?} {:?}", args.json(slices.event[at]))
        })
        .collect();
    lines.extend(
        trace
            .frames
            .iter()
            .map(|frame| format!("{:?} {}", frame.parent, trace.names.strings.get(frame.name))),
    );
    lines.push(format!("{:?}", (&trace.sources, &trace.processes, &trace.tracks, &trace.rows)));
    lines.push(format!("{:?}", (&trace.counters, &trace.samples, &trace.flows, trace.span)));
    lines.push(format!("{:?}", trace.problems));
    lines
}

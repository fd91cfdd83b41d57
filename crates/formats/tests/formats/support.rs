//! Reads traces from memory, and shows their tables as lines of text.

use std::path::{Path, PathBuf};

use tracewell_formats::export::{self, Request, Target};
use tracewell_formats::{Error, Options, Progress};
use tracewell_model::{NONE, Trace};

pub fn read_with(bytes: &[u8], options: Options) -> Option<Trace> {
    let draft = tracewell_formats::read("test", bytes, options).ok()?;
    Some(Trace::build(vec![draft]).unwrap())
}

pub fn read(bytes: impl AsRef<[u8]>) -> Trace {
    read_with(bytes.as_ref(), Options::default()).expect("a trace")
}

pub fn refusal(bytes: impl AsRef<[u8]>) -> String {
    tracewell_formats::read("test", bytes.as_ref(), Options::default())
        .expect_err("no trace")
        .to_string()
}

/// Loads files of these names and contents, as if the user had named each.
pub fn load(files: &[(&str, &[u8])]) -> Result<Trace, Error> {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<PathBuf> = files.iter().map(|(name, _)| folder.path().join(name)).collect();
    paths.iter().zip(files).for_each(|(path, (_, bytes))| std::fs::write(path, bytes).unwrap());
    tracewell_formats::load(&paths, Options::default(), &Progress::default())
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(name))
        .unwrap()
}

/// `None` if the trace has nothing that the format holds.
pub fn written(trace: &Trace, target: Target) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let request = Request { target, stacks: None, compression: None, title: "test" };
    export::write(trace, request, &mut bytes).ok().map(|_| bytes)
}

/// `root;leaf weight unit`, with `at time` if it has one.
pub fn samples(trace: &Trace) -> Vec<String> {
    let samples = &trace.samples;
    let show = |at: usize| {
        let name = |frame: u32| trace.names.strings.get(trace.frames[frame as usize].name);
        let mut stack: Vec<&str> = trace.stack(samples.frame[at]).map(name).collect();
        stack.reverse();
        let time = Some(samples.ts[at]).filter(|&ts| ts != tracewell_model::NO_TIME);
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
pub fn each_slice(trace: &Trace, show: impl Fn(usize) -> String) -> Vec<String> {
    let mut order: Vec<usize> = (0..trace.slices.ts.len()).collect();
    order.sort_by_key(|&at| (trace.slices.ts[at], trace.slices.event[at]));
    order.into_iter().map(show).collect()
}

/// `name start..end` in microseconds, with a `?` if unfinished and `in parent` if nested.
pub fn slices(trace: &Trace) -> Vec<String> {
    each_slice(trace, |at| {
        let slices = &trace.slices;
        let (start, end) = (slices.ts[at] / 1000, (slices.ts[at] + slices.dur[at]) / 1000);
        let open = if slices.unfinished.value(at) { "?" } else { "" };
        let parent = match slices.parent[at] {
            NONE => String::new(),
            parent => format!(" in {}", trace.name(parent)),
        };
        format!("{} {start}..{end}{open}{parent}", trace.name(at as u32))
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
    let mut order: Vec<usize> = (0..slices.ts.len()).collect();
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
            let times =
                (slices.ts[at], slices.dur[at], slices.self_dur[at], slices.unfinished.value(at));
            let place = (slices.track[at], slices.depth[at], slices.parent[at]);
            format!("{at} {names:?} {times:?} {place:?} {:?}", args.json(slices.event[at]))
        })
        .collect();
    lines.extend(
        trace
            .frames
            .iter()
            .map(|frame| format!("{} {}", frame.parent, trace.names.strings.get(frame.name))),
    );
    lines.push(format!("{:?}", (&trace.sources, &trace.processes, &trace.tracks, &trace.rows)));
    lines.push(format!("{:?}", (&trace.counters, &trace.samples, &trace.flows, trace.span)));
    lines.push(format!("{:?}", trace.problems));
    lines
}

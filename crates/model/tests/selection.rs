//! Selecting from a whole trace and from its shards.

use tracewell_model::parsed::{ParsedProcess, ParsedTrack, Span};
use tracewell_model::{Kind, Nanos, ParsedFile, Selection, Timestamp, Trace, WALL_CLOCK_NS};

/// One thread of one rank, with slices given as name, start and duration.
fn file(rank: i32, slices: &[(&str, i64, i64)]) -> ParsedFile {
    let mut file = ParsedFile { rank: Some(rank), base_ns: WALL_CLOCK_NS, ..Default::default() };
    let spans = slices.iter().zip(0..).map(|(&(name, ts, dur), event)| Span {
        ts,
        dur,
        label: file.names.intern(name, "", Kind::Host),
        event,
    });
    file.tracks.push(ParsedTrack { spans: spans.collect(), ..Default::default() });
    file.processes.push(ParsedProcess::default());
    file.events = slices.len() as u32;
    file
}

fn files() -> Vec<ParsedFile> {
    vec![
        file(0, &[("main", 0, 100), ("step 1", 0, 40), ("step 2", 50, 40), ("add", 60, 10)]),
        file(1, &[("early", 10, 10), ("late", 70, 10)]),
    ]
}

fn names(trace: &Trace) -> Vec<String> {
    trace.slices.ids().map(|slice| trace.name(slice).to_owned()).collect()
}

#[test]
fn a_selection_clips_enclosing_slices_and_keeps_shown_ids() {
    let selection = Selection { steps: Some(2..=2), ..Default::default() };
    let trace = Trace::build(files()).unwrap().select(&selection).unwrap();
    assert_eq!(names(&trace), ["main", "step 2", "add", "late"]);
    let shown: Vec<u32> = trace.slices.ids().map(|slice| trace.shown_id(slice).raw()).collect();
    assert_eq!(shown, [0, 2, 3, 5]);
    let main = trace.within_selection(trace.slices.ids().start);
    assert_eq!((main.ts, main.dur), (Timestamp(WALL_CLOCK_NS + 50), Nanos(40)));
}

#[test]
fn a_shard_without_steps_uses_those_of_other_shards() {
    let selection = Selection { steps: Some(1..=1), ..Default::default() };
    let shards: Vec<Trace> =
        files().into_iter().map(|file| Trace::build(vec![file]).unwrap()).collect();
    let metadata: Vec<_> =
        shards.iter().map(|shard| shard.selection_metadata(&selection)).collect();
    let with_offsets: Vec<_> = metadata.iter().map(|shard| (shard, &[Nanos::ZERO][..])).collect();
    let steps = selection.resolve(shards[0].span, &with_offsets).unwrap();
    let kept = shards.into_iter().map(|shard| names(&shard.select_shard(&selection, &steps)));
    assert_eq!(kept.collect::<Vec<_>>(), [vec!["main", "step 1"], vec!["early"]]);
}

#[test]
fn a_missing_step_is_reported_with_those_that_exist() {
    let selection = Selection { steps: Some(7..=9), ..Default::default() };
    let error = Trace::build(files()).unwrap().select(&selection).unwrap_err();
    assert_eq!(error.to_string(), "the trace has no step 7; it has 1..2");
}

//! Summaries that are made apart, and sent as text, combine as those of one trace do.

use std::path::PathBuf;

use serde_json::{Value, json};
use tracewell_analysis::coverage::Coverage;
use tracewell_analysis::explain::{Cause, Explanation, Summary, combine, summarise};
use tracewell_formats::{Options, Progress};
use tracewell_model::Trace;

/// Steps of 10 ms: `work_us` of work, and then a collective until the step's end.
fn rank(rank: i64, work_us: i64) -> Value {
    let step = |number: i64| {
        let slice = |name: &str, ts: i64, dur: i64| {
            json!({"ph": "X", "cat": "user_annotation", "name": name, "pid": 1, "tid": 1,
                   "ts": rank * 1_000_000 + number * 10_000 + ts, "dur": dur})
        };
        [
            slice(&format!("ProfilerStep#{number}"), 0, 10_000),
            slice("relax", 0, work_us),
            slice("gloo:all_reduce", work_us, 10_000 - work_us),
        ]
    };
    json!({"distributedInfo": {"rank": rank}, "traceEvents": (0..5).flat_map(step).collect::<Vec<_>>()})
}

fn load(paths: &[PathBuf]) -> Trace {
    tracewell_formats::load(paths, Options::default(), &Progress::default()).unwrap()
}

#[test]
fn each_rank_is_summarised_where_its_file_lies() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [(0, 3_800), (1, 9_800), (2, 3_800)].map(|(number, work_us)| {
        let path = folder.path().join(format!("{number}.json"));
        std::fs::write(&path, rank(number, work_us).to_string()).unwrap();
        path
    });
    let sent = paths.chunks(1).map(|path| serde_json::to_string(&summarise(&load(path))).unwrap());
    let summaries: Vec<Summary> =
        sent.flat_map(|text| serde_json::from_str::<Vec<Summary>>(&text).unwrap()).collect();
    let combined = combine(&summaries, Coverage::new(&[], None));
    let [apart, together] = [combined, Explanation::of(&load(&paths))].map(|it| {
        it.findings
            .into_iter()
            .map(|it| (it.cause, it.rank, it.saving, it.title))
            .collect::<Vec<_>>()
    });
    assert_eq!(apart, together);
    let (cause, rank, saving, title) = &apart[0];
    assert_eq!((*cause, *rank, *saving), (Cause::LateRank, Some(1), 0.6));
    assert!(title.contains("9.80ms in `relax`"), "{title}");
}

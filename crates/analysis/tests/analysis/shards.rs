//! Summaries that are made shard by shard give the same results as one shard with all the files.

use serde_json::to_value;
use tracewell_analysis::coverage::Coverage;
use tracewell_analysis::explain::{ExplainSummary, Explanation, PlacedSummary};
use tracewell_analysis::shards::{DatasetLayout, ShardKey, ShardMetadata, place_only_shard};
use tracewell_analysis::stats::{Stats, StatsSummary};
use tracewell_model::{Nanos, Selection, Timestamp, Trace};

use crate::builder::{Program, STEP_COUNT, ranks_with_a_late_one, together};

fn one_shard() -> Trace {
    let mut trace = together(ranks_with_a_late_one());
    place_only_shard(&mut trace);
    trace
}

fn three_shards() -> [Trace; 3] {
    let (mut shards, everything) =
        (ranks_with_a_late_one().map(Program::build), Selection::default());
    let describe = |shard| ShardMetadata::new(String::new(), shard, &everything, false);
    let metadata = shards.each_ref().map(describe);
    let layout = DatasetLayout::new(&metadata.each_ref(), &everything).unwrap();
    for (index, shard) in shards.iter_mut().enumerate() {
        layout.placement(index).apply(shard);
    }
    shards
}

#[test]
fn the_layout_aligns_clocks_and_moves_the_span_and_the_extent() {
    let (whole, shards) = (one_shard(), three_shards());
    let offsets = |trace: &Trace| {
        trace.processes.iter().map(|process| process.clock_offset_ns).collect::<Vec<_>>()
    };
    assert_eq!(offsets(&whole), [0, -1, -2].map(Nanos::from_secs));
    assert_eq!(shards.iter().flat_map(offsets).collect::<Vec<_>>(), offsets(&whole));
    assert_eq!(whole.span.unwrap().duration(), Nanos::from_millis(10) * STEP_COUNT);
    for trace in shards.iter().chain([&whole]) {
        assert_eq!((trace.span, trace.extent), (whole.span, whole.span));
    }
}

#[test]
fn stats_are_the_same_in_whatever_order_shards_are_merged() {
    let (shards, mut merged) = (three_shards(), StatsSummary::default());
    for file in [2, 0, 1] {
        merged.merge(StatsSummary::new(&shards[file], ShardKey { file, ..ShardKey::default() }));
    }
    let stats = Stats::new(merged, shards[0].span, Coverage::new(&[], None));
    assert_eq!(to_value(stats).unwrap(), to_value(Stats::from_trace(&one_shard())).unwrap());
}

#[test]
fn stats_are_rounded_only_on_request() {
    let trace = one_shard();
    assert_eq!(Stats::from_trace(&trace).quantile_error, None);
    let mut summary = StatsSummary::new(&trace, ShardKey::default());
    summary.round();
    let mut merged = StatsSummary::default();
    merged.merge(summary);
    let stats = Stats::new(merged, trace.span, Coverage::from_trace(&trace));
    assert_eq!(stats.quantile_error, Some(1.0 / 128.0));
}

#[test]
fn explanations_are_the_same_after_summaries_are_sent() {
    let summaries = three_shards().map(|shard| {
        let sent = serde_json::to_string(&ExplainSummary::new(&shard, true)).unwrap();
        PlacedSummary {
            summary: serde_json::from_str(&sent).unwrap(),
            slice_count: shard.slices.len() as u64,
            offsets: vec![Timestamp::ZERO - shard.span.unwrap().start],
        }
    });
    let merged = Explanation::merge(summaries.into(), Coverage::new(&[], None));
    let whole = Explanation::from_trace(&one_shard());
    assert_eq!(to_value(&merged).unwrap(), to_value(&whole).unwrap());
    let id = whole.findings[0].evidence[0];
    let [merged, whole] = [&merged, &whole].map(|explanation| explanation.evidence(id).unwrap());
    assert_eq!((&merged.name, merged.start_ns), (&whole.name, whole.start_ns));
}

//! Several sources on one timeline.

use tracewell_model::Trace;

use crate::support::{document, load, problems};

const NOON: i64 = 1_750_000_000_000_000_000;

/// Each source has one slice, at the microsecond given.
fn merged(sources: &[(&str, i64)]) -> Trace {
    let files: Vec<_> = (sources.iter().enumerate())
        .map(|(at, (members, ts))| {
            let event = format!("'ph':'X','name':'work','ts':{ts},'dur':1");
            (at.to_string(), document(members, &[&event]))
        })
        .collect();
    load(&files.iter().map(|(name, text)| (&**name, text.as_bytes())).collect::<Vec<_>>()).unwrap()
}

fn offsets(trace: &Trace) -> Vec<i64> {
    trace.processes.iter().map(|process| process.clock_offset_ns.ns()).collect()
}

#[test]
fn ranks_are_in_order_and_equal_pids_stay_apart() {
    let rank = |rank: i32, host: &str| {
        format!(
            "'baseTimeNanoseconds':{NOON},'distributedInfo':{{'rank':{rank}}},'host_name':'{host}',"
        )
    };
    let trace = merged(&[(&rank(10, "c"), 0), (&rank(2, "b"), 5), (&rank(1, "a"), 9)]);
    let processes: Vec<_> = trace
        .processes
        .iter()
        .map(|process| {
            (
                process.rank.unwrap(),
                process.host.as_deref().unwrap(),
                process.pid.as_deref().unwrap(),
            )
        })
        .collect();
    assert_eq!(processes, [(1, "a", "1"), (2, "b", "1"), (10, "c", "1")]);
    assert_eq!(trace.slices.ts.raw(), [NOON + 9000, NOON + 5000, NOON]);
    assert_eq!(offsets(&trace), [0; 3]);
    assert!(trace.problems.is_empty());
}

#[test]
fn a_source_without_a_wall_clock_starts_with_the_others_and_keeps_its_times() {
    let trace = merged(&[("", 7), (&format!("'baseTimeNanoseconds':{NOON},"), 2)]);
    assert_eq!(trace.slices.ts.raw(), [7000, NOON + 2000]);
    assert_eq!(offsets(&trace), [NOON - 5000, 0]);
    assert_eq!(problems(&trace), ["note no_wall_clock x1"]);
}

#[test]
fn without_any_wall_clock_all_start_with_the_earliest() {
    assert_eq!(offsets(&merged(&[("", 7), ("", 2)])), [-5000, 0]);
    assert!(merged(&[("", 7)]).problems.is_empty());
}

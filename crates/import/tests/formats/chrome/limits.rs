//! The stated limits, and shapes that a quadratic step would never finish.

use std::fmt::Write;

use tracewell_io::MAX_EVENT_BYTES;
use tracewell_io::json::MAX_NESTING;

use crate::support::{problems, read, slices, trace};

const AFTER: &str = "'ph':'X','name':'after','ts':5,'dur':1";

#[test]
fn nesting_is_read_up_to_the_limit_and_refused_past_it() {
    for (open, close) in [("[", "]"), ("{'a':", "}"), ("[{'a':", "}]")] {
        let nested = |depth: usize| {
            format!(
                "'ph':'i','name':'deep','ts':1,'args':{}1{}",
                open.repeat(depth),
                close.repeat(depth)
            )
        };
        let within = MAX_NESTING / close.len();
        assert_eq!(slices(&trace(&[&nested(within), AFTER])), ["deep 1..1", "after 5..6"]);
        for depth in [within + 1, 1_000_000] {
            let trace = trace(&[&nested(depth), AFTER]);
            assert_eq!(slices(&trace), ["after 5..6"]);
            assert_eq!(problems(&trace), ["loss event_too_deep x1"]);
        }
    }
}

#[test]
fn an_event_is_read_up_to_the_limit_and_refused_past_it() {
    let event = |length: usize| {
        format!("'ph':'i','name':'big','ts':1,'args':{{'text':'{}'}}", "x".repeat(length))
    };
    assert_eq!(slices(&trace(&[&event(MAX_EVENT_BYTES - 100), AFTER])), ["big 1..1", "after 5..6"]);
    let trace = trace(&[&event(MAX_EVENT_BYTES), AFTER]);
    assert_eq!(slices(&trace), ["after 5..6"]);
    assert_eq!(problems(&trace), ["loss event_too_big x1"]);
}

#[test]
fn megabytes_of_near_misses_are_searched_quickly() {
    for junk in ["{\"a\":\"x ", "{\"name\":\"x ", "{", "[", "\"", ":[{", "{\"a\":[1,", "{ ", "\\"] {
        let trace = trace(&[&format!("'ph':?{}\n", junk.repeat(2_000_000 / junk.len())), AFTER]);
        assert_eq!(slices(&trace), ["after 5..6"], "{junk}");
    }
}

fn lines(count: usize, event: impl Fn(usize) -> String) -> String {
    (0..count).fold(String::new(), |mut text, at| {
        writeln!(text, "{{{}}}", event(at).replace('\'', "\"")).unwrap();
        text
    })
}

#[test]
fn events_cut_short_inside_an_array_do_not_each_cost_the_rest_of_the_file() {
    let event = |at: usize| match at % 2000 {
        0 => r#"{"ph":"X","args":{"shape":[1"#.to_owned(),
        _ => format!(r#"{{"ph":"X","ts":{at},"dur":1}}"#),
    };
    let trace = read(format!("[{}]", (0..400_000).map(event).collect::<Vec<_>>().join(",")));
    assert_eq!(trace.slices.len(), 400_000 - 200);
    let damaged = trace.problems.iter().filter(|problem| problem.kind == "damaged_event");
    assert!(damaged.map(|problem| problem.count).sum::<u64>() >= 198);
}

#[test]
fn a_trace_inside_another_object_is_found() {
    for count in [1, 10_000] {
        let events = vec![r#"{"ph":"i","ts":1}"#; count].join(",");
        let trace = read(format!(r#"{{"status":"ok","result":{{"traceEvents":[{events}]}}}}"#));
        assert_eq!((trace.slices.len(), trace.is_complete()), (count, true));
    }
}

#[test]
fn a_million_deep_stack_loads() {
    let whole = lines(1_000_000, |at| format!("'ph':'X','ts':{at},'dur':{}", 2 * (1_000_000 - at)));
    let paired = lines(2_000_000, |at| {
        format!("'ph':'{}','name':'f','ts':{at}", if at < 1_000_000 { 'B' } else { 'E' })
    });
    for file in [whole, paired] {
        let trace = read(file);
        assert_eq!(
            (trace.rows.len(), trace.slices.depth[999_999], trace.slices.parent[999_999].raw()),
            (1_000_000, 999_999, 999_998)
        );
    }
}

#[test]
fn a_hundred_thousand_tracks_or_lanes_load() {
    let threads =
        read(lines(100_000, |at| format!("'ph':'X','pid':{},'tid':{at},'ts':0,'dur':1", at / 2)));
    assert_eq!((threads.processes.len(), threads.tracks.len()), (50_000, 100_000));

    let stairs = lines(100_000, |at| format!("'ph':'X','ts':{at},'dur':200000"));
    let crossing = lines(200_000, |at| {
        format!(
            "'ph':'{}','name':'{}','ts':{at}",
            if at < 100_000 { 'B' } else { 'E' },
            at % 100_000
        )
    });
    let operations = lines(200_000, |at| {
        format!("'ph':'{}','id':{},'ts':{at}", if at < 100_000 { 'b' } else { 'e' }, at % 100_000)
    });
    for file in [stairs, crossing, operations] {
        assert_eq!(read(file).rows.last().map(|row| (row.lane, row.depth)), Some((99_999, 0)));
    }
}

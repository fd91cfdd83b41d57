//! Sampled profiles that are text, as users save them.

use crate::support::{problems, read, samples, slices};

const FOLDED: &str = "main (a.py:1);load (a.py:7) 3\nmain (a.py:1);café 2\n";

const PERF: &str = "\
my app 10/11 [000] 5.000001: 250 cpu-clock:
\t  4005d4 leaf+0x14 (/bin/app)
\t  4005f0 main+0x10 (/bin/app)

my app 10/11 [000] 5.000002: 250 cpu-clock:
\t  4005e0 other+0x4 (/bin/app)
\t  4005f0 main+0x10 (/bin/app)

my app 10/11 [000] 5.000003: 250 cpu-clock:
\t  4005f8 main+0x18 (/bin/app)

";

const SPEEDSCOPE: &str = r#"{"$schema": "https://www.speedscope.app/file-format-schema.json",
"shared": {"frames": [{"name": "main"}, {"name": "café"}]},
"profiles": [
{"type": "sampled", "name": "s", "unit": "milliseconds", "samples": [[0, 1], [0], [0, 1]], "weights": [1.5, 2, 1]},
{"type": "evented", "name": "e", "unit": "microseconds", "events": [
{"type": "O", "at": 1, "frame": 0}, {"type": "O", "at": 2, "frame": 1},
{"type": "C", "at": 4, "frame": 1}, {"type": "C", "at": 9, "frame": 0}]}]}"#;

const CPUPROFILE: &str = r#"{"nodes": [
{"id": 1, "callFrame": {"functionName": "(root)", "url": "", "lineNumber": -1}, "children": [2]},
{"id": 2, "callFrame": {"functionName": "main", "url": "a.js", "lineNumber": 0}, "children": [3]},
{"id": 3, "callFrame": {"functionName": "café", "url": "a.js", "lineNumber": 4}}],
"startTime": 100, "endTime": 160, "samples": [3, 2], "timeDeltas": [10, 20]}"#;

/// The text as it is, with a byte-order mark, with CRLF, and in UTF-16.
fn assert_samples(text: &str, expected: &[&str]) {
    let wide = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [Vec<u8>; 4] =
        [text.into(), format!("\u{feff}{text}").into(), text.replace('\n', "\r\n").into(), wide];
    for (at, form) in forms.iter().enumerate() {
        let trace = read(form);
        assert_eq!(samples(&trace), expected, "form {at}");
        assert!(trace.is_complete(), "form {at}");
    }
}

#[test]
fn folded_stacks() {
    assert_samples(FOLDED, &["main;load 3 count", "main;café 2 count"]);
    assert_eq!(read(FOLDED).frames[1].line, Some(7));
    assert_eq!(samples(&read("[unknown];main 3\n")), ["[unknown];main 3 count"]);
}

#[test]
fn perf_script() {
    assert_samples(
        PERF,
        &[
            "main;leaf 250 ns at 5000001000",
            "main;other 250 ns at 5000002000",
            "main 250 ns at 5000003000",
        ],
    );
    assert_eq!(read(PERF).tracks[0].name.as_deref(), Some("my app"));
}

#[test]
fn a_perf_stack_without_its_root_is_dropped_and_told() {
    let trace = read(&PERF[..PERF.rfind("main+0x10").unwrap()]);
    assert_eq!(samples(&trace), ["main;leaf 250 ns at 5000001000"]);
    assert_eq!(problems(&trace), ["loss cut_event x1"]);
}

#[test]
fn speedscope() {
    assert_samples(
        SPEEDSCOPE,
        &["main;café 1500000 ns", "main 2000000 ns", "main;café 1000000 ns"],
    );
    assert_eq!(slices(&read(SPEEDSCOPE)), ["main 1..9", "café 2..4 in main"]);
}

#[test]
fn a_cut_speedscope_file_keeps_its_open_calls() {
    let trace = read(&SPEEDSCOPE[..SPEEDSCOPE.find(r#""at": 9"#).unwrap()]);
    assert_eq!(slices(&trace), ["main 1..4?", "café 2..4 in main"]);
    assert!(!trace.is_complete());
}

#[test]
fn cpuprofile() {
    assert_samples(CPUPROFILE, &["main;café 1 count at 110000", "main 1 count at 130000"]);
}

#[test]
fn folded_stacks_with_two_counts_get_a_note() {
    let kinds =
        |text| read(text).problems.into_iter().map(|problem| problem.kind).collect::<Vec<_>>();
    assert_eq!(kinds("a;b 3 4\na;c 0 9\n"), ["two_counts"]);
    assert_eq!(kinds("a;worker 3 4\na;c 9\n"), [""; 0]);
}

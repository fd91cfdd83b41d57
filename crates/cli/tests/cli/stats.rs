//! `stats`, on traces small enough to work out by hand.

use serde_json::{Value, json};

use crate::support::Scratch;

/// On one device: two kernels that overlap, a collective that outlasts them, and two copies.
const DEVICE: &str = r#"{"traceEvents": [
{"ph":"X","cat":"cpu_op","name":"main","pid":1,"tid":1,"ts":0,"dur":100},
{"ph":"X","cat":"cpu_op","name":"load","pid":1,"tid":1,"ts":5,"dur":20},
{"ph":"X","cat":"kernel","name":"gemm","pid":0,"tid":7,"ts":10,"dur":20,"args":{"device":0,"stream":7}},
{"ph":"X","cat":"kernel","name":"gemm","pid":0,"tid":8,"ts":25,"dur":10,"args":{"device":0,"stream":8}},
{"ph":"X","cat":"kernel","name":"ncclDevKernel_AllReduce","pid":0,"tid":9,"ts":30,"dur":12,"args":{"device":0,"stream":9}},
{"ph":"X","cat":"gpu_memcpy","name":"Memcpy HtoD","pid":0,"tid":7,"ts":40,"dur":4,"args":{"device":0,"stream":7,"bytes":6000}},
{"ph":"X","cat":"gpu_memcpy","name":"Memcpy HtoD","pid":0,"tid":7,"ts":60,"dur":1,"args":{"device":0,"stream":7,"bytes":4000}}
]}"#;

fn stats(trace: &str, flags: &[&str]) -> Value {
    let (status, out, error) =
        Scratch::new(trace).run(&[&["stats", "trace.json", "--json"], flags].concat());
    assert_eq!(status, 0, "{error}");
    serde_json::from_str(&out).unwrap()
}

fn pick(row: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|&key| row[key].clone()).collect()
}

fn named<'a>(stats: &'a Value, name: &str) -> &'a Value {
    stats["slices"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
}

#[test]
fn overlapping_device_work_counts_once() {
    let stats = stats(DEVICE, &[]);
    let keys = ["span_ns", "busy_ns", "compute_ns", "communication_ns", "copy_ns", "share"];
    assert_eq!(
        pick(&stats["devices"][0], &keys),
        json!([51_000, 35_000, 25_000, 7_000, 3_000, 0.35])
    );
    let keys = ["count", "bytes", "median_bytes", "bytes_per_second"];
    assert_eq!(pick(&stats["copies"][0], &keys), json!([2, 10_000, 5_000, 2e9]));
    assert_eq!(pick(named(&stats, "main"), &["self_ns", "share"]), json!([80_000, 0.8]));
}

#[test]
fn a_window_clips() {
    let stats = stats(DEVICE, &["--from", "20us", "--until", "28us"]);
    assert_eq!(pick(named(&stats, "main"), &["total_ns", "self_ns"]), json!([8_000, 3_000]));
    assert_eq!(named(&stats, "gemm")["total_ns"], 11_000);
    assert_eq!(pick(&stats["devices"][0], &["busy_ns", "share"]), json!([8_000, 1.0]));
}

#[test]
fn mean_median_and_p99() {
    let event = |at: u64| json!({"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": at * 100_000, "dur": at * at});
    let stats = stats(&Value::from_iter((1..=200).map(event)).to_string(), &[]);
    assert_eq!(
        pick(named(&stats, "a"), &["mean_ns", "median_ns", "p99_ns"]),
        json!([13_433_500, 10_100_500, 198 * 198_000])
    );
}

#[test]
fn recursion_counts_once_in_a_total() {
    let stats = stats("main;walk;walk 3\nmain;walk;leaf 1\n", &[]);
    let keys = ["name", "self", "total"];
    assert_eq!(pick(&stats["profiles"][0]["functions"][0], &keys), json!(["walk", 3, 4]));
}

#[test]
fn the_text_fits_a_terminal_and_holds_no_control_character() {
    let name = format!(r"\u001b[2J{}", "long ".repeat(100));
    let (status, out, _) =
        Scratch::new(DEVICE.replace("gemm", &name)).run(&["stats", "trace.json", "--top", "1"]);
    assert_eq!(status, 0);
    assert!(out.lines().all(|line| line.chars().count() <= 120 && !line.contains('\x1b')), "{out}");
    assert!(out.contains("2.00GB/s") && out.contains("and 1 more; --top lists them"), "{out}");
}

#[test]
fn a_malformed_selection_is_wrong_usage() {
    for flags in [
        &["--from", "soon"][..],
        &["--from", "2s", "--until", "1s"],
        &["--step", "3..1"],
        &["--rank", "a"],
    ] {
        assert_eq!(
            Scratch::new(DEVICE).run(&[&["stats", "trace.json"], flags].concat()).0,
            2,
            "{flags:?}"
        );
    }
}

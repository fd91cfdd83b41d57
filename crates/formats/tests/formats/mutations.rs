//! Whatever is done to a file, it is refused or gives a sound trace that every writer takes.

use std::io::Read;

use fastrand::Rng;
use tracewell_formats::export::Target;
use tracewell_formats::{Options, container};
use tracewell_model::{NONE, Selection, Trace};

use crate::profiles::{CPUPROFILE, FOLDED, PERF, SPEEDSCOPE};
use crate::support::{fixture, read_with, written};

const ROUNDS: u64 = 150;

const TARGETS: [Target; 7] = [
    Target::Chrome,
    Target::Perfetto,
    Target::Speedscope,
    Target::Folded,
    Target::Pprof,
    Target::Svg,
    Target::Parquet,
];

/// Numbers at the edge of what fits, as text and as a varint.
const EXTREMES: [&[u8]; 6] = [
    b"-1",
    b"1e308",
    b"4294967295",
    b"9223372036854775807",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
];

fn mutate(random: &mut Rng, bytes: &mut Vec<u8>) {
    let at = random.usize(..bytes.len());
    let end = (at + random.usize(1..40)).min(bytes.len());
    match random.u8(..8) {
        0 => bytes.truncate(at + 1),
        1 => _ = bytes.splice(at..end, [0]),
        2 => _ = bytes.splice(at..at, bytes[at..end].to_vec()),
        3 => _ = bytes.splice(at..=at, random.choice(EXTREMES).unwrap().iter().copied()),
        4 => bytes[at..]
            .iter_mut()
            .zip(random.choice(EXTREMES).unwrap())
            .for_each(|(old, new)| *old = *new),
        5 => bytes[at] ^= 1 << random.u8(..8),
        _ => bytes[at] = random.u8(..),
    }
}

fn assert_sound(trace: &Trace) {
    let slices = &trace.slices;
    for at in 0..slices.ts.len() {
        assert!((0..=slices.dur[at]).contains(&slices.self_dur[at]));
        if let Some(parent) = trace.ancestors(at as u32).next().map(|parent| parent as usize) {
            assert!(slices.ts[parent] <= slices.ts[at]);
            assert!(slices.ts[at] + slices.dur[at] <= slices.ts[parent] + slices.dur[parent]);
        }
    }
    for args in trace.args.all(&slices.event).into_iter().flatten() {
        assert!(serde_json::from_str::<serde::de::IgnoredAny>(&args).is_ok(), "{args}");
    }
    for &leaf in trace.samples.frame.iter().filter(|&&leaf| leaf != NONE) {
        assert!(trace.stack(leaf).nth(trace.frames.len()).is_none(), "a stack has a cycle");
    }
}

fn survives(file: &[u8]) {
    let mut whole = Vec::new();
    container::open(Box::new(file)).unwrap().read_to_end(&mut whole).unwrap();
    let mut opened = 0;
    for seed in 0..ROUNDS {
        println!("seed {seed}");
        let (mut random, mut bytes) = (Rng::with_seed(seed), whole.clone());
        (0..random.u8(1..4)).for_each(|_| mutate(&mut random, &mut bytes));
        let Some(trace) = read_with(&bytes, Options::default()) else { continue };
        opened += 1;
        assert_sound(&trace);
        if let Some(again) = written(&trace, random.choice(TARGETS).unwrap())
            .and_then(|file| read_with(&file, Options::default()))
        {
            assert_sound(&again);
        }
        let window = Selection { from: Some(random.i64(0..1_000_000)), ..Default::default() };
        trace.select(&window).iter().for_each(assert_sound);
    }
    assert!(opened > ROUNDS / 10, "only {opened} opened");
}

macro_rules! tests {
    ($($name:ident: $file:expr,)*) => {
        $(#[test]
        fn $name() {
            survives($file.as_ref());
        })*
    };
}

tests! {
    cpuprofile: CPUPROFILE,
    firefox: fixture("samply/busy.json.gz"),
    folded: FOLDED,
    journal: fixture("journal/v1.tw.gz"),
    journal_devices: fixture("journal/v1-devices.tw.gz"),
    legion: fixture("legion/heat-1007.gz"),
    nsys: fixture("nsys/stand-in-new.sqlite"),
    onetrace: fixture("intel/onetrace.json"),
    parquet: fixture("stored/version-1.parquet"),
    perf: PERF,
    perfetto: fixture("perfetto/pipeline.pftrace"),
    perfetto_of_chromium: fixture("chromium/page.pftrace.gz"),
    pprof: fixture("go/cpu.pb.gz"),
    ray: fixture("ray/timeline.json.gz"),
    speedscope: SPEEDSCOPE,
    unitrace: fixture("intel/unitrace-rank0.json"),
    xplane: fixture("tensorflow/train.xplane.pb"),
}

//! Device work in journals that the real writer has made.

use std::sync::Arc;

use tracewell_journal::{CHUNK, Category, Control, Identity, Journal, Record, Settings, Stream};
use tracewell_model::{Nanos, SliceId, Trace};

use crate::support::read;

const SECOND: u64 = 1_000_000_000;

/// Three launches, of which two finish. Their work is in an earlier chunk, and `early` ns too early.
fn example(early: u64) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("run.tw");
    let journal =
        Arc::new(Journal::create(&path, Settings::default(), Control::default()).unwrap());
    let name = |category, name, file| {
        u64::from(journal.define(|id| Record::Name { id, category, name, file, line: 0 }))
    };
    let identity = Identity::from_pid(std::process::id());
    let process = journal.define(|id| identity.record(id, true)).into();
    let [mut collector, mut launcher] = [1, 2].map(|tid| {
        let thread = journal.define(|id| Record::Thread { id, process, tid, name: "" }).into();
        let mut stream = Stream::claim(&journal).unwrap();
        stream.push(Record::Enter { thread, run: 0, depth: 0 });
        stream
    });
    let queue = |id| Record::Queue { id, process, device: 1, stream: 8, name: "GPU 1 stream 7" };
    let (queue, call) =
        (journal.define(queue).into(), name(Category::Api, "launch", "cuda_driver"));
    let kernels = ["_Z5firstv", "ncclDevKernel_AllReduce", "third"];
    let kernels = kernels.map(|kernel| name(Category::Kernel, kernel, ""));
    for (name, launch) in kernels.into_iter().zip(1..) {
        launcher.push(Record::Begin { time: journal.now(), name: call });
        launcher.push(Record::Launch { launch, queue, name });
        launcher.push(Record::Detail { args: r#"{"stream":7}"# });
        launcher.push(Record::End { time: journal.now() });
    }
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    for launch in [2, 1] {
        let (name, start) = (kernels[launch as usize - 1], now + launch * 10 * SECOND - early);
        collector.push(Record::Work { launch, queue, name, start, dur: 10 * SECOND + 1, args: "" });
    }
    journal.write_definition(Record::ProcessExit { process, ticks: journal.now().0, status: 10 });
    drop((collector, launcher));
    journal.finish().unwrap();
    std::fs::read(path).unwrap()
}

fn find(trace: &Trace, name: &str) -> SliceId {
    trace.slices.ids().find(|&slice| trace.name(slice) == name).unwrap()
}

#[test]
fn work_that_is_too_early_moves_behind_its_launch_and_keeps_its_order() {
    let trace = read(example(1000 * SECOND));
    let [call, first, second] =
        ["launch", "first()", "ncclDevKernel_AllReduce"].map(|name| find(&trace, name));
    let (ts, dur) = (&trace.slices.ts, &trace.slices.dur);
    assert_eq!((ts[first], dur[first]), (ts[call], Nanos(10 * SECOND as i64)));
    assert_eq!(ts[second], ts[first] + dur[first]);
}

#[test]
fn a_launch_without_work_is_unfinished_and_listed_in_the_exit() {
    let trace = read(example(0));
    let third = find(&trace, "third");
    assert_eq!((trace.slices.dur[third], trace.slices.unfinished[third]), (Nanos::ZERO, true));
    assert_eq!(trace.slices.unfinished.count_set(), 1);
    let exit = trace.exits().next().unwrap();
    let left: Vec<_> =
        exit.unfinished.iter().map(|work| (&*work.name, work.queue.as_deref())).collect();
    assert_eq!(left, [("third", Some("GPU 1 stream 7"))]);
    assert_eq!((trace.tracks[0].device, trace.tracks[0].stream), (Some(1), Some(7)));
    assert_eq!(trace.args.reader().json(0).unwrap(), r#"{"kernel":"first()","stream":7}"#);
}

#[test]
fn changed_bytes_never_keep_it_from_opening() {
    let (file, mut random) = (example(0), fastrand::Rng::with_seed(6));
    for _ in 0..1500 {
        let mut changed = file.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(1..5) * CHUNK + random.usize(64..200);
            let length = *random.choice(&[1, 1, 9]).unwrap();
            changed[at..at + length].fill(if length > 1 { 0xff } else { random.u8(..) });
        }
        assert_eq!(read(changed).sources[0].format, "tracewell");
    }
}

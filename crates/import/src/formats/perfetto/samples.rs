//! Stack samples: those of `traced_perf`, and Chrome's own.

use tracewell_io::protobuf::Field;
use tracewell_model::{NONE, TrackKind, Unit};

use super::scope::Scope;
use super::sequence::repeated;
use super::tracks::TrackRef;
use crate::schema::perfetto::table;

/// A `PerfSample`.
pub(super) fn perf(sample: Field, weight: i64, mut scope: Scope) {
    scope.builder.report_losses(
        "dropped_samples",
        sample.number_in(17),
        "the kernel dropped a sample",
    );
    // Samples without a thread describe the profiler itself.
    let Some(tid) = sample.get(3) else { return };
    let track_ref = TrackRef::Thread((scope.machine, sample.number_in(2) as i64), tid.int());
    add(track_ref, scope.ts, sample.get(4).map(|id| id.value), weight, &mut scope);
}

/// A `StreamingProfilePacket`, whose samples are of its sequence's thread.
pub(super) fn streamed(packet: Field, mut scope: Scope) {
    let (pid, tid) = scope.sequence.thread.unwrap_or_default();
    for (stack, delta) in repeated(Some(packet), 1).zip(repeated(Some(packet), 2)) {
        scope.sequence.microseconds = scope.sequence.microseconds.saturating_add(delta as i64);
        let ts = scope.microseconds(scope.sequence.microseconds);
        add(TrackRef::Thread((scope.machine, pid), tid), ts, Some(stack), 1, &mut scope);
    }
}

fn add(track_ref: TrackRef, ts: Option<i64>, stack: Option<u64>, weight: i64, scope: &mut Scope) {
    if ts.is_none() {
        return scope.lose_time();
    }
    let (track, leaf) =
        (scope.track(track_ref, TrackKind::Samples, 0), stack.map_or(NONE, |id| leaf(id, scope)));
    scope.builder.sample(track, ts, leaf, weight, Unit::Count);
}

fn leaf(stack: u64, Scope { builder, sequence, .. }: &mut Scope) -> u32 {
    if let Some(&leaf) = sequence.leaves.get(&stack) {
        return leaf;
    }
    let Some(frames) = sequence.get(table::CALLSTACKS, stack) else {
        return builder.unknown_stack(format_args!("of stack {stack}"));
    };
    let function = |id| {
        let Some(frame) = sequence.get(table::FRAMES, id) else {
            return builder.unknown_function(id);
        };
        let text = |table, number| {
            sequence.text(table, frame.get(number)?.value).filter(|text| !text.is_empty())
        };
        let module = || {
            sequence.text(
                table::MAPPING_PATHS,
                repeated(sequence.get(table::MAPPINGS, frame.number_in(3)), 7).last()?,
            )
        };
        let name = text(table::FUNCTION_NAMES, 2)
            .unwrap_or_else(|| format!("{:#x}", frame.number_in(4)).into());
        builder.function(
            &name,
            &text(table::SOURCE_PATHS, 5).or_else(module).unwrap_or_default(),
            frame.get(6).map(Field::int),
        )
    };
    let functions: Vec<_> = repeated(Some(frames), 2).map(function).collect();
    *sequence.leaves.entry(stack).or_insert(builder.stack(functions))
}

//! A written Legion log, cut at every byte.

use tracewell_import::Options;

use crate::support::read_with;

const HEADER: &str = "FileType: BinaryLegionProf v: 1011
a build
TaskKind {id:7, task_id:TaskID:4, name:string:-1, overwrite:bool:1}
TaskInfo {id:3, op_id:UniqueID:8, task_id:TaskID:4, proc_id:ProcID:8, start:timestamp_t:8, stop:timestamp_t:8}
MaxDimDesc {id:1, max_dim:maxdim:4}
IndexSpaceRectDesc {id:2, unique_id:IDType:8, dim:unsigned:4, rem:array:8}
ProcDesc {id:4, proc_id:ProcID:8, kind:ProcKind:4, uuid_size:uuid_size:4, cuda_device_uuid:uuid:1}
CalibrationErr {id:5, calibration_err:long long:8}

";
const PROCESSOR: u64 = 0x1d << 56;

/// Each number has its size after it.
fn record(id: u64, numbers: &[(u64, usize)], rest: &[u8]) -> Vec<u8> {
    let numbers = [&[(id, 4)], numbers].concat().into_iter();
    numbers
        .flat_map(|(number, size)| number.to_le_bytes()[..size].to_vec())
        .chain(rest.iter().copied())
        .collect()
}

#[test]
fn a_cut_at_any_byte_is_told_and_keeps_every_whole_record() {
    let mut log = HEADER.as_bytes().to_vec();
    log.extend(record(1, &[(2, 4)], b""));
    log.extend(record(4, &[(PROCESSOR, 8), (2, 4), (3, 4)], b"abc"));
    let mut task_ends = Vec::new();
    for task in 1..=5 {
        log.extend(record(7, &[(task, 4)], b"solve\0\x01"));
        log.extend(record(2, &[(task, 8), (1, 4)], &[9; 32]));
        log.extend(record(
            3,
            &[(task, 8), (task, 4), (PROCESSOR, 8), (10 * task, 8), (11 * task, 8)],
            b"",
        ));
        task_ends.push(log.len());
    }
    log.extend(record(5, &[(0, 8)], b""));
    for cut in 0..=log.len() {
        let trace = read_with(&log[..cut], Options::default());
        assert_eq!(trace.is_some(), cut >= HEADER.len(), "cut at {cut}");
        let Some(trace) = trace else { continue };
        let whole = task_ends.partition_point(|&end| end <= cut) as i64;
        assert_eq!(trace.slices.dur.raw(), (1..=whole).collect::<Vec<_>>(), "cut at {cut}");
        assert_eq!(trace.is_complete(), cut == log.len(), "cut at {cut}");
    }
}

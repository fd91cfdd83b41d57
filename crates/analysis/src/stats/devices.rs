//! How long each device was busy, and with what.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracewell_model::{Kind, Trace};

use crate::figures::ratio;
use crate::parts::Order;

/// One device, with all its streams together. Time in which several run counts once.
#[derive(Debug, Serialize)]
pub struct Device<'a> {
    /// The rank that used it.
    pub rank: Option<i32>,
    /// The machine that it is in.
    pub host: Option<&'a str>,
    /// Its number, where the file gives one.
    pub device: Option<i64>,
    /// From the start of its first work to the end of its last.
    pub span_ns: u64,
    /// The time in which it ran anything: the sum of the next three.
    pub busy_ns: u64,
    /// Kernels.
    pub compute_ns: u64,
    /// Collectives, where no kernel runs.
    pub communication_ns: u64,
    /// Copies and memsets, where neither runs.
    pub copy_ns: u64,
    /// The part of the trace's duration in which it was busy.
    pub share: f64,
}

pub(super) fn of(trace: &Trace, duration_ns: u64) -> Vec<Device<'_>> {
    let mut devices: BTreeMap<_, Vec<(i64, i64, Kind)>> = BTreeMap::new();
    for track in &trace.tracks {
        let process = &trace.processes[track.process as usize];
        let mut work = trace
            .slices_on(track)
            .map(|at| at as u32)
            .filter(|&slice| trace.label(slice).kind.is_device_work())
            .peekable();
        if work.peek().is_some() {
            let key = (
                process.rank.is_none(),
                process.rank,
                process.source,
                process.host.as_deref(),
                track.device,
            );
            devices.entry(key).or_default().extend(work.map(|slice| {
                let part = trace.within_selection(slice);
                (part.ts, part.ts + part.dur, trace.label(slice).kind)
            }));
        }
    }
    let device =
        |((_, rank, _, host, device), mut work): ((_, _, _, _, _), Vec<(i64, i64, Kind)>)| {
            work.sort_unstable();
            let covered = |counts: fn(Kind) -> bool| {
                let step = |(sum, reached): (u64, i64), &(start, end, _): &(i64, i64, Kind)| {
                    (sum + end.max(reached).abs_diff(start.max(reached)), end.max(reached))
                };
                work.iter().filter(|work| counts(work.2)).fold((0, i64::MIN), step)
            };
            let (compute_ns, _) = covered(|kind| kind == Kind::Kernel);
            let (in_kernels, _) = covered(|kind| matches!(kind, Kind::Kernel | Kind::Collective));
            let (busy_ns, end) = covered(|_| true);
            let (span_ns, share) =
                (end.abs_diff(work[0].0), ratio(busy_ns as f64, duration_ns as f64));
            Device {
                rank,
                host,
                device,
                span_ns,
                busy_ns,
                compute_ns,
                communication_ns: in_kernels - compute_ns,
                copy_ns: busy_ns - in_kernels,
                share,
            }
        };
    // Copies between a host's own memories make no device.
    let is_device = |it: &Device| it.device.is_some() || it.busy_ns > it.copy_ns;
    devices.into_iter().map(device).filter(is_device).collect()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Parts(Vec<(Order, Busy)>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Busy {
    rank: Option<i32>,
    host: Option<String>,
    device: Option<i64>,
    span_ns: u64,
    compute_ns: u64,
    communication_ns: u64,
    copy_ns: u64,
}

impl Parts {
    pub fn of(trace: &Trace, order: Order) -> Self {
        let of_device = |it: Device| {
            let Device { rank, device, span_ns, compute_ns, communication_ns, copy_ns, .. } = it;
            let host = it.host.map(str::to_owned);
            (order, Busy { rank, host, device, span_ns, compute_ns, communication_ns, copy_ns })
        };
        Self(of(trace, 0).into_iter().map(of_device).collect())
    }

    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn table(&self, duration_ns: u64) -> Vec<Device<'_>> {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|(order, it)| (it.rank.is_none(), it.rank, *order));
        let all = all.into_iter().map(|(_, it)| {
            let &Busy { rank, device, span_ns, compute_ns, communication_ns, copy_ns, .. } = it;
            let busy_ns = compute_ns + communication_ns + copy_ns;
            Device {
                rank,
                host: it.host.as_deref(),
                device,
                span_ns,
                busy_ns,
                compute_ns,
                communication_ns,
                copy_ns,
                share: ratio(busy_ns as f64, duration_ns as f64),
            }
        });
        all.collect()
    }
}

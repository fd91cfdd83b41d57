//! Devices, their engines and their clocks.

use std::sync::{Arc, Mutex};

use tracewell_journal::{Runtime, monotonic_ns, raw_ns};

use super::driver::{self, Call, Handle, Stamp};
use super::state::{State, lock};
use super::status::Status;
use crate::name::Queue;

/// The clocks drift apart, so they are compared again after this long.
const FRESH_NS: u64 = 20_000_000;
/// By how much a time may seem impossible, and still be put down to that comparison.
const SLACK_NS: u64 = 10_000_000;

const GROUP_COMPUTES: u32 = 1;
const GROUP_COPIES: u32 = 2;

pub struct Device {
    pub handle: Handle,
    number: u32,
    name: String,
    groups: Vec<u32>,
    pub clock: Option<Clock>,
}

impl Device {
    fn new(handle: Handle, number: u32) -> Self {
        let properties = driver::device_properties(handle);
        let letters = properties.iter().flat_map(|it| it.name).map(|it| it.to_ne_bytes()[0]);
        let name =
            String::from_utf8_lossy(&letters.take_while(|&it| it != 0).collect::<Vec<_>>()).into();
        let clock = properties.and_then(|it| {
            let bits = it.stamp_bits.min(it.clock_bits).min(64);
            Some(Clock {
                ticks_per_second: Some(it.ticks_per_second).filter(|&rate| rate != 0)?,
                mask: u64::MAX.checked_shr(64 - bits)?,
                reading: Mutex::new(read_clocks(handle)?),
            })
        });
        if clock.is_none() {
            let message = format!(
                "Level Zero's device {number} ({name}) tells no time, so its work has no lengths"
            );
            crate::door::explain(Runtime::LevelZero, &message);
        }
        Self {
            handle,
            number,
            name,
            groups: driver::engine_groups(handle).unwrap_or_default(),
            clock,
        }
    }

    fn has(&self, group: u32, flag: u32) -> bool {
        self.groups.get(group as usize).is_some_and(|flags| flags & flag != 0)
    }

    pub fn computes(&self, group: u32) -> bool {
        self.has(group, GROUP_COMPUTES)
    }

    pub fn engine(&self, group: u32, index: u32) -> Queue {
        let kind = match (self.computes(group), self.has(group, GROUP_COPIES)) {
            (true, _) => "Compute Engine",
            (_, true) => "Copy Engine",
            _ => "Engine",
        };
        Queue::new(self.number, None, format!("{}: L0 {kind}<{group},{index}>", self.name))
    }

    /// The start and end on `CLOCK_MONOTONIC` of a command that has just been seen to be over.
    ///
    /// The ticks wrap around, within minutes on some devices, so the end is counted back from now.
    /// None if the command would have run for longer than has passed since it was `submitted`.
    pub fn times(&self, stamp: Stamp, submitted: u64) -> Option<(u64, u64)> {
        let (clock, now) = (self.clock.as_ref()?, monotonic_ns());
        let mut reading = lock(&clock.reading);
        if now.saturating_sub(reading.0) > FRESH_NS {
            *reading = read_clocks(self.handle).unwrap_or(*reading);
        }
        let horizon = now.max(reading.0) + SLACK_NS;
        let horizon_ticks = reading.1.wrapping_add(clock.ticks(horizon - reading.0));
        let end = horizon.saturating_sub(clock.between(stamp.end, horizon_ticks));
        let length = clock.between(stamp.start, stamp.end);
        let start = end.min(now).saturating_sub(length).max(submitted);
        (length <= horizon.saturating_sub(submitted)).then(|| (start, start + length))
    }
}

pub struct Clock {
    ticks_per_second: u64,
    /// The bits that count.
    mask: u64,
    /// `CLOCK_MONOTONIC` and the ticks, at one moment.
    reading: Mutex<(u64, u64)>,
}

impl Clock {
    fn ticks(&self, ns: u64) -> u64 {
        (u128::from(ns) * u128::from(self.ticks_per_second) / 1_000_000_000) as u64
    }

    fn between(&self, earlier: u64, later: u64) -> u64 {
        let ticks = u128::from(later.wrapping_sub(earlier) & self.mask);
        (ticks * 1_000_000_000 / u128::from(self.ticks_per_second)).try_into().unwrap_or(u64::MAX)
    }
}

/// Drivers should give `CLOCK_MONOTONIC_RAW`. For one that does not, the middle of the call is taken.
fn read_clocks(device: Handle) -> Option<(u64, u64)> {
    let before = monotonic_ns();
    let (host, ticks) = driver::clocks(device)?;
    // This thread may be put aside between two readings, so the closest of a few pairs counts.
    let pairs = [(); 3].map(|()| (monotonic_ns(), raw_ns(), monotonic_ns()));
    let (_, raw, after) = pairs.into_iter().min_by_key(|pair| pair.2 - pair.0)?;
    let moment = raw.checked_sub(host).and_then(|age| after.checked_sub(age));
    Some((moment.filter(|&moment| moment >= before).unwrap_or(before.midpoint(pairs[0].0)), ticks))
}

impl State {
    fn number(&mut self, device: Handle) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry(device).or_insert(next)
    }

    pub fn device(&mut self, handle: Handle) -> Arc<Device> {
        let number = self.number(handle);
        self.devices.entry(handle).or_insert_with(|| Arc::new(Device::new(handle, number))).clone()
    }
}

/// Devices are numbered in the order in which the program learns of them.
pub fn list(call: Call) -> Status {
    call.then(|state| {
        let devices = call.words[2] as *const Handle;
        // SAFETY: the driver has put a count there, and that many handles in the array if there is one.
        unsafe {
            for at in 0..call.read::<u32>(1).filter(|_| !devices.is_null()).unwrap_or(0) {
                state.number(devices.add(at as usize).read());
            }
        }
    })
}

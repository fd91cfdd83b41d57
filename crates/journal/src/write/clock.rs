//! The journal's clock: the CPU's timestamp counter if the kernel trusts it, or else the monotonic
//! clock.

use std::time::{Duration, SystemTime};

use crate::Settings;

const SOURCES: &str = "/sys/devices/system/clocksource/clocksource0/available_clocksource";

/// Reads `CLOCK_MONOTONIC`.
#[inline]
pub fn monotonic_ns() -> u64 {
    read(libc::CLOCK_MONOTONIC)
}

/// Reads `CLOCK_MONOTONIC_RAW`, which some drivers use for their timestamps.
pub fn raw_ns() -> u64 {
    read(libc::CLOCK_MONOTONIC_RAW)
}

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid output buffer.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[inline(always)]
pub(super) fn ticks(has_counter: bool) -> u64 {
    match has_counter {
        // SAFETY: every x86-64 processor has the instruction.
        #[cfg(target_arch = "x86_64")]
        true => unsafe { std::arch::x86_64::_rdtsc() },
        _ => monotonic_ns(),
    }
}

/// Reads the ticks and the monotonic time together. It keeps the tightest of a few attempts,
/// because any of them may be interrupted.
pub(super) fn read_both(has_counter: bool) -> (u64, u64) {
    let attempt = |_| {
        let (before, time, after) = (ticks(has_counter), monotonic_ns(), ticks(has_counter));
        (after.wrapping_sub(before), before.midpoint(after), time)
    };
    let (_, ticks, time) = (0..3).map(attempt).min().unwrap_or_default();
    (if has_counter { ticks } else { time }, time)
}

pub(super) fn calibrate(settings: Settings) -> Settings {
    let has_counter = cfg!(target_arch = "x86_64")
        && std::fs::read_to_string(SOURCES)
            .is_ok_and(|sources| sources.split_whitespace().any(|source| source == "tsc"));
    let (first_ticks, first_ns) = read_both(has_counter);
    std::thread::sleep(Duration::from_millis(2));
    let (last_ticks, last_ns) = read_both(has_counter);
    let rate = u128::from(last_ticks.saturating_sub(first_ticks)) * 1_000_000_000
        / u128::from(last_ns - first_ns).max(1);
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64;
    Settings {
        has_counter,
        rate: rate as u64,
        wall_offset_ns: wall - monotonic_ns() as i64,
        ..settings
    }
}

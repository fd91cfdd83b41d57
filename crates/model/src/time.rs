//! Points in time, durations and intervals, all in nanoseconds.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Range, Sub, SubAssign};

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// The raw time of a sample that has no timestamp.
pub const NO_TIME: i64 = i64::MIN;

/// A source that starts after this (September 2001) is taken to be on the wall clock.
pub const WALL_CLOCK_NS: i64 = 1_000_000_000_000_000_000;

/// No time lies further from zero than this (the year 2116), so the difference of two always fits.
pub const MAX_TIME: i64 = (1 << 62) - 1;

macro_rules! times {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Pod, Zeroable, Serialize, Deserialize)]
        #[repr(transparent)]
        #[serde(transparent)]
        pub struct $name(pub i64);

        impl $name {
            /// Zero nanoseconds.
            pub const ZERO: Self = Self(0);
            /// The smallest value.
            pub const MIN: Self = Self(i64::MIN);
            /// The largest value.
            pub const MAX: Self = Self(i64::MAX);

            /// The number of nanoseconds.
            #[inline]
            pub const fn ns(self) -> i64 {
                self.0
            }

            /// The number of nanoseconds, as a float.
            #[inline]
            pub const fn as_f64(self) -> f64 {
                self.0 as f64
            }

            /// Adds a duration, and stops at the numeric bounds.
            #[inline]
            pub const fn saturating_add(self, duration: Nanos) -> Self {
                Self(self.0.saturating_add(duration.0))
            }

            /// Subtracts a duration, and stops at the numeric bounds.
            #[inline]
            pub const fn saturating_sub(self, duration: Nanos) -> Self {
                Self(self.0.saturating_sub(duration.0))
            }

            /// The distance between two values in nanoseconds, which cannot overflow.
            #[inline]
            pub const fn abs_diff(self, other: Self) -> u64 {
                self.0.abs_diff(other.0)
            }
        }

        impl Add<Nanos> for $name {
            type Output = Self;

            #[inline]
            fn add(self, duration: Nanos) -> Self {
                Self(self.0 + duration.0)
            }
        }

        impl Sub<Nanos> for $name {
            type Output = Self;

            #[inline]
            fn sub(self, duration: Nanos) -> Self {
                Self(self.0 - duration.0)
            }
        }

        impl AddAssign<Nanos> for $name {
            #[inline]
            fn add_assign(&mut self, duration: Nanos) {
                self.0 += duration.0;
            }
        }

        impl SubAssign<Nanos> for $name {
            #[inline]
            fn sub_assign(&mut self, duration: Nanos) {
                self.0 -= duration.0;
            }
        }

        /// Prints the bare number of nanoseconds.
        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}

times! {
    /// A point in time, in nanoseconds on some clock.
    Timestamp;
    /// A duration or a clock offset in nanoseconds. It may be negative.
    Nanos;
}

impl Timestamp {
    /// Marks a sample that has no timestamp. Its raw value is [`NO_TIME`].
    pub const NONE: Self = Self(NO_TIME);

    /// All of time.
    pub const ALL: Range<Self> = Self::MIN..Self::MAX;

    /// The time since `earlier`, which stops at the numeric bounds. It is negative if `earlier` is later.
    #[inline]
    pub const fn saturating_since(self, earlier: Self) -> Nanos {
        Nanos(self.0.saturating_sub(earlier.0))
    }

    /// Whether this is taken to be a time on the wall clock. See [`WALL_CLOCK_NS`].
    #[inline]
    pub const fn is_wall_clock(self) -> bool {
        self.0 >= WALL_CLOCK_NS
    }
}

impl Sub for Timestamp {
    type Output = Nanos;

    #[inline]
    fn sub(self, earlier: Self) -> Nanos {
        Nanos(self.0 - earlier.0)
    }
}

impl Nanos {
    /// A number of microseconds.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros * 1_000)
    }

    /// A number of milliseconds.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis * 1_000_000)
    }

    /// A number of seconds.
    pub const fn from_secs(seconds: i64) -> Self {
        Self(seconds * 1_000_000_000)
    }

    /// Whether it is greater than zero.
    #[inline]
    pub const fn is_positive(self) -> bool {
        self.0 > 0
    }

    /// The absolute value.
    #[inline]
    pub const fn abs(self) -> Self {
        Self(self.0.abs())
    }

    /// Multiplies it, and stops at the numeric bounds.
    #[inline]
    pub const fn saturating_mul(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    /// Multiplies it by a float, rounding toward zero.
    #[inline]
    pub const fn mul_f64(self, factor: f64) -> Self {
        Self((self.as_f64() * factor) as i64)
    }
}

impl Mul<i64> for Nanos {
    type Output = Self;

    #[inline]
    fn mul(self, factor: i64) -> Self {
        Self(self.0 * factor)
    }
}

impl Mul<Nanos> for i64 {
    type Output = Nanos;

    #[inline]
    fn mul(self, duration: Nanos) -> Nanos {
        duration * self
    }
}

impl Div<i64> for Nanos {
    type Output = Self;

    #[inline]
    fn div(self, divisor: i64) -> Self {
        Self(self.0 / divisor)
    }
}

impl Neg for Nanos {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl Sum for Nanos {
    #[inline]
    fn sum<I: Iterator<Item = Self>>(durations: I) -> Self {
        durations.fold(Self::ZERO, Add::add)
    }
}

impl<'a> Sum<&'a Self> for Nanos {
    #[inline]
    fn sum<I: Iterator<Item = &'a Self>>(durations: I) -> Self {
        durations.copied().sum()
    }
}

/// The times from `start` to `end`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeSpan {
    /// The first time.
    pub start: Timestamp,
    /// The last time.
    pub end: Timestamp,
}

impl TimeSpan {
    /// The time from its start to its end.
    #[inline]
    pub fn duration(self) -> Nanos {
        self.end.saturating_since(self.start)
    }

    /// The smallest span that contains both.
    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The span moved later by `offset`.
    #[inline]
    pub fn shifted(self, offset: Nanos) -> Self {
        Self { start: self.start.saturating_add(offset), end: self.end.saturating_add(offset) }
    }
}

/// Sorts intervals, and joins those that overlap or touch.
pub fn merge_intervals<T: Copy + Ord>(mut intervals: Vec<Range<T>>) -> Vec<Range<T>> {
    intervals.sort_by_key(|interval| interval.start);
    intervals.dedup_by(|next, last| {
        let joins = next.start <= last.end;
        last.end = if joins { last.end.max(next.end) } else { last.end };
        joins
    });
    intervals
}

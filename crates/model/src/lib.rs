//! The one model that every reader ends in and everything else starts from.
//!
//! A reader fills a [`Draft`] with events in file order. [`Trace::build`] turns any number of drafts
//! into one immutable [`Trace`]: it pairs begins with ends, nests slices, moves overlapping ones to
//! extra lanes and resolves flows. [`Trace::select`] narrows it. Nothing here does I/O, and no result
//! depends on the number of threads.

pub mod args;
mod build;
pub mod calls;
pub mod columns;
pub mod draft;
mod ending;
pub mod json;
mod kind;
pub mod legion;
mod mirrors;
mod names;
mod problem;
mod select;
pub mod steps;
pub mod text;
mod trace;

pub use build::{NO_WALL_CLOCK, TooManyEvents, starting_offsets};
pub use draft::Draft;
pub use ending::{Ending, Exception, FailedCall, Fault, InFlight, Launched};
pub use kind::{FlowKind, Kind, TrackKind, Unit};
pub use mirrors::Mirrors;
pub use names::{Label, Names, Strings};
pub use problem::{Problem, Problems, Severity};
pub use select::{Choices, Clipped, Selection, Unselectable, merged};
pub use trace::{
    Counters, Flows, Frame, Ids, Measure, Process, Row, Samples, Slices, Source, TimeSpan, Trace,
    Track,
};

/// Stands for a missing id in a column.
pub const NONE: u32 = u32::MAX;

/// The time of a sample whose file gives it none.
pub const NO_TIME: i64 = i64::MIN;

/// A source that starts after this (September 2001) is taken to be on the wall clock.
pub const WALL_CLOCK_NS: i64 = 1_000_000_000_000_000_000;

/// No time lies further from zero than this (the year 2116), so the difference of two always fits.
pub const MAX_TIME: i64 = (1 << 62) - 1;

/// The most events that one trace holds, since ids are 32-bit signed integers in SQL.
pub const MAX_EVENTS: u32 = i32::MAX as u32;

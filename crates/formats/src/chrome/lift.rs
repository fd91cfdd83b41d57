//! The few arguments that are needed during the read.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use tracewell_model::Kind;
use tracewell_model::draft::Correlation;

use super::batch::{Batch, Item};
use super::syntax::{Portable, content, number, value};

/// Which arguments of a slice are needed during the read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Lift {
    #[default]
    Nothing,
    /// PyTorch's `correlation`.
    Call,
    /// That, and its `device` and `stream`.
    DeviceWork,
    /// JAX's `correlation_id` and `step_num`. JAX is known by writing no category.
    Uncategorised,
}

impl Lift {
    pub fn of(kind: Kind, category: &str) -> Self {
        match kind {
            Kind::Api => Self::Call,
            _ if kind.is_device_work() => Self::DeviceWork,
            _ if category.is_empty() => Self::Uncategorised,
            _ => Self::Nothing,
        }
    }
}

static CORRELATION: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""correlation""#));
static CORRELATION_ID: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""correlation_id""#));
static STEP_NUMBER: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""step_num""#));

impl Batch {
    #[inline(never)]
    pub(super) fn lift(&mut self, lift: Lift, args: &[u8], thread: u32, event: u32) {
        let correlation = if lift == Lift::Uncategorised { &CORRELATION_ID } else { &CORRELATION };
        if let Some(id) = find(correlation, args) {
            self.correlations.push(Correlation { id: number::id(id), event });
        }
        if lift == Lift::Uncategorised && find(&STEP_NUMBER, args).is_some() {
            self.push(Item::Step(event));
        }
        if lift == Lift::DeviceWork && *self.threads.detail(thread) != self.serial {
            let integer = |key| number::scaled(value::member(args, key)?, 0).ok();
            if let Some(device) = integer("device") {
                *self.threads.detail(thread) = self.serial;
                self.push(Item::Device { thread, device, stream: integer("stream") });
            }
        }
    }
}

/// The content of the value under a key, found without walking the members before it.
fn find<'a>(key: &Finder, args: &'a [u8]) -> Option<&'a [u8]> {
    let (_, start) = value::key(args, key.find(args)?).ok()?;
    Some(content(&args[start..value::end(Portable, args, start).ok()?]))
}

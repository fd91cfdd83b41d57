//! Extracts the few arguments that are needed during the read.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use tracewell_io::json::{Portable, content, number, value};
use tracewell_model::parsed::Correlation;

use super::batch::{Batch, Extract, Item};

static CORRELATION: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""correlation""#));
static CORRELATION_ID: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""correlation_id""#));
static STEP_NUMBER: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""step_num""#));

impl Batch {
    #[inline(never)]
    pub(super) fn extract(&mut self, extract: Extract, args: &[u8], thread: u32, event: u32) {
        let correlation =
            if extract == Extract::Uncategorised { &CORRELATION_ID } else { &CORRELATION };
        if let Some(id) = find(correlation, args) {
            self.correlations.push(Correlation { id: number::id(id), event });
        }
        if extract == Extract::Uncategorised && find(&STEP_NUMBER, args).is_some() {
            self.push(Item::Step(event));
        }
        if extract == Extract::DeviceWork && *self.threads.detail(thread) != self.serial {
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

//! Finds the packets in a stream, a window at a time, and the next whole ones after damage.

use std::io::Read;

use tracewell_io::content::Content;
use tracewell_io::protobuf::{Field, Fields, Stop};
use tracewell_io::{Cause, MAX_EVENT_BYTES};
use tracewell_model::ParsedFile;

use super::packet::Reader;
use crate::format::Options;

const WINDOW_BYTES: usize = 1 << 20;

/// Whether a field is surely a packet: it has a time, a sequence, a descriptor or packets within.
pub(super) fn is_packet(packet: Field) -> bool {
    let is_sign = |field: Field| {
        if field.is_bytes {
            matches!(field.number, 6 | 50 | 60 | 133)
        } else {
            matches!(field.number, 8 | 10)
        }
    };
    packet.number == 1 && packet.is_message() && packet.fields().take(16).any(is_sign)
}

pub(super) fn read(mut content: Content, _: Options) -> Result<ParsedFile, Cause> {
    let mut reader = Reader::new(content.guard.clone());
    let (mut window, mut passed, mut wanted) = (Vec::new(), 0, 2 * WINDOW_BYTES);
    let mut is_lost = false;
    loop {
        let missing = (wanted - window.len()) as u64;
        let result = content.by_ref().take(missing).read_to_end(&mut window);
        let is_last = result.as_ref().map_or(true, |&more| (more as u64) < missing);
        let mut fields = Fields::new(&window);
        let used = loop {
            let at = window.len() - fields.rest.len();
            let offset = (passed + at) as u64;
            if !is_lost
                && fields.next().is_some_and(|packet| {
                    packet.number == 1 && packet.is_bytes && reader.packet(packet, offset, false)
                })
            {
                continue;
            }
            let (rest, is_cut) = (&window[at..], matches!(fields.stop, Some(Stop::Cut(_))));
            // A packet counts as damaged, and the next one is searched for, only once enough bytes
            // follow it.
            let may_be_whole = is_cut && rest.len() < MAX_EVENT_BYTES;
            if rest.is_empty() || (!is_last && (may_be_whole || rest.len() < WINDOW_BYTES)) {
                break at;
            }
            fields = Fields::new(rest);
            let goes_on = fields.resume(is_packet);
            match (is_lost, is_cut && !goes_on) {
                (true, _) => {}
                (_, true) => reader.builder.report_loss("cut_event", Some(offset), "the file ends before this packet does"),
                _ => reader.builder.report_loss("damaged_event", Some(offset), "damaged bytes were skipped up to the next whole packet; times that count from the packet before may be early after this"),
            }
            is_lost = !goes_on;
            if is_lost {
                break window.len().saturating_sub(WINDOW_BYTES / 2).max(at);
            }
        };
        content.guard.check()?;
        if is_last {
            reader.builder.stopped(passed + window.len(), result.err());
            return reader.finish(&content.name);
        }
        window.drain(..used);
        (passed, wanted) = (passed + used, (2 * window.len()).max(2 * WINDOW_BYTES));
    }
}

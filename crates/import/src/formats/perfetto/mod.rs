//! Perfetto's protobuf: a run of packets, each of one sequence whose earlier packets give it meaning.
//!
//! `stream` finds the packets and `packet` hands each to `clocks`, `tracks`, `events` or `samples`.

mod annotations;
mod clocks;
mod counters;
mod events;
mod packet;
mod samples;
mod scope;
mod sequence;
mod stream;
mod tracks;

use tracewell_io::protobuf::Fields;

use crate::format::Format;

pub(crate) const FORMAT: Format = Format::new("perfetto", sniff, stream::read);

/// There is no magic, but the first fields are all packets, and one is beyond doubt.
fn sniff(head: &[u8]) -> bool {
    let first: Vec<_> = Fields::new(head).with_cut().take(4).collect();
    first.iter().all(|field| field.number == 1 && field.is_bytes)
        && first.into_iter().any(stream::is_packet)
}

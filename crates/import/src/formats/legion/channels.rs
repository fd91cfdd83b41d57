//! Puts each copy, fill and partition on the channels that it used.

use std::ops::Range;

use foldhash::HashMap;

use super::tables::{Leg, Sort, Tables, Work};
use super::vocabulary::node_of;

/// The numbers are ids of memories, and 0 where the log names none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Channel {
    Copy(u64, u64),
    Gather(u64),
    Scatter(u64),
    Fill(u64),
    Partition,
}

/// The channel that a work uses.
#[derive(Clone)]
pub(super) struct Route {
    pub channel: Channel,
    /// Where it is shown.
    pub node: u64,
    /// Its part of the legs, and the first that holds addresses for those.
    pub legs: Range<usize>,
    pub addresses: Option<usize>,
}

impl Channel {
    /// The memories at its ends, the destination first.
    pub fn memories(self) -> impl Iterator<Item = u64> {
        let memories = match self {
            Self::Copy(source, destination) => [destination, source],
            Self::Gather(memory) | Self::Scatter(memory) | Self::Fill(memory) => [memory, 0],
            Self::Partition => [0; 2],
        };
        memories.into_iter().filter(|&memory| memory != 0)
    }
}

/// The route of each such work. One that takes several is to be repeated after all others, once for
/// each further one; the list says which.
pub(super) fn route(tables: &Tables) -> (HashMap<u32, Route>, Vec<usize>) {
    let (mut routes, mut repeats, legs) = (HashMap::default(), Vec::new(), &tables.legs.0);
    let (mut start, mut unused) = (0, HashMap::default());
    for own in legs.chunk_by(|a, b| a.0 == b.0) {
        unused.insert(own[0].0, start..start + own.len());
        start += own.len();
    }
    for (index, work) in tables
        .works
        .iter()
        .enumerate()
        .filter(|(_, work)| matches!(work.sort, Sort::Copy | Sort::Fill | Sort::Partition))
    {
        let mut ways =
            ways(work, unused.remove(&work.finish).unwrap_or_default(), legs).into_iter();
        routes.extend(ways.next().map(|first| (index as u32, first)));
        for further in ways {
            routes.insert((tables.works.len() + repeats.len()) as u32, further);
            repeats.push(index);
        }
    }
    (routes, repeats)
}

/// One for each run of legs between the same memories, and at least one.
fn ways(work: &Work, own: Range<usize>, legs: &[(u64, Leg)]) -> Vec<Route> {
    let route = |channel: Channel, legs, addresses| Route {
        channel,
        node: channel.memories().next().map_or(work.location, node_of),
        legs,
        addresses,
    };
    if work.sort == Sort::Partition {
        return vec![route(Channel::Partition, own, None)];
    }
    let (mut routes, mut addresses, mut start) = (Vec::new(), None, own.start);
    let are_alike = |(_, a): &(u64, Leg), (_, b): &(u64, Leg)| {
        a.is_indirect == b.is_indirect && (a.is_indirect || a.memories == b.memories)
    };
    for alike in legs[own.clone()].chunk_by(are_alike) {
        let (Leg { memories: [source, destination], is_indirect, .. }, range) =
            (alike[0].1, start..start + alike.len());
        start = range.end;
        if is_indirect {
            addresses = Some(range.start);
            continue;
        }
        let channel = match addresses.map(|at| legs[at].1.memories) {
            _ if work.sort == Sort::Fill => Channel::Fill(destination),
            Some([0, _]) => Channel::Scatter(source),
            Some(_) => Channel::Gather(destination),
            None => Channel::Copy(source, destination),
        };
        routes.push(route(channel, range, addresses));
    }
    if routes.is_empty() {
        routes.push(route(
            if work.sort == Sort::Fill { Channel::Fill(0) } else { Channel::Copy(0, 0) },
            own,
            None,
        ));
    }
    routes
}

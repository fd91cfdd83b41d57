//! Pairs begins with ends.

use foldhash::HashMap;

use crate::parsed::{End, Span};
use crate::{Names, Strings};

/// What pairing leaves for the caller.
#[derive(Default)]
pub(super) struct Paired {
    /// Ends that closed nothing.
    pub unmatched_ends: Vec<End>,
    /// The event numbers of each begin and end whose arguments must be joined.
    pub with_args: Vec<(u32, u32)>,
}

impl Paired {
    pub fn join(mut self, mut other: Self) -> Self {
        self.unmatched_ends.append(&mut other.unmatched_ends);
        self.with_args.append(&mut other.with_args);
        self
    }
}

/// Gives each begin among `spans` the duration that its end implies.
///
/// A named end closes the latest open begin of that name, so named slices may cross. Some producers
/// name their ends freely; those are matched afterwards, by order alone, to the begins left open.
pub(super) fn pair(spans: &mut [Span], ends: Vec<End>, names: &Names) -> Paired {
    let mut with_args = Vec::new();
    let unmatched_ends = sweep(spans, ends, |label| names.label(label).name, &mut with_args);
    let unmatched_ends = sweep(spans, unmatched_ends, |_| Strings::EMPTY, &mut with_args);
    Paired { unmatched_ends, with_args }
}

fn sweep(
    spans: &mut [Span],
    mut ends: Vec<End>,
    name_of: impl Fn(u32) -> u32,
    with_args: &mut Vec<(u32, u32)>,
) -> Vec<End> {
    if ends.is_empty() {
        return ends;
    }
    let mut begins: Vec<u32> =
        (0..spans.len() as u32).filter(|&at| spans[at as usize].dur == Span::BEGIN).collect();
    begins.sort_by_key(|&at| (spans[at as usize].ts, spans[at as usize].event));
    ends.sort_by_key(|end| (end.ts, end.event));

    let mut begins = begins.into_iter().map(|at| at as usize).peekable();
    // A begin is on two stacks. Closing it through one leaves it on the other until it surfaces.
    let mut open = Vec::new();
    let mut open_by_name: HashMap<u32, Vec<usize>> = HashMap::default();
    let has_names = ends.iter().any(|end| name_of(end.label) != Strings::EMPTY);
    ends.retain(|end| {
        while let Some(at) =
            begins.next_if(|&at| (spans[at].ts, spans[at].event) < (end.ts, end.event))
        {
            open.push(at);
            if has_names {
                open_by_name.entry(name_of(spans[at].label)).or_default().push(at);
            }
        }
        let stack = match name_of(end.label) {
            Strings::EMPTY => &mut open,
            name => open_by_name.entry(name).or_default(),
        };
        let Some(at) = std::iter::from_fn(|| stack.pop()).find(|&at| spans[at].dur == Span::BEGIN)
        else {
            return true;
        };
        spans[at].dur = end.ts - spans[at].ts;
        if end.has_args {
            with_args.push((spans[at].event, end.event));
        }
        while open.pop_if(|at| spans[*at].dur != Span::BEGIN).is_some() {}
        false
    });
    ends.shrink_to_fit();
    ends
}

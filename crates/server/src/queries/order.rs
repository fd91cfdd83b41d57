//! The order in which tracks are shown: devices first, then busy threads.

use foldhash::HashMap;
use tracewell_model::{Track, TrackKind};

use crate::index::Shows;
use crate::session::Snapshot;

/// Threads and processes keep the file's order unless one has this many times the events of another.
const MUCH_BUSIER: usize = 16;

/// The ids of all tracks, derived ones too: ranks stay in order, and a process's tracks adjacent.
/// Then those of the streams that do so little that they would only push the host off the screen.
pub fn of(snapshot: &Snapshot) -> (Vec<u32>, Vec<u32>) {
    let trace = &snapshot.trace;
    let is_thread = |track: &Track| matches!(track.kind, TrackKind::Thread | TrackKind::Samples);
    let mut of_thread: HashMap<_, usize> = HashMap::default();
    let mut of_process = vec![0; trace.processes.len()];
    let mut is_device = vec![false; trace.processes.len()];
    for track in &trace.tracks {
        let events = match track.kind {
            TrackKind::Samples => track.content.len(),
            _ => trace.slices_on(track).len(),
        };
        of_process[track.process as usize] += events;
        *of_thread.entry((track.process, &track.tid)).or_default() += events;
        is_device[track.process as usize] |= track.device.is_some();
    }
    let most = of_process.iter().copied().max().unwrap_or(0);
    let mut most_within = vec![0; trace.processes.len()];
    for (&(process, _), &events) in &of_thread {
        most_within[process as usize] = events.max(most_within[process as usize]);
    }
    let idleness = |events: usize, most: usize| (most / events.max(1)).max(1).ilog(MUCH_BUSIER);

    let own = trace.tracks.iter().map(|track| {
        let (events, most) =
            (of_thread[&(track.process, &track.tid)], most_within[track.process as usize]);
        let group = if track.device.is_some() { 2 } else { 3 };
        (track.process, if is_thread(track) { (group, idleness(events, most)) } else { (4, 0) })
    });
    let derived = snapshot.index.derived.iter().map(|derived| {
        let group = if matches!(derived.shows, Shows::Steps(..)) { 0 } else { 1 };
        (trace.tracks[derived.beside as usize].process, (group, 0))
    });
    let places: Vec<_> = own.chain(derived).collect();
    let mut order: Vec<u32> = (0..places.len() as u32).collect();
    order.sort_by_cached_key(|&track| {
        let (process, within) = (places[track as usize].0 as usize, places[track as usize].1);
        let idle =
            if is_device[process] { None } else { Some(idleness(of_process[process], most)) };
        let rank = trace.processes[process].rank;
        (rank.is_none(), rank, idle, process, within)
    });
    let is_quiet = |&track: &u32| matches!(places[track as usize].1, (2, 1..));
    (order, (0..trace.tracks.len() as u32).filter(is_quiet).collect())
}

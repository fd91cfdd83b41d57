//! Two ways to spread a sequence of jobs over threads.

use std::sync::Mutex;

use rayon::prelude::*;

/// Runs `make` on all threads and hands its results to `take` in order. Only a few wait at a time.
pub fn in_order<I: Send, T: Send, E: Send>(
    mut items: impl Iterator<Item = I>,
    make: impl Fn(I) -> T + Sync,
    mut take: impl FnMut(T) -> Result<(), E> + Send,
) -> Result<(), E> {
    let mut made = Vec::new();
    loop {
        let wave: Vec<I> = items.by_ref().take(4 * rayon::current_num_threads()).collect();
        if wave.is_empty() && made.is_empty() {
            return Ok(());
        }
        let taken;
        (taken, made) = rayon::join(
            || made.into_iter().try_for_each(&mut take),
            || wave.into_par_iter().with_max_len(1).map(&make).collect(),
        );
        taken?;
    }
}

/// The results of `work`, in order. It runs on threads of its own, since it may block on input, and
/// may wait for rayon's.
pub fn map_blocking<I, T: Send>(
    items: impl Iterator<Item = I> + Send,
    threads: usize,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    let (items, results) = (Mutex::new(items.enumerate()), Mutex::new(Vec::new()));
    let next = || items.lock().ok()?.next();
    let run = || {
        while let Some((index, item)) = next() {
            let result = work(item);
            results.lock().unwrap().push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // The work gets done on fewer threads if the system has no more to give.
            _ = std::thread::Builder::new().spawn_scoped(scope, run);
        }
        run();
    });
    let mut results = results.into_inner().unwrap();
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
